import { CacheValueError } from '../errors.js';
import { Unconfirmed } from '../redis/failures.js';
import type { Argument } from '../redis/link.js';
import { Operations } from '../redis/scripts/operations.js';
import type { Claim } from './claims.js';
import type { Copy, Entry, Life } from './copy.js';
import type { Reader } from './reader.js';
import type { RedisTier } from './redis-tier.js';
import type { Source } from './sources.js';
import type { Tiers } from './tiers.js';

/** A loader's value that cannot be cached. It belongs to the caller whose loader made it, and to no other. */
export class Unstorable {
  constructor(readonly value: unknown) {}
}

/** What a load comes to. `null` and `undefined` are a loader's own. */
export type Outcome<Content> = Copy<Content> | Unstorable | null | undefined;

/** The right to store what a load yields. */
export interface Permit {
  readonly claim: Claim;
  readonly tags: readonly string[];
  /** `undefined` when Redis has not granted one. The value then stays out of Redis. */
  readonly lease: string | undefined;
  /** Whether other processes may hold a copy of what it replaces. */
  readonly replaces: boolean;
  /** Set for a rehydration. */
  readonly previous?: Life;
  /** What to tell Redis when a rehydration yields nothing. */
  readonly cooldown?: readonly Argument[];
}

/** Runs a load and stores its value, unless the key has been invalidated since the load was permitted. */
export class Filler<Content> {
  constructor(
    private readonly tiers: Tiers<Content>,
    private readonly reader: Reader<Content>,
  ) {}

  async load(permit: Permit, source: Source): Promise<Outcome<Content>> {
    const { claim, tags } = permit;
    const { local, redis, lifetimes, time } = this.tiers;
    claim.tags = tags;
    if (redis && permit.lease === undefined) claim.term = redis.feedOf(claim.key).provisional;
    let leaseIsOpen = true;
    let foundNothing = false;
    try {
      const value = await source.load(claim.key);
      const now = time.now();
      const lifetime = lifetimes.ofLoad(source.options, value, now, permit.previous);
      foundNothing = value === undefined;
      if (!lifetime) return value === null || value === undefined ? value : new Unstorable(value);
      const content = this.encode(value);
      if (content === undefined) return new Unstorable(value);
      const entry: Entry<Content> = { content, ttl: lifetime.ttl, tags, life: lifetime.life };
      const copy = local.copyOf(claim, entry, now);
      const opened = this.reader.open(copy);
      if (opened !== true && !(await opened)) return new Unstorable(value);
      if (redis && permit.lease !== undefined) {
        // A lease may be intact although this process has since tried to remove the key, or has lost its stream.
        if (claim.term.ended || redis.backlog.covers(redis.feedOf(claim.key).partition, claim.key, tags)) return copy;
        const reply = await this.fill(redis, permit, entry, source.single);
        leaseIsOpen = reply instanceof Unconfirmed;
        if (reply === 0) return copy;
        if (leaseIsOpen) copy.term = redis.feedOf(claim.key).provisional;
      }
      local.offer(claim, copy);
      return copy;
    } finally {
      local.claims.close(claim);
      if (leaseIsOpen) this.release(permit, foundNothing);
    }
  }

  /** Gives a lease back, so that those who wait go on at once. If this is lost, the lock expires. */
  release(
    { claim: { key: id }, lease, cooldown = [] }: Omit<Permit, 'tags' | 'replaces'>,
    foundNothing: boolean = false,
  ): void {
    const { redis } = this.tiers;
    if (!redis || lease === undefined) return;
    void redis.change(redis.feedOf(id).partition, Operations.release, [id, lease, Number(foundNothing), ...cooldown]);
  }

  private fill(redis: RedisTier<Content>, permit: Permit, entry: Entry<Content>, traced: boolean): Promise<unknown> {
    const { key: id } = permit.claim;
    const { partition } = redis.feedOf(id);
    const args = redis.withEntry(partition, [id, permit.lease as string], entry);
    const reply = redis.change(
      partition,
      permit.replaces ? redis.operations.refill : redis.operations.fill,
      args,
      entry.tags.length,
    );
    return traced ? this.tiers.monitor.traceRedis('fill', reply) : reply;
  }

  private encode(value: unknown): Content | undefined {
    try {
      return this.tiers.format.encode(value);
    } catch (error) {
      if (!(error instanceof CacheValueError)) throw error;
      this.tiers.monitor.complain('error', `A loader's value was not cached. ${error.message}`);
      return undefined;
    }
  }
}
