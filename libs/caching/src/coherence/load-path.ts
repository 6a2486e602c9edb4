import { Copy, UNOPENED } from '../local/copy.js';
import { type Entry, NO_SOURCES, type Renewal } from '../local/entry.js';
import type { LocalTier } from '../local/local-tier.js';
import { withResultTags } from '../options/call-options.js';
import type { ResolvedPolicy } from '../options/settings.js';
import type { Monitor } from '../reporting/monitor.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import {
  BEHIND,
  type Cooldown,
  type Filled,
  type EntryStore,
  type Grant,
  isEntry,
  isLock,
  type Lock,
  OCCUPIED,
} from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { Admission } from './admission.js';
import { checkAround, transactionOf } from './call-context.js';
import { AGAIN, Failure, type Flight, type Flights, OVERDUE } from './flight.js';
import type { Lifetimes } from './lifetimes.js';
import type { Loading } from './loading.js';
import { waitForLoad } from './lock-wait.js';
import { type Outcome, Unstorable } from './outcome.js';
import type { Pins } from './pins.js';
import type { ReadPath } from './read-path.js';
import { orStale } from './stale-answers.js';
import { IN_TRANSACTION } from './transaction.js';

/** After this many keys in a row that had no entry, a flight does not look first, but asks for the lease. */
const RUN_OF_MISSES = 8;
/** A fill is tried again once this process has caught up with the stream. */
const MOST_FILLS = 3;
/** After this many looks that found a different entry of no use, the lease replaces whatever is there. */
const MOST_LOOKS = 3;

const ON_MEMORY =
  "A loader's result was not stored in Redis, since it read a memory cache, which each process has its own of. Put that cache in Redis too, or read it inside untracked.";

/** What a rehydration replaces, and the pause if it yields nothing. */
export interface Replacement {
  readonly previous: Renewal;
  readonly cooldown: Cooldown;
}

/**
 * A miss, from top to bottom. A batch goes through here once for each key.
 *
 * 1. `obtain` finds a copy in L1, or joins the flight that is under way in this process, or starts one.
 * 2. `lead` **looks** in the store, and on a miss takes the **lease**, or waits for the process that has it.
 * 3. `load` runs the **loader**.
 * 4. `fill` stores the value and keeps it in L1, as far as the flight's evidence allows.
 */
export class LoadPath {
  private missesInARow: number = 0;

  constructor(
    private readonly store: EntryStore,
    private readonly local: LocalTier,
    readonly flights: Flights<Outcome>,
    private readonly reads: ReadPath,
    private readonly admission: Admission,
    private readonly pins: Pins,
    private readonly lifetimes: Lifetimes,
    private readonly policy: ResolvedPolicy,
    private readonly monitor: Monitor,
    private readonly time: TimeProvider,
  ) {}

  getOrAdd(id: string, loading: Loading): Promise<Outcome> {
    const { policy } = this;
    // A check stores nothing, except where running the loader again and again could do harm.
    const isForCheck = checkAround(loading.caller) !== undefined && !policy.refusesAudit;
    if (!policy.enabled || transactionOf(loading.caller)?.mayStoreLoads === false || isForCheck)
      return this.getOrLoadAlone(id, loading);
    const outcome = this.obtain(id, loading, undefined);
    if (policy.staleIfError === 0) return outcome;
    const findStale = async (): Promise<Copy | undefined> => {
      const stale = await this.reads.findStale(id, loading.caller);
      if (stale) loading.keys.answer();
      return stale;
    };
    return orStale(outcome, findStale, policy.softTimeout, this.monitor, this.time);
  }

