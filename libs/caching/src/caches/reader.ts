import { AsyncResource } from 'node:async_hooks';
import type { LocalStore } from '../local/local-store.js';
import { Unconfirmed } from '../redis/failures.js';
import type { TimeProvider } from '../time/time-provider.js';
import { Copier } from '../values/codec.js';
import { lookupKey } from '../values/keys.js';
import { satisfies } from '../values/schema.js';
import type { Claim } from './claims.js';
import { type Copy, UNOPENED, unshare } from './copy.js';
import type { Monitor } from './monitor.js';
import type { Reading, RedisReads } from './redis-reads.js';
import type { RedisTier } from './redis-tier.js';
import type { Tiers } from './tiers.js';

/** A copy, a miss, or Redis was needed and did not answer. */
type Found<Content> = Copy<Content> | undefined | Unconfirmed;

/** The read path as far as it needs no loader: L1, and then Redis. */
export class Reader<Content> {
  private readonly store: LocalStore<Copy<Content>>;
  private readonly time: TimeProvider;
  private readonly monitor: Monitor;
  /** A promise holds on to the async context that made it, and L1 must not keep a request's context alive. */
  private readonly neutralContext: AsyncResource = new AsyncResource('CacheAnswer');

  constructor(private readonly tiers: Tiers<Content>) {
    this.store = tiers.local.store;
    this.time = tiers.time;
    this.monitor = tiers.monitor;
  }

  /** The usual L1 hit, in as few steps as can be. Every other case is left to `find` and `Loads`. */
  hit(key: unknown): Copy<Content> | undefined {
    const copy = this.store.get(lookupKey(key));
    if (copy === undefined || copy.value === UNOPENED) return undefined;
    const now = this.time.now();
    if (now >= copy.keepUntil || now >= copy.term.currentUntil) return undefined;
    const { extras } = copy;
    return extras === undefined || now < (extras.rehydration?.dueAt ?? extras.expiresAt) ? copy : undefined;
  }

  answer(copy: Copy<Content>): Promise<unknown> {
    this.monitor.localHit(copy.key);
    return copy.answer ?? this.firstAnswer(copy);
  }

  /**
   * What `pick` takes from the entry: from an opened copy of all of it, or given `wanted`, from an unopened one that has
   * those fields or members. It runs at once on an L1 hit, since the `memory` provider changes content in place.
   */
  async find<Result>(
    id: string,
    wanted: readonly string[] | undefined,
    pick: (copy: Copy<Content>) => Result,
    traced: boolean = true,
  ): Promise<Result | undefined | Unconfirmed> {
    const { local, redis, enabled } = this.tiers;
    const now = this.time.now();
    const copy = local.get(id, now);
    const usable = copy !== undefined && (wanted !== undefined || this.open(copy));
    if (copy && (usable === true || (await usable))) {
      this.monitor.localHit(id);
      return pick(copy);
    }
    const reading = redis && enabled ? this.share(id, now, wanted) : undefined;
    const found = reading && (await (traced ? this.monitor.traceRedis('read', reading) : reading));
    if (found === undefined || found instanceof Unconfirmed) {
      this.monitor.miss(id);
      return found;
    }
    this.monitor.redisHit(id);
    return pick(found);
  }

  /** The entry even if it has expired, as long as it is within `staleIfError`. A removed one is not found. */
  async findStale(id: string): Promise<Copy<Content> | undefined> {
    const { local, redis, redisReads, policy, format } = this.tiers;
    const began = this.time.now();
    let copy = local.get(id, began, true);
    if (!copy && redis && redisReads) {
      const { partition, term } = redis.feedOf(id);
      const reading = await redisReads.read(partition, id);
      const entry = reading instanceof Unconfirmed ? undefined : reading.entry;
      if (entry && entry.ttl > -policy.staleIfError) copy = local.copyOf({ key: id, began, term }, entry, began);
    }
    return copy && format.isWhole(copy.content) && (await this.open(copy)) ? copy : undefined;
  }

  /** Makes a copy of a live entry that Redis has returned, and offers it to L1. */
  adopt(claim: Claim, { entry, isPart }: Reading<Content>): Copy<Content> | undefined {
    if (!entry || entry.ttl <= 0) return undefined;
    const copy = this.tiers.local.copyOf(claim, entry, claim.began);
    if (!isPart) this.tiers.local.offer(claim, copy);
    return copy;
  }

  /** Decodes the copy and checks it against the schema, once. A copy that fails is a miss. */
  open(copy: Copy<Content>): boolean | Promise<boolean> {
    if (copy.value !== UNOPENED) return true;
    const { format, schema, policy } = this.tiers;
    let value: unknown;
    try {
      value = format.decode(copy.content);
    } catch {
      return this.conclude(copy, UNOPENED);
    }
    if (!schema || (value === null && policy.nullTtl !== undefined)) return this.conclude(copy, value);
    const valid = satisfies(schema, format.partsOf(unshare(value)));
    if (typeof valid === 'boolean') return this.conclude(copy, valid ? value : UNOPENED);
    return valid.then((passed) => this.conclude(copy, passed ? value : UNOPENED));
  }

  /** Without Redis the copy is the entry, and a read must not remove its other fields or members. */
  reject(copy: Copy<Content>): void {
    if (this.tiers.redis) this.tiers.local.discard(copy);
    this.monitor.corrupt(copy.key);
  }

  private conclude(copy: Copy<Content>, value: unknown): boolean {
    if (value === UNOPENED) {
      this.reject(copy);
      return false;
    }
    copy.value = value;
    copy.content = this.tiers.format.remainderOf(copy.content);
    return true;
  }

  private firstAnswer(copy: Copy<Content>): Promise<unknown> {
    const { value } = copy;
    if (value instanceof Copier) return new Promise((resolve) => resolve(value.take()));
    return (copy.answer = this.neutralContext.runInAsyncScope(() => Promise.resolve(value)));
  }

  /** Reads of a whole entry that overlap share one call. */
  private share(id: string, now: number, wanted: readonly string[] | undefined): Promise<Found<Content>> {
    const shared = wanted ? undefined : this.tiers.local.claims.joinable(id, 'read', now);
    if (shared) return shared.read as Promise<Found<Content>>;
    const claim = this.tiers.claim(id, now);
    const read = this.readRedis(claim, wanted);
    if (!wanted) claim.read = read;
    return read;
  }

  private async readRedis(claim: Claim, wanted: readonly string[] | undefined): Promise<Found<Content>> {
    const { partition } = (this.tiers.redis as RedisTier<Content>).feedOf(claim.key);
    const reading = await (this.tiers.redisReads as RedisReads<Content>).read(partition, claim.key, wanted);
    const copy = reading instanceof Unconfirmed ? undefined : this.adopt(claim, reading);
    this.tiers.local.claims.close(claim);
    if (reading instanceof Unconfirmed) return reading;
    if (!copy || wanted) return copy;
    const opened = this.open(copy);
    return opened === true || (await opened) ? copy : undefined;
  }
}
