import type { LocalTier } from '../local/local-tier.js';
import { type CacheMarks, type Invalidation, isTagInMemory, type MarkName, PRIVATE } from '../local/marks.js';
import type { CacheListener, OtherCaches } from '../store/entry-store.js';
import { transactionOf } from './call-context.js';
import type { Changes } from './changes.js';
import type { Participant } from './effects.js';
import type { Invalidator } from './invalidator.js';

/** One of this process's value or hash caches. */
export interface TaggedCache {
  readonly writes: Participant;
  readonly invalidator: Invalidator;
  readonly local: LocalTier;
}

/**
 * Takes a tag that is invalidated in the whole app to the caches that the caller has not reached itself: those of other
 * processes, and those that this one defines before the caller's transaction ends.
 */
export class AppTags implements CacheListener {
  private readonly caches: TaggedCache[] = [];
  /** All but the caches that are defined by now. */
  private rest: Participant;

  constructor(
    private readonly changes: Changes,
    /** Stand for those of every cache. */
    private readonly marks: CacheMarks,
    private readonly others: OtherCaches | undefined,
  ) {
    this.rest = this.beyond(0);
  }

  add(cache: TaggedCache): void {
    this.rest = this.beyond(this.caches.push(cache));
    if (cache.writes.marks.arePrivate) this.others?.listenForMemoryCaches(this);
  }

  invalidate(tag: string): Promise<boolean> {
    const transaction = transactionOf(this.changes.context.current);
    return transaction?.invalidate(this.rest, 'tag', tag) ?? this.rest.invalidate('tag', tag);
  }

  /** Another process has done so. */
  invalidated({ type, subject }: MarkName): void {
    if (type !== 'tag') return this.mayHaveMissedTags();
    for (const { invalidator, writes } of this.inMemory())
      invalidator.invalidated({ cache: writes.marks.cache, type, subject }, PRIVATE);
  }

  /** Every tag of the `memory` caches counts as invalidated. Their other entries owe nothing to Redis, and stay. */
  mayHaveMissedTags(): void {
    const { log, derived } = this.changes;
    log.skipTagsInMemory();
    for (const { local } of this.inMemory()) local.dropEveryTag();
    for (const mark of derived.names()) if (isTagInMemory(mark)) derived.drop(mark);
  }

  private inMemory(): TaggedCache[] {
    return this.caches.filter(({ writes }) => writes.marks.arePrivate);
  }

  private beyond(defined: number): Participant {
    const invalidate = async (type: Invalidation, subject: string): Promise<boolean> => {
      const { others, changes } = this;
      const own = this.caches.slice(defined).map(({ writes }) => writes.invalidate(type, subject));
      for (const marks of others?.sources() ?? []) changes.made(marks, type, subject);
      return (await Promise.all([...own, others?.invalidate(type, subject) ?? true])).every(Boolean);
    };
    return { marks: this.marks, invalidate };
  }
}