  /** `deadline` is when this caller stops waiting for locks. It is set by the first wait. */
  private obtain(id: string, loading: Loading, deadline: number | undefined): Promise<Outcome> {
    const { flights } = this;
    const { caller } = loading;
    const { wait } = this.policy.lock;
    const now = this.time.now();
    loading.expect(id);
    const held = this.reads.lookUp(id, now, caller);
    const copy = held && this.admission.isWhole(held) ? held : undefined;
    if (copy && (copy.value === UNOPENED || !this.admission.needsLoader(copy)))
      return this.useLocal(copy, loading, deadline);
    // A transaction holds a connection. Were it to wait for a load that needs one, the pool could run dry.
    if (transactionOf(caller))
      return this.lead(flights.open(id, loading.options.tags, now).awaitedBy(caller), loading, -Infinity, copy);
    const running = flights.get(id);
    // Waiting for a load that waits for this caller would never end.
    if (caller?.run && running?.waitsFor(caller.run)) return this.loadAlone(id, loading, true);
    const patience = running ? running.evidence.began + wait - now : 0;
    if (running && patience > 0 && flights.mayJoin(running, now))
      return this.join(running.awaitedBy(caller), loading, patience, now, deadline);
    const flight = flights.list(flights.open(id, loading.options.tags, now), running);
    return this.lead(flight.awaitedBy(caller), loading, deadline ?? now + wait, copy);
  }

  private async useLocal(copy: Copy, loading: Loading, deadline: number | undefined): Promise<Outcome> {
    const opening = this.admission.open(copy);
    if (!(opening instanceof Promise ? await opening : opening)) {
      this.local.discard(copy);
      return this.obtain(copy.key, loading, deadline);
    }
    if (this.admission.needsLoader(copy)) return this.obtain(copy.key, loading, deadline);
    loading.pass(copy.key);
    this.monitor.localHit(copy.key);
    return copy;
  }

  private async join(
    flight: Flight<Outcome>,
    loading: Loading,
    patience: number,
    now: number,
    deadline: number | undefined,
  ): Promise<Outcome> {
    const { key: id, evidence } = flight;
    const cutoff = this.flights.cutoffAt(now);
    const isShared = (result: unknown): boolean => !(result instanceof Unstorable || evidence.isPrivate);
    // A loader has the age of what it waits for only once that has come.
    const isTooOld = (): boolean => evidence.sourcesAsOf <= cutoff;
    const isGood = (result: unknown): result is Outcome | Failure =>
      result !== AGAIN && isShared(result) && evidence.serves(loading.askedAt) && !isTooOld();
    loading.pass(id);
    let result = await flight.landedWithin(patience, this.time);
    if (result === OVERDUE) {
      // The loader may hang, so another load starts. It may also be merely slow, and then its value is as good.
      const next = this.obtain(id, loading, -Infinity);
      result = await Promise.race([next.then((): typeof AGAIN => AGAIN), flight.landed]);
      flight.leave(loading.caller, isGood(result));
      return isGood(result) ? unwrap(result) : next;
    }
    flight.leave(loading.caller, isGood(result));
    if (result === AGAIN || (isShared(result) && !evidence.serves(loading.askedAt)))
      return this.obtain(id, loading, undefined);
    // Only once, since the next result may be too old as well, and callers would queue behind one another.
    if (isTooOld() && deadline !== -Infinity) return this.obtain(id, loading, -Infinity);
    if (flight.run) this.monitor.miss(id);
    else this.monitor.redisHit(id);
    return isGood(result) ? unwrap(result) : this.loadAlone(id, loading);
  }

