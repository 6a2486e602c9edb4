import { AsyncResource } from 'node:async_hooks';
import { Copy, UNOPENED } from '../local/copy.js';
import type { Items } from '../local/items.js';
import type { LocalStore } from '../local/local-store.js';
import type { LocalTier } from '../local/local-tier.js';
import { NO_TAGS } from '../options/call-options.js';
import type { ResolvedPolicy } from '../options/settings.js';
import type { Monitor } from '../reporting/monitor.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import type { EntryStore } from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import { Copier } from '../values/codec.js';
import { lookupKey } from '../values/keys.js';
import type { Admission } from './admission.js';
import { type CallContext, type Frame, sourcesOf, transactionOf } from './call-context.js';
import type { Changes } from './changes.js';
import { AGAIN, Failure, type Flight, Flights } from './flight.js';

/** A hash or set of up to this many items is fetched whole after a read of a part, so that L1 can keep it. */
const SMALL = 66;

/** A copy, a miss, or the store did not answer. */
type Fetched = Copy | undefined | Unconfirmed;

/** Reads without a loader: from L1, or else from the store. One that is made inside a loader becomes a source of its value. */
export class ReadPath {
  private readonly copies: LocalStore<Copy>;
  private readonly context: CallContext;
  private readonly flights: Flights<Fetched>;
  private readonly completing: Set<string> = new Set();
  /** A promise holds on to the async context that made it, and L1 must not keep a request's context alive. */
  private readonly neutralContext: AsyncResource = new AsyncResource('CacheAnswer');

  constructor(
    private readonly store: EntryStore,
    private readonly local: LocalTier,
    private readonly admission: Admission,
    private readonly changes: Changes,
    private readonly policy: ResolvedPolicy,
    private readonly monitor: Monitor,
    private readonly time: TimeProvider,
  ) {
    this.copies = local.copies;
    this.context = changes.context;
    this.flights = new Flights(store, changes.log, changes.joint, policy.localTtlDisconnected);
  }

  /** The usual L1 hit, in as few steps as can be. Every other case is left to `find` and the load path. */
  hit(key: unknown): Copy | undefined {
    return this.hitById(lookupKey(key));
  }

  /** `hit`, for a caller that has a loader. */
  hitForLoader(key: unknown): Copy | undefined {
    const copy = this.hitById(lookupKey(key));
    return copy === undefined || this.admission.needsLoader(copy) ? undefined : copy;
  }

  /** `hit`, which also opens a copy that `set` has left. One under an asynchronous schema is there for a later call. */
  peek(id: string): Copy | undefined {
    const copy = this.lookUp(id, this.time.now(), this.context.current);
    if (copy) void this.admission.open(copy);
    return this.hitById(id);
  }

  answer(copy: Copy): Promise<unknown> {
    this.monitor.localHit(copy.key);
    return copy.answer ?? this.firstAnswer(copy);
  }

  /** L1's copy, opened or not. A miss is a source too, from before the store is asked. */
  lookUp(id: string, now: number, caller: Frame | undefined): Copy | undefined {
    const copy = this.local.get(id, now);
    if (caller === undefined) return copy;
    if (!copy) sourcesOf(caller)?.add(this.store.marks.ofEntry(id, NO_TAGS));
    return copy && this.usedBy(caller, copy);
  }

  /**
   * What `pick` takes from the entry: from an opened copy of all of it, or given `wanted`, from an unopened one that has
   * those fields or members. It runs at once on an L1 hit, since the `memory` provider changes content in place.
   */
  async find<Result>(
    id: string,
    wanted: readonly string[] | undefined,
    pick: (copy: Copy) => Result,
    traced: boolean = true,
  ): Promise<Result | undefined | Unconfirmed> {
    const { monitor } = this;
    const now = this.time.now();
    const caller = this.context.current;
    const held = this.lookUp(id, now, caller);
    const opening = held && !wanted ? this.admission.open(held) : held;
    const copy = opening instanceof Promise ? await opening : opening;
    if (copy) {
      monitor.localHit(id);
      return pick(copy);
    }
    const fetching = this.store.isShared && this.policy.enabled ? this.fetch(id, wanted, now, caller) : undefined;
    let found = fetching && (await (traced ? monitor.traceStore('read', fetching) : fetching));
    if (found instanceof Copy && this.isHidden(found, caller)) found = undefined;
    if (found === undefined || found instanceof Unconfirmed) {
      monitor.miss(id);
      return found;
    }
    monitor.redisHit(id);
    return pick(found);
  }

