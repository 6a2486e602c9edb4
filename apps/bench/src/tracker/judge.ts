import { isDeepStrictEqual } from 'node:util';
import type { Answer } from './load-generator.js';
import type { Kind } from './pages.js';
import { isWrite, pageOf, type Request } from './requests.js';
import { Rows } from './rows.js';

export type Loads = Partial<Record<Kind, number>>;

/** The answers that were right at no moment between the sending of their request and their arrival. */
export function staleAmong(answers: readonly Answer[], requests: readonly Request[], seed: number): Answer[] {
  const rows = new Rows(seed);
  const writes = requests.filter(isWrite);
  const stale: Answer[] = [];
  for (let version = 0, open = answers; open.length > 0; writes[version++]?.apply(rows)) {
    open = open.filter((answer) => {
      const { read, body, writesDone, writesBegun } = answer;
      if (version < writesDone) return true;
      if (isDeepStrictEqual(body && JSON.parse(body), read.answer(rows))) return false;
      if (version === writesBegun) stale.push(answer);
      return version < writesBegun;
    });
  }
  return stale;
}

/** Perfect invalidation loads an answer only when it is new, or differs from the last one. Counts from request `from`. */
export function perfectLoads(
  requests: readonly Request[],
  from: number,
  seed: number,
): { loads: Loads; firstLoads: number; distinct: number } {
  const rows = new Rows(seed);
  const kept = new Map<string, string>();
  const loads: Loads = {};
  let firstLoads = 0;
  for (const [index, request] of requests.entries()) {
    const need = (kind: Kind, key: string, value: unknown): void => {
      const text = JSON.stringify(value);
      if (index >= from && kept.get(key) !== text) loads[kind] = (loads[kind] ?? 0) + 1;
      if (index >= from && !kept.has(key)) firstLoads++;
      kept.set(key, text);
    };
    const needRole = (userId: number): void => need('role', `role ${userId}`, rows.members[userId - 1]!.role);
    needRole(request.userId);
    if (isWrite(request)) {
      if (request.body.assigneeId) needRole(request.body.assigneeId);
      request.apply(rows);
    } else need(request.kind, pageOf(request), request.answer(rows));
  }
  return { loads, firstLoads, distinct: kept.size };
}
