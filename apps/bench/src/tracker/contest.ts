import { fork } from 'node:child_process';
import { once } from 'node:events';
import { onCleanup } from '../../../../test/rig/cleanup.js';
import { type Loads, staleAmong } from './judge.js';
import { LoadGenerator } from './load-generator.js';
import { type Kind, QUERIES } from './pages.js';
import type { Request } from './requests.js';
import type { Counts } from './server.js';

export const CONTESTANTS = {
  ours: 'nestjs-coherent-cache',
  'no-cache': 'No cache',
  typeorm: "TypeORM's query cache, 5 s",
  'cache-manager': 'cache-manager, 5 s',
  'by-table': 'Invalidation by table',
};
export type Contestant = keyof typeof CONTESTANTS;

export interface Course {
  readonly seed: number;
  /** The first `warmUp` of them are not measured. */
  readonly requests: readonly Request[];
  readonly warmUp: number;
  readonly connections: number;
  readonly isProfiled: boolean;
}

export interface Result {
  readonly contestant: Contestant;
  readonly perSecond: number;
  readonly queries: number;
  readonly loads: Loads;
  readonly stale: number;
  /** For each request, in the tracker's process. */
  readonly cpuMicroseconds: number;
  /** Of one core. */
  readonly generatorShare: number;
}

/** Runs the tracker in a process of its own, and generates the load in this one. */
export async function contest(contestant: Contestant, url: string, redis: string, course: Course): Promise<Result> {
  const { seed, requests, warmUp, connections, isProfiled } = course;
  const args = [contestant, url, redis, ...(isProfiled ? [`.cache/tracker-${contestant}.cpuprofile`] : [])];
  const server = fork(new URL('server.js', import.meta.url), args, { stdio: ['ignore', 2, 2, 'ipc'] });
  const exited = once(server, 'exit');
  const stop = onCleanup(() => (server.kill('SIGKILL'), exited));
  const hear = async <Message>(): Promise<Message> => {
    const heard = await Promise.race([once(server, 'message'), exited.then(() => undefined)]);
    if (!heard) throw new Error(`${contestant} failed, with the error shown above.`);
    return heard[0] as Message;
  };
  const count = (): Promise<Counts> => (server.send('count'), hear());

  const generator = new LoadGenerator(await hear(), connections);
  await generator.run(requests.slice(0, warmUp));
  const before = await count();
  const [began, cpuBefore] = [performance.now(), process.cpuUsage()];
  const answers = await generator.run(requests.slice(warmUp));
  const [milliseconds, { user, system }] = [performance.now() - began, process.cpuUsage(cpuBefore)];
  const after = await count();
  await stop();

  const stale = staleAmong(answers, requests, seed);
  if (contestant === 'no-cache' && stale[0])
    throw new Error(`pages.ts and the tracker disagree on ${stale[0].read.path}, which was ${stale[0].body}`);
  const measured = requests.length - warmUp;
  return {
    contestant,
    ...queriesBetween(before, after),
    perSecond: (1000 * measured) / milliseconds,
    stale: stale.length,
    cpuMicroseconds: (after.cpuMicroseconds - before.cpuMicroseconds) / measured,
    generatorShare: (user + system) / 1000 / milliseconds,
  };
}

function queriesBetween(before: Counts, after: Counts): { queries: number; loads: Loads } {
  const loads: Loads = {};
  let queries = 0;
  for (const [text, total] of Object.entries(after.queries)) {
    const times = total - (before.queries[text] ?? 0);
    const kind = (Object.keys(QUERIES) as Kind[]).find((each) => QUERIES[each].test(text));
    if (kind) loads[kind] = (loads[kind] ?? 0) + times;
    queries += times;
  }
  return { queries, loads };
}
