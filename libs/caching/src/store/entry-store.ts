import type { CacheListener } from '../invalidation/records.js';
import type { Entry, Timing } from '../local/entry.js';
import type { Epoch } from '../local/epoch.js';
import { HashItem, type Items } from '../local/items.js';
import type { CacheMarks, Invalidation, Mark } from '../local/marks.js';
import type { Unconfirmed } from '../reporting/unconfirmed.js';

export type { CacheListener, EndedLoad } from '../invalidation/records.js';

/** What marks hold in Redis. An entry is valid while its marks have the tokens that it has recorded. */
export type Tokens = ReadonlyMap<Mark, string>;

export interface StoredEntry extends Entry {
  /** Tells it from the key's other entries. */
  readonly header: string;
  /** It has only the fields or members that were asked for. */
  readonly isPart: boolean;
  /** The marks that did not come with the read. The entry counts only once `verify` has passed it. */
  readonly unverified: Tokens | undefined;
}

/** An entry, what is left of an invalid one, nothing, or the store did not answer. */
export type Found = StoredEntry | Pick<StoredEntry, 'header'> | undefined | Unconfirmed;

export function isEntry(found: Found): found is StoredEntry {
  return found !== undefined && 'content' in found;
}

export interface LeaseRequest {
  /**
   * What to do when the key is locked: ask to be woken, load as well, or, as a rehydration does, leave it.
   * `unlocked` loads as well, and keeps nobody else waiting.
   */
  readonly mode: 'wait' | 'share' | 'unlocked' | 'rehydrate';
  readonly tags: readonly string[];
  /** The header of the entry that a look has found of no use: empty for none, and `*` for any. */
  readonly replaces: string | undefined;
}

/** The right to fill a key. Any change of the key, its tags or its cache destroys it. */
export interface Lease {
  /** Of earlier rehydrations. */
  readonly failures: number;
  /** Whether it covers all of the entry's marks.  */
  vouchesFor(entry: Entry): boolean;
}

/** Another caller is loading the key, or its rehydration is cooling down. */
export interface Lock {
  readonly holder: string;
  readonly timeLeft: number;
}

/** The key has another entry than the one that the lease was to replace. */
export const OCCUPIED: unique symbol = Symbol('occupied');

export type Grant = Lease | Lock | typeof OCCUPIED | Unconfirmed;

/** A fill has done nothing, since this process had not heard of a change that may matter. By now it has. */
export const BEHIND: unique symbol = Symbol('behind');

export type Filled = boolean | typeof BEHIND | Unconfirmed;

export function isLock(grant: Grant | undefined): grant is Lock {
  return typeof grant === 'object' && 'timeLeft' in grant;
}

/** How long all processes leave a key alone after a rehydration that yielded nothing. */
export interface Cooldown {
  readonly failures: number;
  readonly pause: number;
}

/** A change in place. With only a `timing` it is a refresh, which leaves loads and dependents alone. */
export interface Edit {
  readonly put?: Items;
  readonly remove?: readonly string[];
  readonly pop?: number;
  /** Without it, the entry keeps its expiration. */
  readonly timing?: Timing;
  /** Added to the entry's. */
  readonly tags?: readonly string[];
  /** Whether it makes an entry where there is none. */
  readonly creates?: boolean;
}

/** For a set, the popped members or how many were added or removed. Otherwise 1, or 0 when there was no entry. */
export type Edited = number | string[] | Unconfirmed;

/**
 * Where one cache's entries are kept. Calls on a key take effect in call order, and none rejects because
 * the store is away. A change that the store does not confirm is made up for later, and until then the store does not serve the key.
 */
export interface EntryStore {
  /** Whether other processes use the same entries. If not, the entries are the copies in L1. */
  readonly isShared: boolean;
  readonly marks: CacheMarks;
  /** The epoch of what the store says about this key from now on. */
  epochOf(id: string): Epoch;
  /** The epoch of what is loaded without the store. */
  provisionalEpochOf(id: string): Epoch;
  listen(listener: CacheListener): void;

  /**
   * Also finds an entry that has only its grace left. `wanted` names the fields or members that are needed, and `tags`
   * are those that the entry probably has.
   */
  read(id: string, wanted?: readonly string[], tags?: readonly string[]): Promise<Found>;
  /** Milliseconds since the entry was stored. Nothing if there is none, or the store did not answer. */
  ageOf(id: string): Promise<number | undefined>;
  /** A tag has been invalidated. The next reads take its mark along, which spares them a second round trip. */
  expectTag(tag: string): void;
  /** Whether a change to one of these marks is waiting its turn in another cache, so that `verify` would overtake it. */
  holdsBack(marks: readonly Mark[]): boolean;
  verify(entry: StoredEntry): Promise<boolean>;
  /** Gives nothing where there is no other process to keep out. */
  lease(id: string, request: LeaseRequest): Promise<Grant | undefined>;
  /** Makes marks last as long as an entry with this lifetime. By then this process has heard of every change to them. */
  pin(id: string, marks: readonly Mark[], lifetime: number): Promise<Tokens | undefined>;
  /** Whether a fill of this key can pin such a source itself. */
  isPinnedByFill(id: string, mark: Mark): boolean;
  /**
   * Stores the entry if the lease stands, and ends the lease. An entry that the lease does not vouch for comes with the
   * `tokens` of its other sources, and is stored only if this process has heard of every change to its marks.
   */
  fill(lease: Lease, entry: Entry, tokens: Tokens | undefined): Promise<Filled>;
  /** Gives a lease back, so that those who wait go on at once. If this is lost, the lock expires. */
  release(lease: Lease, foundNothing?: boolean, cooldown?: Cooldown): void;

  /** With tokens, it removes the entry and gives `false` if one of its marks has been changed since `pin`. */
  write(id: string, entry: Entry, tokens?: Tokens): Promise<boolean>;
  /** Rejects with `CacheArgumentError` when the entry would have too many tags. */
  edit(id: string, edit: Edit): Promise<Edited>;
  remove(id: string): Promise<boolean>;
  invalidateTag(tag: string): Promise<boolean>;
  clear(): Promise<boolean>;
}

/** What the processes of an app share about one source. */
export interface SourceStore {
  /** It has marks only. */
  readonly entries: EntryStore;
  readonly note: { read(): Promise<string | undefined>; write(text: string): void };
  /** Whether Redis has confirmed every invalidation that it was slow to take. */
  owesNothing(): boolean;
}

/** Something that can hold a change back after its source has had it. */
export interface PendingChanges {
  /** Gives a function that says whether it may be holding one of these marks back, or may have since this call. */
  watchPending(): (marks: readonly Mark[]) => boolean | Promise<boolean>;
}

/** The app's caches in other processes. */
export interface OtherCaches {
  /** Invalidates a tag in all that this process does not define, and in the `memory` caches of other processes. */
  invalidate(type: Invalidation, subject: string): Promise<boolean>;
  /** Those that this process has met as the sources of derived values. */
  sources(): CacheMarks[];
  listenForMemoryCaches(listener: CacheListener & { mayHaveMissedTags(): void }): void;
}

export function isRefresh({ put, remove, pop }: Edit): boolean {
  return !put && !remove && !pop;
}

/** What a hash loses when an edit may not have been applied. The rest stays, since no loader may be able to bring it back. */
export function itemsChangedBy(edit: Edit): string[] {
  return isRefresh(edit) ? [] : [HashItem.whole, ...(edit.put?.texts.keys() ?? []), ...(edit.remove ?? [])];
}
