import { type Entry, Kind } from '../../databases/soak/journal.js';
import { AUDITED, DOOMED, FAILED, MISMATCH } from './workload.js';

/** How long another's write may take to be seen. */
export const BOUND = 6_000;

/** While a server was away. The bound starts again at its end. */
export interface Outage {
  readonly of: 'Redis' | 'PostgreSQL';
  readonly from: number;
  readonly to: number;
}

/** One journal for each life of a process, and one for the outside writer. A read's last field says if it was a hit. */
export function judge(journals: readonly (() => Iterable<Entry>)[], outages: readonly Outage[]) {
  /** By item and version, when that version or a later one was first known to be committed. */
  const known: number[][] = [];
  for (const journal of journals) {
    for (const [kind, id, version, at] of journal()) {
      if (kind !== Kind.committed) continue;
      const times = (known[id] ??= []);
      for (let each = version; each >= 0 && !(times[each] <= at); each--) times[each] = at;
    }
  }
  const dueAt = (committed: number) =>
    outages.reduce((due, { from, to }) => (from < due ? Math.max(due, to + BOUND) : due), committed + BOUND);

  const counts = { reads: 0, hits: 0, writes: 0, audits: 0, slowestMs: 0 };
  const faults = { staleOwnReads: 0, staleReads: 0, uncommittedReads: 0, failedWrites: 0, mismatches: 0 };
  const examples: string[] = [];
  for (const [life, journal] of journals.entries()) {
    const own: [version: number, at: number][][] = [];
    for (const [kind, id, version, at, isHit] of journal()) {
      const blame = (fault: keyof typeof faults) => {
        if (faults[fault]++ < 3) examples.push(`${fault}: journal ${life}, item ${id}, version ${version}, at ${at}`);
      };
      // A pool finds out about its lost connections one by one.
      const isExcused = ({ of, from, to }) => of === 'PostgreSQL' && from < at && at < to + BOUND;
      if (kind === FAILED && !outages.some(isExcused)) blame('failedWrites');
      // The log keeps every change until Redis has it, so no fault excuses one.
      if (kind === MISMATCH) blame('mismatches');
      if (kind === AUDITED) counts.audits += version;
      if (kind === Kind.committed && life > 0) {
        counts.writes++;
        (own[id] ??= []).push([version, at]);
      }
      if (kind !== Kind.read) continue;
      counts.reads++;
      counts.hits += isHit;
      const replacedAt = known[id]?.[version + 1] ?? Infinity;
      if (version === DOOMED) blame('uncommittedReads');
      else if (own[id]?.findLast(([, written]) => written < at)?.[0] > version) blame('staleOwnReads');
      else if (at > dueAt(replacedAt)) blame('staleReads');
      else counts.slowestMs = Math.max(counts.slowestMs, Math.round(at - replacedAt));
    }
  }
  return { counts, faults, examples };
}
