import { EventEmitter } from 'node:events';
import type { KeyvStoreAdapter, StoredData } from 'keyv';
import type { Cache } from '../caches/cache.interface.js';
import type { CacheKey } from '../values/keys.js';

/** Keyv's storage adapter contract over a cache. Keyv builds the other batch calls from these, in one tick. */
export class CacheStore extends EventEmitter implements KeyvStoreAdapter {
  readonly opts: object = {};
  /** Set by Keyv. */
  namespace: string | undefined;

  constructor(
    private readonly cache: Cache,
    /** The lifetime of an entry that has no TTL. `undefined` leaves it to the cache. */
    private readonly defaultTtl: number | undefined,
  ) {
    super();
  }

  get<Value>(key: string): Promise<StoredData<Value> | undefined> {
    return this.cache.get(this.keyOf(key)) as Promise<StoredData<Value> | undefined>;
  }

  getMany<Value>(keys: string[]): Promise<StoredData<Value | undefined>[]> {
    return this.cache.getMany(keys.map((key) => this.keyOf(key))) as Promise<StoredData<Value | undefined>[]>;
  }

  has(key: string): Promise<boolean> {
    return this.cache.has(this.keyOf(key));
  }

  hasMany(keys: string[]): Promise<boolean[]> {
    return Promise.all(keys.map((key) => this.has(key)));
  }

  set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    // To Keyv, a negative TTL is an entry that has already expired.
    if (typeof ttl === 'number' && ttl < 0) return this.cache.remove(this.keyOf(key));
    return this.cache.set(this.keyOf(key), value, { ttl: ttl ?? this.defaultTtl, tags: [this.tag()] });
  }

  /** Keyv asks whether the key existed. Both calls go in one tick, so that no later write can overtake the removal. */
  async delete(key: string): Promise<boolean> {
    const [existed, applied] = await Promise.all([this.has(key), this.cache.remove(this.keyOf(key))]);
    return existed && applied;
  }

  /** Empties this namespace, and leaves the rest of the cache alone. */
  async clear(): Promise<void> {
    await this.cache.invalidateTag(this.tag());
  }

  private keyOf(key: string): CacheKey {
    return [this.namespace ?? '', key];
  }

  private tag(): string {
    return `keyv:${this.namespace ?? ''}`;
  }
}