  private async lead(flight: Flight<Outcome>, loading: Loading, deadline: number, written?: Copy): Promise<Outcome> {
    const { store, monitor } = this;
    const { key: id, evidence } = flight;
    const { tags } = loading.options;
    const waits = this.policy.lock.distributed && evidence.began < deadline;
    const mode = waits ? 'wait' : transactionOf(loading.caller) ? 'unlocked' : 'share';
    const endSpan = loading.single ? monitor.startSpan('read') : undefined;
    let grant: Grant | undefined = OCCUPIED;
    let replaces: string | undefined;
    if (!store.isShared || this.missesInARow >= RUN_OF_MISSES) grant = await store.lease(id, { mode, tags, replaces });
    for (let looks = 1; grant === OCCUPIED; looks++) {
      const found = await store.read(id, undefined, tags);
      if (found) this.missesInARow = -1;
      const accepting = this.admission.acceptWhole(evidence, found);
      const copy = accepting instanceof Promise ? await accepting : accepting;
      if (copy && this.admission.needsLoader(copy)) written = copy;
      else if (copy) {
        endSpan?.(undefined);
        loading.pass(id);
        monitor.redisHit(id);
        flight.land(loading.caller, copy);
        return copy;
      }
      // An entry that was invalidated during this call would have answered it, had the call been quicker.
      const isTooLate = isEntry(found) && evidence.isInvalidated;
      evidence.sources = undefined;
      evidence.setTags(tags);
      replaces = looks < MOST_LOOKS && !(found instanceof Unconfirmed) ? (found?.header ?? '') : '*';
      if (found instanceof Unconfirmed) grant = found;
      else grant = evidence.mayBeLeased && !isTooLate ? await store.lease(id, { mode, tags, replaces }) : undefined;
    }
    endSpan?.(grant);
    if (this.missesInARow < RUN_OF_MISSES) this.missesInARow++;
    if (isLock(grant)) return await this.waitBehind(grant, flight, loading, deadline);
    if (grant instanceof Unconfirmed) loading.failure = grant;
    else flight.lease = grant;
    flight.written = written;
    monitor.miss(id);
    return await this.load(flight, loading, undefined);
  }

  private async waitBehind(lock: Lock, flight: Flight<Outcome>, loading: Loading, deadline: number): Promise<Outcome> {
    const { key: id, evidence } = flight;
    loading.pass(id);
    const ended = await waitForLoad(flight, lock, this.time, deadline - this.time.now());
    // Once the load has ended without a value, all who waited go on together, and do not queue behind one of them.
    // The same goes for a key that keeps changing. One interruption may be only the late news of an earlier change.
    const isInVain = ended ?? (!evidence.stands && ++loading.interruptions > 1);
    flight.land(loading.caller, AGAIN);
    // A batch whose loader has run takes the other's word that there is nothing, and does not call it a second time.
    // That word comes without evidence, so it will not do inside a loader, or where the lease did not know the tags.
    const isMiss = ended?.foundNothing && loading.called && !loading.caller?.run && !loading.options.resultTags;
    if (isMiss) this.monitor.miss(id);
    return isMiss ? undefined : this.obtain(id, loading, isInVain ? -Infinity : deadline);
  }

  /** Ends the flight and its lease. Without a lease, the value stays out of Redis. */
  async load(flight: Flight<Outcome>, loading: Loading, replacement: Replacement | undefined): Promise<Outcome> {
    const { evidence } = flight;
    let outcome: Outcome | Failure;
    if (!flight.lease) evidence.epoch = this.store.provisionalEpochOf(flight.key);
    try {
      const value = await this.runLoader(flight, loading);
      if (value instanceof Copy) return (outcome = value);
      const now = this.time.now();
      evidence.conclude(withResultTags(evidence.tags, loading.options, value));
      const timing = this.lifetimes.ofLoad(loading.options, value, evidence, now, replacement?.previous);
      if (!timing) return (outcome = value === null || value === undefined ? value : new Unstorable(value));
      const content = evidence.isPrivate ? undefined : this.admission.encode(value);
      const { marks: sources = NO_SOURCES, basis } = evidence.sources ?? {};
      const entry: Entry | undefined =
        content === undefined
          ? undefined
          : { content, lifetime: timing.lifetime, renewal: timing.renewal, tags: evidence.tags, sources, basis };
      const opening = entry && this.admission.open(this.local.copyOf(evidence, entry, now));
      const copy = opening instanceof Promise ? await opening : opening;
      if (entry && copy) await this.fill(flight, entry, copy, loading.single);
      else this.monitor.notCached(evidence.sources?.reasonForPrivacy);
      return (outcome = copy ?? new Unstorable(value));
    } catch (error) {
      evidence.conclude(withResultTags(evidence.tags, loading.options, undefined));
      // A caller that has joined a rehydration did not ask for its loader, and runs its own.
      outcome = replacement ? new Unstorable(undefined) : new Failure(error);
      throw error;
    } finally {
      // The word goes out without evidence, so only a result that has no sources can give it.
      const foundNothing = outcome === undefined && evidence.sources?.areNone !== false;
      if (flight.lease) this.store.release(flight.lease, foundNothing, replacement?.cooldown);
      flight.lease = undefined;
      flight.land(loading.caller, outcome);
    }
  }

