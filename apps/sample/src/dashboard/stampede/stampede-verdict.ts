import { broken, excused, kept, type Verdict } from '../verdict.js';
import { counted, listed } from '../words.js';

/**
 * Promise 4 of docs/guarantees.md. Replicas agree through Redis on who reads, so it does not cover a read made without.
 * `withoutRedis` names the replica of each such read.
 */
export function judgeStampede(loads: number, withoutRedis: readonly string[]): Verdict {
  if (loads === 1) return kept('they all shared one read');
  if (loads === 0 || loads - withoutRedis.length > 1)
    return broken(`there were ${counted(loads, 'database read')}, not one`);
  const names = listed([...new Set(withoutRedis)].toSorted());
  return excused(`${names} had no answer from Redis in time, and replicas need it to share a read`);
}
