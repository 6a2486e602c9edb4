import { types } from 'node:util';
import { CacheArgumentError } from '../errors.js';
import { Unconfirmed } from '../redis/failures.js';
import { lifetimeUntil } from '../time/lifetime.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { BaseCache, CacheKind, CacheStats, LifetimeOptions } from './cache.interface.js';
import { LIFETIME_OPTIONS, listOf, parseCallOptions } from './call-options.js';
import type { Format } from './format.js';
import { Reader } from './reader.js';
import { type Blueprint, Tiers } from './tiers.js';
import { Writer } from './writer.js';

/** The methods that all three kinds have, on the one read path and the one write path. */
export abstract class CoreCache<Content> implements BaseCache {
  readonly name: string;
  abstract readonly kind: CacheKind;

  protected readonly tiers: Tiers<Content>;
  protected readonly reader: Reader<Content>;
  protected readonly writer: Writer<Content>;

  constructor(blueprint: Blueprint, format: Format<Content>) {
    this.name = blueprint.name;
    this.tiers = new Tiers(blueprint, format);
    this.reader = new Reader(this.tiers);
    this.writer = new Writer(this.tiers);
  }

  /** For the app's own bookkeeping. It is static so that it is no member of a cache. */
  static tiersOf<Content>(cache: CoreCache<Content>): Tiers<Content> {
    return cache.tiers;
  }

  async has(key: CacheKey): Promise<boolean> {
    return (await this.expiresAt(key)) !== undefined;
  }

  async expiresAt(key: CacheKey): Promise<number | undefined> {
    return this.findExpiration(encodeKey(key));
  }

  async timeToLive(key: CacheKey): Promise<number | undefined> {
    const expiresAt = await this.expiresAt(key);
    return expiresAt === undefined ? undefined : Math.max(0, lifetimeUntil(this.tiers.time.now(), expiresAt));
  }

  async remove(key: CacheKey): Promise<boolean> {
    const id = encodeKey(key);
    return this.traced('remove', 1, () => this.writer.remove(id));
  }

  async removeMany(keys: Iterable<CacheKey>): Promise<boolean> {
    const ids = listOf(keys, 'keys').map(encodeKey);
    return this.traced('remove', ids.length, () => allConfirmed(ids.map((id) => this.writer.remove(id))));
  }

  async refresh(key: CacheKey, options?: LifetimeOptions): Promise<boolean> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, LIFETIME_OPTIONS);
    return this.traced('refresh', 1, () => this.writer.refresh(id, checked));
  }

  clear(): Promise<boolean> {
    return this.traced('clear', 0, () => this.writer.clear());
  }

  stats(): CacheStats {
    const { localHits, redisHits, misses, loads, loadFailures, staleAnswers } = this.tiers.monitor;
    const { evictions, size: entries, bytes } = this.tiers.local.store;
    return { localHits, redisHits, misses, loads, loadFailures, staleAnswers, evictions, entries, bytes };
  }

  /** Reads as little of the entry as shows that it is there. */
  protected abstract findExpiration(id: string): Promise<number | undefined>;

  protected traced<T>(operation: string, keys: number, run: () => Promise<T>): Promise<T> {
    return this.tiers.redis ? this.tiers.monitor.trace('redis', operation, keys, run) : run();
  }
}

/** For values and hashes, Redis being away is a miss. */
export function orMiss<Result>(found: Result | Unconfirmed): Result | undefined {
  return found instanceof Unconfirmed ? undefined : found;
}

export async function allConfirmed(writes: Promise<boolean>[]): Promise<boolean> {
  return (await Promise.all(writes)).every(Boolean);
}

export function checkFunction(value: unknown, what: string): void {
  if (typeof value === 'function') return;
  const given = types.isPromise(value) ? 'a promise. Write () => load(), and not load()' : typeof value;
  throw new CacheArgumentError(`${what} must be a function, not ${given}.`);
}
