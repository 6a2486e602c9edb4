import { randomUUID } from 'node:crypto';
import type { Replica } from '../../sample/src/dashboard/fleet.js';
import { readCold, statusOf } from '../../sample/src/dashboard/replica-client.js';
import { broken, excused, kept, type Verdict } from '../../sample/src/dashboard/verdict.js';
import { listed } from '../../sample/src/dashboard/words.js';

/** Promise 5 of docs/guarantees.md: whoever answered before Redis was troubled still answers afterwards. */
export async function judgeTrouble(
  replicas: readonly Replica[],
  trouble: () => void | Promise<void>,
): Promise<Verdict> {
  const statuses = await Promise.all(replicas.map(statusOf));
  const running = replicas.filter((_, index) => statuses[index]);
  await trouble();
  if (running.length === 0) return excused('no replica was running, so there was nothing to check');

  // A read from memory would prove nothing, since it never goes near Redis.
  const reads = await Promise.allSettled(running.map((replica) => readCold(replica, randomUUID())));
  const names = running.map(({ name }) => name);
  const failed = names.filter((_, index) => reads[index]?.status === 'rejected');
  const request = 'a request for something not yet cached';
  return failed.length > 0
    ? broken(`${listed(failed)} failed ${request}`)
    : kept(`${listed(names)} answered ${request}`);
}
