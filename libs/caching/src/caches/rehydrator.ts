import type { ResolvedRehydrate } from '../options/settings.js';
import { Unconfirmed } from '../redis/failures.js';
import { MOST_TAGS } from '../values/keys.js';
import type { Claim } from './claims.js';
import { Copy, type Rehydration } from './copy.js';
import { type Filler, type Outcome, type Permit, Unstorable } from './filler.js';
import { Flight } from './flight.js';
import type { Reader } from './reader.js';
import type { Source } from './sources.js';
import type { Tiers } from './tiers.js';

const SHORTEST_TIMEOUT = 1000;

type DueCopy<Content> = Copy<Content> & { readonly rehydration: Rehydration };

/** Loads entries anew in the background before they expire. The lease decides which process does. */
export class Rehydrator<Content> {
  private readonly running: Set<string> = new Set<string>();

  constructor(
    private readonly tiers: Tiers<Content>,
    private readonly reader: Reader<Content>,
    private readonly filler: Filler<Content>,
  ) {}

  /** Starts on those of a call's outcomes that are due, with one call of its loader. */
  consider(outcomes: readonly Outcome<Content>[], source: Source, callBegan: number): void {
    const settings = this.tiers.policy.rehydrate as ResolvedRehydrate;
    const now = this.tiers.time.now();
    const due = outcomes.filter((outcome) => this.isDue(outcome, callBegan, now));
    if (due.length === 0) return;
    const shortest = due.reduce((least, { rehydration }) => Math.min(least, rehydration.duration), Infinity);
    const background = source.inBackground(Math.max(shortest * settings.timeoutFraction, SHORTEST_TIMEOUT));
    for (const copy of due) background.expect(copy.key);
    for (const copy of due) void this.rehydrate(copy, background, settings);
  }

  /** An expired copy is a stale answer, whose load has just failed or is still running. */
  private isDue(outcome: Outcome<Content>, callBegan: number, now: number): outcome is DueCopy<Content> {
    if (!(outcome instanceof Copy) || !outcome.rehydration || this.running.has(outcome.key)) return false;
    return callBegan >= outcome.rehydration.dueAt && now < outcome.expiresAt;
  }

  private async rehydrate(copy: DueCopy<Content>, source: Source, settings: ResolvedRehydrate): Promise<void> {
    const { key: id, rehydration } = copy;
    const { local, time, policy, redis } = this.tiers;
    const claim = this.tiers.claim(id, time.now());
    let pause = settings.baseCooldown;
    this.running.add(id);
    rehydration.dueAt = copy.expiresAt;
    try {
      const permit = await this.permit(claim, copy, source);
      if (typeof permit === 'number') return void (pause = permit || pause);
      pause = Math.min(settings.baseCooldown * 2 ** rehydration.failures++, settings.maxCooldown);
      const cooldown = [rehydration.failures, pause + settings.maxCooldown];
      const outcome = this.filler.load({ ...permit, cooldown }, source);
      // With Redis, a caller that misses meanwhile waits behind the lease. Here it joins, and loads for itself on failure.
      if (!redis)
        claim.flight = new Flight(
          outcome.catch(() => new Unstorable(undefined)),
          claim.began + policy.lock.wait,
        );
      await outcome;
    } catch {
      // Reported as a failed load. The entry stays until it expires.
    } finally {
      rehydration.dueAt = Math.min(time.now() + pause, copy.expiresAt);
      this.running.delete(id);
      local.claims.close(claim);
      source.pass(id);
    }
  }

  /** A permit, or how long to leave the key alone, where 0 is the usual pause. */
  private async permit(claim: Claim, copy: DueCopy<Content>, source: Source): Promise<Permit | number> {
    const { redis, redisReads } = this.tiers;
    const previous = copy.rehydration;
    // The new entry keeps the old one's tags, or a later `invalidateTag` would miss it.
    const union = [...new Set([...copy.tags, ...source.options.tags])].sort();
    const tags = union.length > MOST_TAGS ? source.options.tags : union;
    if (!redis || !redisReads) return { claim, tags, lease: undefined, replaces: true, previous };
    const reading = await redisReads.lease(redis.feedOf(claim.key).partition, claim.key, 'rehydrate', 'skip', tags);
    if (reading instanceof Unconfirmed) return 0;
    const { lease, lock, entry } = reading;
    if (lock) return lock.timeLeft;
    previous.failures = Math.max(previous.failures, reading.failures);
    if (!entry || entry.life?.revision === previous.revision) return { claim, tags, lease, replaces: true, previous };
    // Another process has just done it.
    this.filler.release({ claim, lease });
    this.reader.adopt(claim, reading);
    return 0;
  }
}
