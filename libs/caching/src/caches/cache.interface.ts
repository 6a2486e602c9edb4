import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { LoadContext } from '../coherence/load-context.js';
import type { CachePolicy } from '../options/caching-options.interface.js';
import type { Duration } from '../options/duration.js';
import type { CacheStats } from '../reporting/reporting.interface.js';
import type { CacheClass } from '../values/classes.js';
import type { CacheKey } from '../values/keys.js';

export type { CacheStats, LoadContext };

export type CacheKind = 'value' | 'hash' | 'set';

export interface CacheDefinition {
  name: string;
  /** Default: `'value'`. */
  kind?: CacheKind | 'topic';
  policy?: CachePolicy;
  /** Classes that a process can revive before it has met an instance. Sets and topics take no others. */
  classes?: readonly CacheClass[];
  /** An entry that fails this schema is a miss. */
  schema?: StandardSchemaV1;
  /** An entry written under another version is a miss. */
  version?: string | number;
}

export interface LifetimeOptions {
  ttl?: Duration | null;
  /** A `Date` or epoch milliseconds. Give this or `ttl`, not both. */
  expiresAt?: Date | number | null;
}

export interface WriteOptions extends LifetimeOptions {
  tags?: readonly string[];
}

export interface LoadOptions<T> extends Omit<WriteOptions, 'ttl' | 'tags'> {
  /** A function gets the loaded value, and is not called for `null`. */
  tags?: readonly string[] | ((value: T) => readonly string[]);
  ttl?: Duration | null | ((value: T) => Duration | null | undefined);
}

export interface BatchLoadOptions<Item, T, Key extends CacheKey = CacheKey> extends LoadOptions<T> {
  /** Maps an item to its key. Without it, the items are the keys. */
  key?: (item: Item) => Key;
}

export interface HashWriteOptions extends WriteOptions {
  /** Default: `'replace'`. */
  mode?: 'replace' | 'merge';
  metadata?: HashMetadata;
}

export type Loader<T> = (context: LoadContext) => T | PromiseLike<T>;

export type BatchLoader<Item, T> = (
  items: Item[],
  context: Pick<LoadContext, 'signal'>,
) => ReadonlyMap<Item, T | undefined> | PromiseLike<ReadonlyMap<Item, T | undefined>>;

export interface CacheEntry<T> {
  readonly value: T;
  /** Epoch milliseconds, or `Infinity`. */
  readonly expiresAt: number;
}

export type HashFields<T> = Record<string, T>;
export type HashMetadata = Record<string, unknown>;

export interface HashEntry<T> extends CacheEntry<HashFields<T>> {
  readonly metadata: HashMetadata | undefined;
}

// These are classes, not interfaces, so that a plain import works in a decorated constructor.

/** What the three kinds of cache share. Every method that gives a promise reports bad input by rejecting. */
export abstract class BaseCache<Key extends CacheKey = CacheKey> {
  abstract readonly name: string;
  abstract readonly kind: CacheKind;
  abstract has(key: Key): Promise<boolean>;
  /** `true` once applied, whether or not the key was there. `false` when Redis did not confirm. */
  abstract remove(key: Key): Promise<boolean>;
  abstract removeMany(keys: Iterable<Key>): Promise<boolean>;
  /** Gives the entry a new lifetime. `false` when there is no entry, or Redis did not confirm. */
  abstract refresh(key: Key, options?: LifetimeOptions): Promise<boolean>;
  /** Milliseconds left, `Infinity`, or `undefined` on a miss. */
  abstract timeToLive(key: Key): Promise<number | undefined>;
  /** Epoch milliseconds, `Infinity`, or `undefined` on a miss. */
  abstract expiresAt(key: Key): Promise<number | undefined>;
  abstract clear(): Promise<boolean>;
  abstract stats(): CacheStats;
}

