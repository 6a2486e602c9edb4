import { Copy, UNOPENED } from '../local/copy.js';
import type { LocalTier } from '../local/local-tier.js';
import type { ResolvedPolicy } from '../options/settings.js';
import type { Monitor } from '../reporting/monitor.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { type EntryStore, type Grant, isEntry, isLock, type Lock, OCCUPIED } from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { Admission } from './admission.js';
import { checkAround, transactionOf } from './call-context.js';
import { AGAIN, Failure, type Flight, type Flights, OVERDUE } from './flight.js';
import type { FlightLoader } from './flight-loader.js';
import type { Loading } from './loading.js';
import { waitForLoad } from './lock-wait.js';
import { type Outcome, Unstorable } from './outcome.js';
import type { ReadPath } from './read-path.js';
import { orStale } from './stale-answers.js';
import { IN_TRANSACTION } from './transaction.js';

/** After this many keys in a row that had no entry, a flight does not look first, but asks for the lease. */
const RUN_OF_MISSES = 8;
/** After this many looks that found a different entry of no use, the lease replaces whatever is there. */
const MOST_LOOKS = 3;

/**
 * A miss, from top to bottom. A batch goes through here once for each key.
 *
 * 1. `obtain` finds a copy in L1, or joins the flight that is under way in this process, or starts one.
 * 2. `lead` **looks** in the store, and on a miss takes the **lease**, or waits for the process that has it.
 * 3. `FlightLoader` runs the **loader**, and stores its value.
 */
export class LoadPath {
  private missesInARow: number = 0;

  constructor(
    private readonly store: EntryStore,
    private readonly local: LocalTier,
    private readonly flights: Flights<Outcome>,
    private readonly reads: ReadPath,
    private readonly admission: Admission,
    private readonly loader: FlightLoader,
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
    if (caller?.run && running?.waitsFor(caller.run)) return this.loader.loadAlone(id, loading, true);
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
    return isGood(result) ? unwrap(result) : this.loader.loadAlone(id, loading);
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
    return await this.loader.load(flight, loading, undefined);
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
    return this.loader.loadAlone(id, loading, false, whole);
  }
}

function unwrap(result: Outcome | Failure): Outcome {
  if (result instanceof Failure) throw result.error;
  return result;
}
