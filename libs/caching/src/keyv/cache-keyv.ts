import { Keyv, type KeyvEntry, type KeyvOptions } from 'keyv';
import { parseDuration } from '../options/duration.js';
import type { CacheStore } from './cache-store.js';
import { Keyv as RequiredKeyv } from './required-keyv.cjs';
import type { Envelope } from './sighting.js';

/** Keyv's JSON would turn dates into strings, and flatten entities so that they lose `@Exclude()`. */
const KEYV_5_OPTIONS = {
  serialize: undefined,
  deserialize: undefined,
  // Its own prefix would make "keyv:a" and "a" one key.
  useKeyPrefix: false,
};
const KEYV_6_OPTIONS = { serialization: false };

/** Makes Keyv 5 and 6 act alike, and as cache-manager expects, in what happens before a call reaches the store. */
export class CacheKeyv extends Keyv<unknown> {
  constructor(
    private readonly cacheStore: CacheStore,
    namespace: string,
  ) {
    super({ store: cacheStore, namespace, ...KEYV_5_OPTIONS, ...KEYV_6_OPTIONS } as KeyvOptions);
    // @nestjs/cache-manager 3.1.2 and 3.1.3 know a Keyv by this, which Keyv 6 has dropped.
    if (!('opts' in (this as object))) Object.assign(this, { opts: {} });
  }

  /** cache-manager passes `raw`, which Keyv 6 has dropped. */
  override get(key: string | string[], options?: { raw?: boolean }): Promise<never> {
    if (!options?.raw) return super.get(key as string) as Promise<never>;
    if (Array.isArray(key)) return this.getManyRaw(key) as Promise<never>;
    return this.getRaw(key).then((found) =>
      this.cacheStore.sight(key, found as Envelope | undefined),
    ) as Promise<never>;
  }

  /** A value that cannot be written has still superseded the old one. */
  override async set(key: string, value: unknown, ttl?: number | string): Promise<boolean> {
    let milliseconds: number | undefined;
    try {
      milliseconds = millisecondsOf(ttl ?? this.ttl);
    } catch (error) {
      await this.delete(key);
      this.emit('error', error);
      return false;
    }
    // A negative TTL is an entry that has already expired.
    if (milliseconds !== undefined && milliseconds < 0) return this.delete(key).then(() => true);
    // Keyv refuses a symbol before the store hears of the write.
    if (typeof value === 'symbol') await this.delete(key);
    return super.set(key, value, milliseconds);
  }

  override setMany(entries: KeyvEntry[]): Promise<boolean[]> {
    return Promise.all(entries.map(({ key, value, ttl }) => this.set(key, value, ttl)));
  }
}

// @nestjs/cache-manager up to 3.1.1 asks this class, and puts what it disowns inside a Keyv of its own.
const isInstance = RequiredKeyv[Symbol.hasInstance];
Object.defineProperty(RequiredKeyv, Symbol.hasInstance, {
  configurable: true,
  value(this: unknown, candidate: unknown): boolean {
    return isInstance.call(this, candidate) || (this === RequiredKeyv && candidate instanceof CacheKeyv);
  },
});

/** A TTL from an environment variable is a string. Zero stands for none. */
function millisecondsOf(ttl: unknown): number | undefined {
  if (ttl === undefined || ttl === null) return undefined;
  const number = typeof ttl === 'string' || typeof ttl === 'number' ? Number(ttl) : NaN;
  return Number.isNaN(number) ? parseDuration(ttl, 'ttl') : number;
}
