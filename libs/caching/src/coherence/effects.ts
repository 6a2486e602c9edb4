import type { CacheMarks, Invalidation } from '../local/marks.js';
import type { Tokens } from '../store/entry-store.js';
import { type HeldWrite, HeldWrites } from './held-writes.js';

/** Past this many keys and tags of one cache, or this many characters of them, the cache is cleared at the end. */
const MOST_EFFECTS = 100_000;
const MOST_CHARACTERS = 2 ** 24;

/** One or more caches, as a transaction invalidates them. The call takes effect at once. */
export interface Participant {
  readonly marks: CacheMarks;
  invalidate(type: Invalidation, subject: string): Promise<boolean>;
}

/** A cache that also takes a transaction's writes. */
export interface WritableParticipant extends Participant {
  /** Hears of every change so far, and gives the tokens of an entry with these tags. */
  prepare(id: string, tags: readonly string[]): Promise<Tokens | undefined>;
  /** `undefined` when the store does not say. */
  tagsOf(id: string): Promise<readonly string[] | undefined>;
}

/** What a transaction has done to one cache. A step is a place in the order of the transaction's calls. */
export class Effects {
  readonly keys: Map<string, HeldWrites> = new Map();
  /** With the step at which each was last invalidated. */
  readonly tags: Map<string, number> = new Map();
  clears: boolean = false;

  private characters: number = 0;
  private lastTagStep: number = 0;
  private readonly holding: Set<HeldWrites> = new Set();
  private readonly tagged: Map<string, HeldWrites[]> = new Map();
  /** Writes that build on an entry whose tags have not been asked for. */
  private readonly unasked: Map<HeldWrites, WritableParticipant> = new Map();

  hasRoomFor(type: Invalidation, subject: string): boolean {
    if (type === 'all' || (type === 'key' ? this.keys : this.tags).has(subject)) return true;
    this.characters += subject.length;
    return this.keys.size + this.tags.size < MOST_EFFECTS && this.characters <= MOST_CHARACTERS;
  }

  /** A write that came before an invalidation of its key, its tag or its cache goes with it. */
  invalidate(type: Invalidation, subject: string, step: number): void {
    if (type === 'key') return this.writesOf(subject).drop();
    if (type === 'all') {
      this.clears = true;
      for (const writes of this.holding) writes.drop();
      return this.holding.clear();
    }
    this.tags.set(subject, (this.lastTagStep = step));
    for (const writes of this.tagged.get(subject)?.splice(0) ?? []) if (writes.tags.has(subject)) writes.drop();
    // They are asked for now, since the entry is about to be invalid if it has this tag.
    for (const [writes, cache] of this.unasked) if (writes.buildOnEntry) writes.entryTags ??= cache.tagsOf(writes.id);
    this.unasked.clear();
  }

  hold(cache: WritableParticipant, id: string, write: HeldWrite, step: number): void {
    const isRemoved = this.keys.get(id)?.isEmpty;
    const writes = this.writesOf(id);
    // A change in place after a removal must not build on what another caller has loaded since.
    if (write.inPlace && isRemoved) writes.add({ tags: [], bytes: 0, store: () => cache.invalidate('key', id) }, step);
    writes.add(write, step);
    this.holding.add(writes);
    for (const tag of write.tags) if (!this.tagged.get(tag)?.push(writes)) this.tagged.set(tag, [writes]);
    if (writes.buildOnEntry) this.unasked.set(writes, cache);
  }

  /** The last step at which a tag of the entry beneath these writes was invalidated. */
  async stepOfEntryTags({ entryTags }: HeldWrites): Promise<number> {
    const tags = entryTags ? await entryTags : [];
    return tags ? Math.max(0, ...tags.map((tag) => this.tags.get(tag) ?? 0)) : this.lastTagStep;
  }

  private writesOf(id: string): HeldWrites {
    const writes = this.keys.get(id) ?? new HeldWrites(id);
    this.keys.set(id, writes);
    return writes;
  }
}
