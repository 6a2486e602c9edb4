import { type MarkName, parseMark } from '../local/marks.js';
import { showBraces } from '../redis/key-layout.js';
import { US } from '../redis/scripts/prelude.lua.js';

/** The first character of each line of an entry. The name of a mark follows, and for a load `US <holder>`. */
const RecordType = {
  invalidated: 'x',
  /** A fill or a new lifetime. Copies go, but the key has not changed. */
  renewed: 'n',
  /** A load has ended without a fill. */
  failed: '-',
  foundNothing: '0',
  /** A line of its own: a transaction has intents in this partition. */
  intent: 'i',
} as const;

/** The whole of an entry that says: a rollback was undone, and every value and hash of the partition is invalid. */
export const ROLLBACK: string = 'r';

export interface EndedLoad {
  readonly holder: string;
  readonly foundNothing: boolean;
}

/** What a process hears about one cache. */
export interface CacheListener {
  /** How many reads its L1 has answered. */
  readonly localHits?: number;
  /** Another process has invalidated a mark of this partition. */
  invalidated(mark: MarkName, partition: number): void;
  renewed?(id: string): void;
  loadEnded?(id: string, load: EndedLoad): void;
  /** An epoch has ended. With `everything`, no copy is left that belongs to another. */
  epochEnded?(everything: boolean): void;
}

export function hasIntent(data: string): boolean {
  return data.startsWith(RecordType.intent) || data.includes(`\n${RecordType.intent}`);
}

/**
 * Passes an entry's records to their caches. A process applied its `own` invalidations when it made the calls.
 * Returns `false` when nothing that was read before the entry can be trusted.
 */
export function dispatch(
  data: string,
  partition: number,
  listeners: Pick<ReadonlyMap<string, CacheListener>, 'get'>,
  own: boolean,
): boolean {
  if (data === '' || (own && !data.includes(US))) return true;
  for (const line of showBraces(data).split('\n')) {
    const type = line[0];
    if (line === RecordType.intent) continue;
    const end = type === RecordType.invalidated ? -1 : line.indexOf(US);
    const mark = parseMark(end < 0 ? line : line.slice(0, end));
    if (!mark) return false;
    const listener = listeners.get(mark.cache);
    if (type === RecordType.invalidated) {
      if (!own) listener?.invalidated(mark, partition);
      continue;
    }
    if (type !== RecordType.renewed && type !== RecordType.failed && type !== RecordType.foundNothing) return false;
    if (end >= 0)
      listener?.loadEnded?.(mark.subject, {
        holder: line.slice(end + 1),
        foundNothing: type === RecordType.foundNothing,
      });
    if (type === RecordType.renewed && !own) listener?.renewed?.(mark.subject);
  }
  return true;
}
