import { Copy } from '../local/copy.js';
import { type Entry, NO_SOURCES, type Renewal } from '../local/entry.js';
import type { LocalTier } from '../local/local-tier.js';
import { withResultTags } from '../options/call-options.js';
import type { Monitor } from '../reporting/monitor.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { BEHIND, type Cooldown, type EntryStore, type Filled } from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { Admission } from './admission.js';
import { checkAround } from './call-context.js';
import { Failure, type Flight, type Flights } from './flight.js';
import type { Lifetimes } from './lifetimes.js';
import type { Loading } from './loading.js';
import { type Outcome, Unstorable } from './outcome.js';
import type { Pins } from './pins.js';

/** A fill is tried again once this process has caught up with the stream. */
const MOST_FILLS = 3;

const ON_MEMORY =
  "A loader's result was not stored in Redis, since it read a memory cache, which each process has its own of. Put that cache in Redis too, or read it inside untracked.";

/** What a rehydration replaces, and the pause if it yields nothing. */
export interface Replacement {
  readonly previous: Renewal;
  readonly cooldown: Cooldown;
}

/** Runs a flight's loader. Then it stores the value and keeps it in L1, as far as the flight's evidence allows. */
export class FlightLoader {
  constructor(
    private readonly store: EntryStore,
    private readonly local: LocalTier,
    private readonly flights: Flights<Outcome>,
    private readonly admission: Admission,
    private readonly pins: Pins,
    private readonly lifetimes: Lifetimes,
    private readonly monitor: Monitor,
    private readonly time: TimeProvider,
  ) {}

  /** Ends the flight and its lease. Without a lease, the value stays out of Redis. */
  async load(flight: Flight<Outcome>, loading: Loading, replacement: Replacement | undefined): Promise<Outcome> {
    const { evidence } = flight;
    let outcome: Outcome | Failure;
    if (!flight.lease) evidence.epoch = this.store.provisionalEpochOf(flight.key);
    try {
      const value = await this.runLoader(flight, loading);
      if (value instanceof Copy) return (outcome = value);
      const now = this.time.now();
      conclude(flight, loading, value);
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
      conclude(flight, loading, undefined);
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

  /** Nobody joins it, and its value is not stored. */
  async loadAlone(id: string, loading: Loading, isReentry: boolean = false, written?: Copy): Promise<Outcome> {
    const { caller, options } = loading;
    const flight = this.flights.open(id, options.tags, this.time.now()).awaitedBy(caller);
    flight.isReentry = isReentry;
    flight.written = written;
    try {
      const value = await this.runLoader(flight, loading);
      if (value instanceof Copy) return value;
      if (value === null || value === undefined) checkAround(caller)?.emptySources.add(this.store.marks.ofKey(id));
      conclude(flight, loading, value);
      return new Unstorable(value);
    } catch (error) {
      conclude(flight, loading, undefined);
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

/** A loader that has thrown has no `value`. */
function conclude({ evidence }: Flight, { options }: Loading, value: unknown): void {
  evidence.conclude(withResultTags(evidence.tags, options, value));
}
