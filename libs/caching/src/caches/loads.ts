import { Unconfirmed } from '../redis/failures.js';
import type { Claim } from './claims.js';
import { Copy } from './copy.js';
import { Filler, type Outcome, Unstorable } from './filler.js';
import { Flight, OVERDUE } from './flight.js';
import { waitForLoad } from './lock-wait.js';
import type { Reader } from './reader.js';
import type { LeaseReason, Lock, Reading } from './redis-reads.js';
import { Rehydrator } from './rehydrator.js';
import type { Source } from './sources.js';
import type { Tiers } from './tiers.js';

/**
 * The read path with a loader, for one key: look in L1, join a flight, or lead one. A leader reads Redis, and on a miss
 * either gets the lease and loads, or waits for the process that has it. A batch runs this once for each key.
 */
export class Loads<Content> {
  readonly rehydrator: Rehydrator<Content>;
  private readonly filler: Filler<Content>;

  constructor(
    private readonly tiers: Tiers<Content>,
    private readonly reader: Reader<Content>,
  ) {
    this.filler = new Filler(tiers, reader);
    this.rehydrator = new Rehydrator(tiers, reader, this.filler);
  }

  getOrAdd(id: string, source: Source): Promise<Outcome<Content>> {
    const { enabled, policy, monitor } = this.tiers;
    if (!enabled) {
      monitor.miss(id);
      return this.loadAlone(id, source);
    }
    const outcome = this.obtain(id, source, undefined);
    return policy.staleIfError > 0 ? this.orStale(id, outcome) : outcome;
  }

  /** `deadline` is when this caller stops waiting for locks. It is set by the first wait. */
  private obtain(id: string, source: Source, deadline: number | undefined): Promise<Outcome<Content>> {
    const { local, format, time, policy } = this.tiers;
    const now = time.now();
    source.expect(id);
    const copy = local.get(id, now);
    if (copy && format.isWhole(copy.content)) return this.useLocal(copy, source, deadline);
    const shared = local.claims.joinable(id, 'flight', now);
    const flight = shared?.flight as Flight<Outcome<Content>> | undefined;
    if (shared && flight && now < flight.deadline) return this.join(shared, flight, source, now);
    const claim = this.tiers.claim(id, now);
    const outcome = this.lead(claim, source, deadline ?? now + policy.lock.wait);
    claim.flight = new Flight(outcome, now + policy.lock.wait);
    return outcome;
  }

  private async useLocal(copy: Copy<Content>, source: Source, deadline: number | undefined): Promise<Outcome<Content>> {
    const opened = this.reader.open(copy);
    if (opened !== true && !(await opened)) {
      this.tiers.local.discard(copy);
      return this.obtain(copy.key, source, deadline);
    }
    source.pass(copy.key);
    this.tiers.monitor.localHit(copy.key);
    return copy;
  }

  private async join(
    claim: Claim,
    flight: Flight<Outcome<Content>>,
    source: Source,
    now: number,
  ): Promise<Outcome<Content>> {
    const { key: id } = claim;
    const { monitor, time } = this.tiers;
    source.pass(id);
    let outcome: Outcome<Content> | typeof OVERDUE;
    try {
      outcome = await flight.join(time, now);
    } finally {
      // A claim learns its tags when it starts to load.
      if (claim.tags === undefined) monitor.redisHit(id);
      else monitor.miss(id);
    }
    if (outcome !== OVERDUE) return outcome instanceof Unstorable ? this.loadAlone(id, source) : outcome;
    // The loader may hang, so another load starts. It may also be merely slow, and then its value is as good.
    const next = this.obtain(id, source, flight.deadline);
    return Promise.race([next, flight.outcome.then((late) => (late instanceof Unstorable ? next : late))]);
  }