  private async fill(flight: Flight<Outcome>, entry: Entry, copy: Copy, isTraced: boolean): Promise<void> {
    const { store } = this;
    const { key: id, evidence, lease } = flight;
    const isLocal = store.isShared && evidence.sources?.hasPrivateMarks === true;
    if (isLocal) this.monitor.complain('warn', ON_MEMORY);
    if (!lease || isLocal) {
      // What Redis has not stored lasts only as long as its outage. In memory, to keep the copy is to store it.
      if (store.isShared && !lease) copy.epoch = evidence.epoch;
      if (this.admission.offer(evidence, copy)) this.flights.supersedeOthers(flight);
      return;
    }
    // A lease says nothing of sources, or of the time before it.
    const vouches = lease.vouchesFor(entry) && evidence.sources?.areNone !== false;
    const pinning = vouches ? undefined : this.pins.ahead(store, id, entry);
    const tokens = pinning instanceof Promise ? await pinning : pinning;
    let filled: Filled = vouches || tokens ? BEHIND : false;
    for (let tries = 0; filled === BEHIND; tries++) {
      // A lease outranks the log, which may have heard only now of a change from before the read.
      // After a gap it does not, since a Redis that restarts from a snapshot brings destroyed leases back.
      const mayStore = vouches ? !evidence.epoch.ended : evidence.stands;
      if (!flight.lease || tries === MOST_FILLS || !mayStore) return;
      flight.lease = undefined;
      const filling = store.fill(lease, entry, tokens);
      filled = await (isTraced ? this.monitor.traceStore('fill', filling) : filling);
      if (filled === BEHIND) flight.lease = lease;
    }
    if (filled instanceof Unconfirmed) copy.epoch = store.provisionalEpochOf(id);
    if (filled !== false) this.admission.offer(evidence, copy);
    if (filled === true) this.flights.supersedeOthers(flight);
  }

  /** For a cache that is switched off, or a caller inside a check or a transaction that may have written. */
  private async getOrLoadAlone(id: string, loading: Loading): Promise<Outcome> {
    loading.expect(id);
    const copy = await this.reads.find(id, undefined, (found) => found, loading.single);
    const whole = copy instanceof Copy && this.admission.isWhole(copy) ? copy : undefined;
    if (whole && !this.admission.needsLoader(whole)) {
      loading.pass(id);
      return whole;
    }
    if (this.policy.enabled && transactionOf(loading.caller)) this.monitor.notCached(IN_TRANSACTION);
    return this.loadAlone(id, loading, false, whole);
  }

  /** Nobody joins it, and its value is not stored. */
  private async loadAlone(id: string, loading: Loading, isReentry: boolean = false, written?: Copy): Promise<Outcome> {
    const { caller, options } = loading;
    const flight = this.flights.open(id, options.tags, this.time.now()).awaitedBy(caller);
    flight.isReentry = isReentry;
    flight.written = written;
    try {
      const value = await this.runLoader(flight, loading);
      if (value instanceof Copy) return value;
      if (value === null || value === undefined) checkAround(caller)?.emptySources.add(this.store.marks.ofKey(id));
      flight.evidence.conclude(withResultTags(options.tags, options, value));
      return new Unstorable(value);
    } catch (error) {
      flight.evidence.conclude(options.tags);
      throw error;
    } finally {
      flight.land(caller, undefined);
    }
  }

  /** Gives the loader's value, or the flight's written entry if that stays. */
  private runLoader(flight: Flight, loading: Loading): Promise<unknown> {
    const loaded = loading.load(flight);
    return flight.written ? this.admission.orWritten(loaded, flight.written, flight.evidence) : loaded;
  }
}

function unwrap(result: Outcome | Failure): Outcome {
  if (result instanceof Failure) throw result.error;
  return result;
}
