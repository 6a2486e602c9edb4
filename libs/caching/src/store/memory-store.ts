import { type Copy, UNOPENED } from '../local/copy.js';
import { type Entry, NO_SOURCES } from '../local/entry.js';
import { Epoch } from '../local/epoch.js';
import { HashItem, Items } from '../local/items.js';
import type { LocalTier } from '../local/local-tier.js';
import { CacheMarks, PRIVATE } from '../local/marks.js';
import { NO_TAGS, uniteTags } from '../options/call-options.js';
import type { TimeProvider } from '../time/time-provider.js';
import { type Edit, type Edited, type EntryStore, isRefresh, type StoredEntry, type Tokens } from './entry-store.js';

/** Without other processes there is nothing to fall behind. */
const ENDLESS = Object.assign(new Epoch(Infinity), { caughtUpAt: Infinity });

/** Keeps entries as the copies of L1, so that a hit costs the same on every provider. Each call takes effect at once. */
export class MemoryStore implements EntryStore {
  readonly isShared: boolean = false;
  readonly marks: CacheMarks;

  constructor(
    name: string,
    private readonly kind: string,
    private readonly local: LocalTier,
    private readonly time: TimeProvider,
  ) {
    this.marks = new CacheMarks(encodeURIComponent(name), [PRIVATE]);
  }

  epochOf(): Epoch {
    return ENDLESS;
  }

  provisionalEpochOf(): Epoch {
    return ENDLESS;
  }

  /** No other process has anything to tell. */
  listen(): void {}

  async read(id: string): Promise<StoredEntry | undefined> {
    const now = this.time.now();
    const copy = this.local.get(id, now, true);
    return copy && this.entryOf(copy, now);
  }

  async ageOf(id: string): Promise<number | undefined> {
    const copy = this.local.get(id, this.time.now());
    return copy && this.local.ageOf(copy);
  }

  expectTag(): void {}

  holdsBack(): boolean {
    return false;
  }

  /** An invalidation drops its copies at once, so none is left to doubt. */
  async verify(): Promise<boolean> {
    return true;
  }

  /** Callers in one process share a flight, so there is no lease, and none to fill or give back. */
  async lease(): Promise<undefined> {}

  isPinnedByFill(): boolean {
    return true;
  }

  async fill(): Promise<boolean> {
    return false;
  }

  release(): void {}

  /** Nothing can come between the caller's own check and its write. */
  async pin(): Promise<Tokens> {
    return new Map();
  }

  async write(id: string, entry: Entry): Promise<boolean> {
    return this.keep(id, entry);
  }

  async edit(id: string, edit: Edit): Promise<Edited> {
    const now = this.time.now();
    const copy = this.local.get(id, now);
    if (copy && isRefresh(edit)) return Number(this.keep(id, { ...this.entryOf(copy, now), ...edit.timing }));
    const held = copy && !(copy.content as Items).texts.has(HashItem.null) ? this.entryOf(copy, now) : undefined;
    const tags = uniteTags(held?.tags ?? NO_TAGS, edit.tags ?? NO_TAGS);
    const content = (held?.content as Items | undefined) ?? new Items();
    const result = applyTo(content, edit);
    // As in Redis, a set that has lost its last member is gone.
    const remains = this.kind === 'set' ? content.count > 0 : held !== undefined || edit.creates === true;
    const { lifetime = 0, renewal } = edit.timing ?? held ?? {};
    if (remains) this.keep(id, { sources: NO_SOURCES, ...held, content, tags, lifetime, renewal, opened: undefined });
    else if (!isRefresh(edit)) this.local.copies.delete(id);
    return this.kind === 'set' ? result : Number(remains);
  }

  async remove(id: string): Promise<boolean> {
    this.local.copies.delete(id);
    return true;
  }

  /** The copies have gone already. */
  async invalidateTag(): Promise<boolean> {
    return true;
  }

  async clear(): Promise<boolean> {
    return true;
  }

  private entryOf(copy: Copy, now: number): StoredEntry {
    const { content, tags, sources, value, bytes, epoch, rehydration: renewal } = copy;
    const opened = value === UNOPENED ? undefined : { value, bytes };
    const [lifetime, basis] = [copy.expiresAt - now, { epoch, asOf: this.local.validAt(copy) }];
    return {
      content,
      tags,
      sources,
      basis,
      opened,
      renewal,
      lifetime,
      header: '',
      isPart: false,
      unverified: undefined,
    };
  }

  private keep(id: string, entry: Entry): true {
    const now = this.time.now();
    this.local.keep(this.local.copyOf({ key: id, began: now, epoch: ENDLESS }, entry, now));
    return true;
  }
}

function applyTo(items: Items, { put, remove = [], pop }: Edit): number | string[] {
  if (pop) return items.pop(pop);
  let count = remove.filter((name) => items.delete(name)).length;
  for (const [name, text] of put?.texts ?? []) count += Number(items.set(name, text));
  return count;
}
