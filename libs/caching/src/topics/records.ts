import { SEPARATOR } from '../redis/scripts/assembly.js';

/** The first character of each line of a stream entry. */
export const RecordType = {
  /** `@<cache>`: the records that follow are about this cache. */
  cache: '@',
  key: 'k',
  tag: 't',
  clear: 'c',
  /** `w<0 or -><token> US <key>`: a load that others wait for has ended. With `0`, the source has nothing. */
  loadEnded: 'w',
  event: 'e',
  /** A rollback was undone, and every entry of the partition is invalid. */
  rollback: 'r',
} as const;

export interface EndedLoad {
  readonly token: string;
  readonly foundNothing: boolean;
}

/** What a cache hears from its topic. */
export interface CacheListener {
  keyChanged(id: string): void;
  tagInvalidated(tag: string): void;
  cleared(): void;
  loadEnded(id: string, load: EndedLoad): void;
  /** A term has ended. With `everything`, no copy is left that belongs to another. */
  termEnded(everything: boolean): void;
  /** Redis holds entries that an invalidation has left behind. */
  sweep(): void;
}

/** Whether a process has anything to learn from an entry of its own. It applied the rest when it made the calls. */
export function concernsItsAuthor(data: string): boolean {
  return data.includes(`\n${RecordType.loadEnded}`);
}

export function eventsIn(data: string): string[] {
  if (!data.startsWith(RecordType.event) && !data.includes(`\n${RecordType.event}`)) return [];
  return data.split('\n').flatMap((line) => (line.startsWith(RecordType.event) ? line.slice(1) : []));
}

/** Passes an entry's records to their caches. Returns `false` when nothing that was read before it can be trusted. */
export function dispatch(data: string, listeners: ReadonlyMap<string, CacheListener>, own: boolean): boolean {
  let listener: CacheListener | undefined;
  for (const line of data.split('\n')) {
    const subject = line.slice(1);
    switch (line[0]) {
      case RecordType.cache:
        listener = listeners.get(subject);
        break;
      case RecordType.key:
        if (!own) listener?.keyChanged(subject);
        break;
      case RecordType.tag:
        if (!own) listener?.tagInvalidated(subject);
        break;
      case RecordType.clear:
        if (!own) listener?.cleared();
        break;
      case RecordType.loadEnded: {
        const [token = '', id = ''] = subject.slice(1).split(SEPARATOR);
        listener?.loadEnded(id, { token, foundNothing: subject[0] === '0' });
        break;
      }
      case RecordType.event:
      case undefined:
        break;
      default:
        return false;
    }
  }
  return true;
}