  /** Reads Redis, and asks for the lease in the same call. Each way on from here closes the claim. */
  private lead(
    claim: Claim,
    source: Source,
    deadline: number,
    reason: LeaseReason = 'miss',
  ): Promise<Outcome<Content>> {
    const { redis, redisReads, format, policy, monitor } = this.tiers;
    if (!redis || !redisReads) return this.load(claim, source, undefined);
    const mode = policy.lock.distributed && claim.began < deadline ? 'wait' : 'share';
    let asked = redisReads.lease(redis.feedOf(claim.key).partition, claim.key, reason, mode, source.options.tags);
    if (source.single) asked = monitor.traceRedis('read', asked);
    return asked.then((reading) => {
      if (reading instanceof Unconfirmed) return this.load(claim, source, undefined);
      const copy = this.reader.adopt(claim, reading);
      const usable = copy !== undefined && format.isWhole(copy.content) && this.reader.open(copy);
      if (usable === true) return this.useRedis(copy, claim, source, reading);
      if (usable === false) return this.onMiss(claim, source, deadline, reason, reading);
      return usable.then((passed) =>
        passed ? this.useRedis(copy, claim, source, reading) : this.onMiss(claim, source, deadline, reason, reading),
      );
    });
  }

  private useRedis(
    copy: Outcome<Content>,
    claim: Claim,
    source: Source,
    { lease }: Reading<Content>,
  ): Outcome<Content> {
    if (lease !== undefined) this.filler.release({ claim, lease });
    this.tiers.local.claims.close(claim);
    source.pass(claim.key);
    this.tiers.monitor.redisHit(claim.key);
    return copy;
  }

  private onMiss(
    claim: Claim,
    source: Source,
    deadline: number,
    reason: LeaseReason,
    reading: Reading<Content>,
  ): Promise<Outcome<Content>> {
    if (reading.lock) return this.waitBehind(reading.lock, claim, source, deadline);
    // Redis has an entry that is of no use here, and is asked again for the right to replace it.
    if (reading.lease === undefined && reason === 'miss') return this.lead(claim, source, deadline, 'replace');
    return this.load(claim, source, reading);
  }

  private load(claim: Claim, source: Source, reading: Reading<Content> | undefined): Promise<Outcome<Content>> {
    this.tiers.monitor.miss(claim.key);
    const permit = { claim, tags: source.options.tags, lease: reading?.lease, replaces: reading?.occupied ?? false };
    return this.filler.load(permit, source);
  }

  private async waitBehind(lock: Lock, claim: Claim, source: Source, deadline: number): Promise<Outcome<Content>> {
    const { time, monitor, local } = this.tiers;
    source.pass(claim.key);
    const ended = await waitForLoad(claim, lock, time, deadline - time.now());
    local.claims.close(claim);
    // A batch whose loader has run takes the other's word that there is nothing, and does not call it a second time.
    if (ended?.foundNothing && source.called) {
      monitor.miss(claim.key);
      return undefined;
    }
    // Once the load has ended without a value, all who waited go on together, and do not queue behind one of them.
    return this.obtain(claim.key, source, ended ? -Infinity : deadline);
  }

  private async loadAlone(id: string, source: Source): Promise<Outcome<Content>> {
    return new Unstorable(await source.load(id));
  }

  /** The expired value is looked up only when it is needed, so a removal up to that moment counts. */
  private orStale(id: string, loading: Promise<Outcome<Content>>): Promise<Outcome<Content>> {
    const { time, policy, monitor } = this.tiers;
    return new Promise((resolve, reject) => {
      let answered = false;
      const answer = (outcome: Outcome<Content>): void => {
        answered = true;
        resolve(outcome);
      };
      const tryStale = async (): Promise<void> => {
        const stale = answered ? undefined : await this.reader.findStale(id);
        if (!(stale instanceof Copy) || answered) return;
        monitor.stale(id);
        answer(stale);
      };
      const timer = policy.softTimeout && time.schedule(policy.softTimeout, () => void tryStale());
      void loading
        .then(answer, (error: Error) => tryStale().finally(() => reject(error)))
        .finally(() => timer && timer.cancel());
    });
  }
}
