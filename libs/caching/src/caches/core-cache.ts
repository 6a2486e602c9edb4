import { types } from 'node:util';
import type { ReadPath } from '../coherence/read-path.js';
import type { WritePath } from '../coherence/write-path.js';
import { CacheArgumentError } from '../errors.js';
import { LIFETIME_OPTIONS, listOf, parseCallOptions } from '../options/call-options.js';
import type { Monitor } from '../reporting/monitor.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { lifetimeUntil } from '../time/lifetime.js';
import type { SteadyClock } from '../time/steady-clock.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { BaseCache, CacheKind, CacheStats, LifetimeOptions } from './cache.interface.js';

export interface CachePaths {
  readonly reads: ReadPath;
  readonly writes: WritePath;
  readonly monitor: Monitor;
  readonly time: SteadyClock;
}

/** The methods that all three kinds have, on the one read path and the one write path. */
export abstract class CoreCache implements BaseCache {
  readonly name: string;
  abstract readonly kind: CacheKind;

  protected readonly reads: ReadPath;
  protected readonly writes: WritePath;
  protected readonly monitor: Monitor;
  protected readonly time: SteadyClock;

  constructor({ reads, writes, monitor, time }: CachePaths) {
    this.name = monitor.cache;
    this.reads = reads;
    this.writes = writes;
    this.monitor = monitor;
    this.time = time;
  }

  async has(key: CacheKey): Promise<boolean> {
    return (await this.expiresAt(key)) !== undefined;
  }

  async expiresAt(key: CacheKey): Promise<number | undefined> {
    const end = await this.findExpiration(encodeKey(key));
    return end === undefined ? undefined : this.time.dateOf(end);
  }

  async timeToLive(key: CacheKey): Promise<number | undefined> {
    const end = await this.findExpiration(encodeKey(key));
    return end === undefined ? undefined : Math.max(0, lifetimeUntil(this.time.now(), end));
  }

  async remove(key: CacheKey): Promise<boolean> {
    const id = encodeKey(key);
    return this.monitor.traceCall('remove', 1, () => this.writes.remove(id));
  }

  async removeMany(keys: Iterable<CacheKey>): Promise<boolean> {
    const ids = listOf(keys, 'keys').map(encodeKey);
    return this.monitor.traceCall('remove', ids.length, () => allConfirmed(ids.map((id) => this.writes.remove(id))));
  }

  async refresh(key: CacheKey, options?: LifetimeOptions): Promise<boolean> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, LIFETIME_OPTIONS);
    return (await this.monitor.traceCall('refresh', 1, () => this.writes.refresh(id, checked))) === 1;
  }

  clear(): Promise<boolean> {
    return this.monitor.traceCall('clear', 0, () => this.writes.clear());
  }

  stats(): CacheStats {
    return this.monitor.stats();
  }

  /** Reads as little of the entry as shows that it is there. */
  protected abstract findExpiration(id: string): Promise<number | undefined>;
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