/** One value per key. A miss is `undefined`. */
export abstract class Cache<T = unknown, Key extends CacheKey = CacheKey> extends BaseCache<Key> {
  abstract override readonly kind: 'value';
  abstract get(key: Key): Promise<T | undefined>;
  /** This process's copy, at once. `undefined` does not mean that Redis has none. Throws on a bad key. */
  abstract peek(key: Key): T | undefined;
  abstract getEntry(key: Key): Promise<CacheEntry<T> | undefined>;
  /** One result per key, in the same order. */
  abstract getMany(keys: Iterable<Key>): Promise<(T | undefined)[]>;
  abstract set(key: Key, value: T, options?: WriteOptions): Promise<boolean>;
  abstract setMany(entries: Iterable<readonly [Key, T]>, options?: WriteOptions): Promise<boolean>;
  /** The cached value, or else the loader's. One load runs per key, across callers and processes. */
  abstract getOrAdd<Loaded extends T | null | undefined = T>(
    key: Key,
    loader: Loader<Loaded>,
    options?: LoadOptions<NonNullable<Loaded>>,
  ): Promise<T | Loaded>;
  /** Calls the loader with the items that missed. Items that it leaves out are absent. */
  abstract getOrAddMany<Item>(
    items: Iterable<Item>,
    loader: BatchLoader<Item, T>,
    options: BatchLoadOptions<Item, NonNullable<T>, Key> & { key: unknown },
  ): Promise<Map<Item, T>>;
  abstract getOrAddMany<Item extends (CacheKey extends Key ? unknown : Key)>(
    items: Iterable<Item>,
    loader: BatchLoader<Item, T>,
    options?: BatchLoadOptions<Item, NonNullable<T>, Key>,
  ): Promise<Map<Item, T>>;
  abstract invalidateTag(tag: string): Promise<boolean>;
}

/** Named fields per key, with one lifetime for the key. */
export abstract class HashCache<T = unknown, Key extends CacheKey = CacheKey> extends BaseCache<Key> {
  abstract override readonly kind: 'hash';
  abstract get(key: Key): Promise<HashFields<T> | undefined>;
  abstract getEntry(key: Key): Promise<HashEntry<T> | undefined>;
  abstract getField(key: Key, field: string): Promise<T | undefined>;
  /** Those of the fields that exist, or `undefined` when the key is a miss. */
  abstract getFields(key: Key, fields: Iterable<string>): Promise<HashFields<T> | undefined>;
  abstract set(key: Key, fields: HashFields<T>, options?: HashWriteOptions): Promise<boolean>;
  abstract getOrAdd<Loaded extends HashFields<T> | null | undefined = HashFields<T>>(
    key: Key,
    loader: Loader<Loaded>,
    options?: LoadOptions<NonNullable<Loaded>>,
  ): Promise<HashFields<T> | Loaded>;
  abstract removeFields(key: Key, fields: Iterable<string>): Promise<boolean>;
  abstract getMetadata(key: Key): Promise<HashMetadata | undefined>;
  /** `false` when there is no entry, or Redis did not confirm. */
  abstract setMetadata(key: Key, metadata: HashMetadata): Promise<boolean>;
  abstract invalidateTag(tag: string): Promise<boolean>;
}

/** Members per key, equal by content. Member calls reject with `CacheUnavailableError` when Redis is away. */
export abstract class SetCache<T = unknown, Key extends CacheKey = CacheKey> extends BaseCache<Key> {
  abstract override readonly kind: 'set';
  /** Whether the member is new. Applies the lifetime anew either way. */
  abstract add(key: Key, member: T, options?: LifetimeOptions): Promise<boolean>;
  /** How many of the members are new. */
  abstract addMany(key: Key, members: Iterable<T>, options?: LifetimeOptions): Promise<number>;
  /** In no particular order. Empty on a miss. */
  abstract members(key: Key): Promise<T[]>;
  abstract hasMember(key: Key, member: T): Promise<boolean>;
  abstract count(key: Key): Promise<number>;
  /** Removes and returns any one member, at most once across processes. */
  abstract pop(key: Key): Promise<T | undefined>;
  abstract popMany(key: Key, count: number): Promise<T[]>;
  /** Whether the member was there. */
  abstract removeMember(key: Key, member: T): Promise<boolean>;
  /** How many of the members were there. */
  abstract removeMembers(key: Key, members: Iterable<T>): Promise<number>;
}