  /** The entry, also if it has only the grace of `staleIfError` left. */
  async findStale(id: string, caller: Frame | undefined): Promise<Copy | undefined> {
    const flight = this.flights.open(id, NO_TAGS, this.time.now()).awaitedBy(caller);
    const copy = await this.admission.acceptWhole(flight.evidence, await this.store.read(id), this.policy.staleIfError);
    flight.land(caller, copy);
    return copy;
  }

  private hitById(id: string): Copy | undefined {
    const copy = this.copies.get(id);
    if (copy === undefined || copy.value === UNOPENED) return undefined;
    const now = this.time.now();
    if (now >= copy.keepUntil || now >= copy.epoch.currentUntil) return undefined;
    const { schedule } = copy;
    if (schedule !== undefined && now >= (schedule.rehydration?.dueAt ?? schedule.expiresAt)) return undefined;
    const caller = this.context.current;
    return caller === undefined ? copy : this.usedBy(caller, copy);
  }

  /** Reads of a whole entry that overlap share one flight, and give an opened copy. */
  private fetch(id: string, wanted: readonly string[] | undefined, now: number, caller?: Frame): Promise<Fetched> {
    const { flights } = this;
    const running = wanted ? undefined : flights.get(id);
    if (running && flights.mayJoin(running, now)) return this.join(running.awaitedBy(caller), caller);
    const flight = flights.open(id, NO_TAGS, now).awaitedBy(caller);
    return this.lead(wanted ? flight : flights.list(flight, undefined), wanted, caller);
  }

  private async join(flight: Flight<Fetched>, caller: Frame | undefined): Promise<Fetched> {
    const askedAt = this.changes.log.now;
    const found = await flight.landed;
    const takes = found !== AGAIN && !(found instanceof Failure) && flight.evidence.serves(askedAt);
    flight.leave(caller, takes);
    if (takes) return found;
    return this.lead(this.flights.open(flight.key, NO_TAGS, this.time.now()).awaitedBy(caller), undefined, caller);
  }

  private async lead(flight: Flight<Fetched>, wanted: readonly string[] | undefined, caller?: Frame): Promise<Fetched> {
    const found = await this.store.read(flight.key, wanted);
    const accepting = this.admission.accept(flight.evidence, found);
    const accepted = accepting instanceof Promise ? await accepting : accepting;
    const opening = accepted && !wanted ? this.admission.open(accepted) : accepted;
    const copy = opening instanceof Promise ? await opening : opening;
    const fetched = found instanceof Unconfirmed ? found : copy;
    flight.land(caller, fetched);
    if (wanted && copy && this.admission.keepsCopies && (copy.content as Items).count <= SMALL)
      await this.complete(flight.key);
    return fetched;
  }

  private async complete(id: string): Promise<void> {
    if (this.completing.has(id)) return;
    this.completing.add(id);
    const flight = this.flights.open(id, NO_TAGS, this.time.now());
    flight.land(undefined, await this.admission.accept(flight.evidence, await this.store.read(id)));
    this.completing.delete(id);
  }

  private usedBy(caller: Frame, copy: Copy): Copy | undefined {
    const sources = sourcesOf(caller);
    if (sources) {
      const { marks } = this.store;
      const { key, tags } = copy;
      sources.add([(copy.mark ??= marks.ofKey(key)), marks.ofCache(key)]);
      sources.dateFrom(this.local.validAt(copy));
      if (copy.marks) sources.add([...marks.ofTags(key, tags), ...copy.sources]);
    }
    return this.isHidden(copy, caller) ? undefined : copy;
  }

  /** What a transaction has changed may have been loaded again by others, as it was before. */
  private isHidden({ key, tags, sources }: Copy, caller: Frame | undefined): boolean {
    if (this.changes.log.isAnyUnsettled(sources)) return true;
    const transaction = transactionOf(caller);
    return !!transaction?.hasEffects && transaction.hasTouched([...this.store.marks.ofEntry(key, tags), ...sources]);
  }

  private firstAnswer(copy: Copy): Promise<unknown> {
    const { value } = copy;
    if (value instanceof Copier) return new Promise((resolve) => resolve(value.take()));
    return (copy.answer = this.neutralContext.runInAsyncScope(() => Promise.resolve(value)));
  }
}
