/**
 * Something that an entry is made under, and that can be invalidated in one step: a key, a tag or a whole cache.
 * Each partition has its own. It is written as the partition's number and then the mark's name.
 */
export type Mark = string;

/** The names of a cache's marks. `cache` is percent-encoded. */
export const markName = {
  key: (cache: string, id: string): string => `@${cache}:k:${id}`,
  tag: (cache: string, tag: string): string => `@${cache}:t:${tag}`,
  /** Goes with `clear`. */
  all: (cache: string): string => `@${cache}:all`,
  /** Goes with every other mark of the cache. */
  any: (cache: string): string => `@${cache}:any`,
} as const;

export interface MarkName {
  readonly cache: string;
  readonly type: keyof typeof markName;
  /** The key or tag. */
  readonly subject: string;
}

/** What a call can invalidate. */
export type Invalidation = Exclude<MarkName['type'], 'any'>;

const TYPES: Readonly<Record<string, MarkName['type']>> = { 'k:': 'key', 't:': 'tag', al: 'all', an: 'any' };

/** Takes a mark or its name. */
export function parseMark(mark: string): MarkName | undefined {
  const start = mark.indexOf('@') + 1;
  const end = mark.indexOf(':', start);
  const type = start > 0 && end > start ? TYPES[mark.slice(end + 1, end + 3)] : undefined;
  return type && { cache: mark.slice(start, end), type, subject: mark.slice(end + 3) };
}

/** Quicker than `parseMark`, for what is known to be a mark. */
export function typeOfMark(mark: Mark): MarkName['type'] {
  const start = mark.indexOf(':') + 1;
  return mark[start] === 'k' ? 'key' : mark[start] === 't' ? 'tag' : mark[start + 1] === 'l' ? 'all' : 'any';
}

/** No encoded tag starts like this. */
const DEADLINE = '~until:';

/** The tag of a source that is never invalidated, but ends all that is built on it at this date. */
export function deadlineTag(date: number): string {
  return DEADLINE + date;
}

export function deadlineOf(mark: Mark): number {
  const start = mark.indexOf(':');
  return mark.startsWith(`:t:${DEADLINE}`, start) ? Number(mark.slice(start + 3 + DEADLINE.length)) : Infinity;
}

export function partitionOfMark(mark: Mark): number {
  return Number.parseInt(mark);
}

export function nameOfMark(mark: Mark): string {
  return mark.slice(mark.indexOf('@'));
}

/** Stands for the partition in the marks of a `memory` cache, which no other process can see. */
export const PRIVATE: string = 'm';

/** In place of a cache's name, for a tag that is invalidated in the whole app. No encoded name has this character. */
export const EVERY_CACHE: string = '#';

/** In place of a cache's name, for all the `memory` caches of a process. */
export const MEMORY_CACHES: string = '#memory';

export function inEveryCache(mark: Mark): Mark {
  return mark.replace(/@[^:]*/, `@${EVERY_CACHE}`);
}

export function isPrivate(mark: Mark): boolean {
  return mark.startsWith(PRIVATE);
}

/** The private marks that another process can change, with a tag of the whole app. */
export function isTagInMemory(mark: Mark): boolean {
  return isPrivate(mark) && ['tag', 'any'].includes(typeOfMark(mark));
}

/** Marks come in runs of one cache, and a new string would have to be hashed again by each map. */
let lastWidened = { start: ':', mark: '' };

/** The mark that goes with every other of its cache and partition. */
export function widen(mark: Mark): Mark {
  if (mark.startsWith(lastWidened.start)) return lastWidened.mark;
  const start = mark.slice(0, mark.indexOf(':') + 1);
  return (lastWidened = { start, mark: `${start}any` }).mark;
}

/** The marks of one cache. */
export class CacheMarks {
  readonly arePrivate: boolean;
  /** By partition, how the mark of a key starts, and the mark `all`. */
  private readonly keys: readonly string[];
  private readonly all: readonly Mark[];

  constructor(
    /** Percent-encoded. */
    readonly cache: string,
    private readonly partitions: readonly (number | string)[],
    /** The place of a key's partition in that list. */
    private readonly placeOf: (id: string) => number = () => 0,
  ) {
    this.arePrivate = partitions[0] === PRIVATE;
    this.keys = partitions.map((partition) => partition + markName.key(cache, ''));
    this.all = partitions.map((partition) => partition + markName.all(cache));
  }

  ofKey(id: string): Mark {
    return this.keys[this.placeOf(id)] + id;
  }

  ofCache(id: string): Mark {
    return this.all[this.placeOf(id)] as Mark;
  }

  ofTags(id: string, tags: readonly string[]): Mark[] {
    return tags.map((tag) => this.partitions[this.placeOf(id)] + markName.tag(this.cache, tag));
  }

  /** Those that an entry with these tags has in common with others. */
  ofGroups(id: string, tags: readonly string[]): Mark[] {
    return [this.ofCache(id), ...this.ofTags(id, tags)];
  }

  /** Those whose invalidation reaches this key, if it has these tags. */
  ofEntry(id: string, tags: readonly string[]): Mark[] {
    return tags.length === 0 ? [this.ofKey(id), this.ofCache(id)] : [this.ofKey(id), ...this.ofGroups(id, tags)];
  }

  /** Those that an invalidation of this key, tag or cache deletes. */
  named(type: Invalidation, subject: string): Mark[] {
    if (type === 'key') return [this.ofKey(subject)];
    return this.partitions.map((partition) => partition + markName[type](this.cache, subject));
  }
}
