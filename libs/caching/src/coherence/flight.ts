import type { Copy } from '../local/copy.js';
import type { JointEpoch } from '../local/joint-epoch.js';
import { KeyIndex } from '../local/key-index.js';
import type { Mark } from '../local/marks.js';
import type { EndedLoad, EntryStore, Lease } from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { ChangeLog } from './change-log.js';
import { Evidence } from './evidence.js';
import type { Sources } from './sources.js';

/** The flight has no outcome for those who joined it, and they start over. */
export const AGAIN: unique symbol = Symbol('again');
export const OVERDUE: unique symbol = Symbol('overdue');

export class Failure {
  constructor(readonly error: unknown) {}
}

/** Who a call on a cache is made for. */
export interface Caller {
  /** Of the innermost loader. */
  readonly run: LoaderRun | undefined;
  /** `false` inside `untracked`. */
  readonly tracks: boolean;
}

/** A call of a loader that only checks what is cached, for the audit. */
export interface Check {
  /** The value that is being checked, if the call has one key. */
  readonly cached: unknown;
  /** One for each call inside the loader that had hits. They take the keys that have been met so far. */
  readonly sourceChecks: ((met: Set<Mark>) => Promise<unknown>)[];
  /** The keys inside the loader whose own loaders found nothing, so that there is no entry that could have expired. */
  readonly emptySources: Set<Mark>;
  /** Whether the caller has waited for it since the hit. */
  readonly isAwaited: boolean;
}

/** What one of the library's own loaders gives to a check that it cannot serve. */
export const UNCHECKED: unique symbol = Symbol('unchecked');

/** One call of a loader. */
export class LoaderRun {
  /** Further reads in its context are not part of its value. */
  isComplete: boolean = false;
  /** The flights that it is waiting for, and whether it tracks each. */
  awaited: Map<Flight, boolean> | undefined = undefined;
  /** A recording fetches rows for the loaders that wait for it, for one that may come later, or for none. */
  rowsAreFor: 'a loader' | 'a later loader' | 'others' = 'a loader';
  /** For a recording, the loaders that are waiting for it. */
  users: Set<LoaderRun> | undefined = undefined;

  constructor(
    readonly cache: string,
    readonly flights: readonly Flight[],
    readonly sources: Sources,
    /** The loader that it runs inside. */
    readonly parent: LoaderRun | undefined,
    /** How many loaders are around it, and how many of those were asked for a key that they were already loading. */
    readonly depth: number,
    readonly reentries: number,
    /** The check that it runs for, or inside. */
    readonly check: Check | undefined,
  ) {}
}

/** One call for one key that has gone past L1. Other callers in this process may join it. */
export class Flight<Result = unknown> {
  isOver: boolean = false;
  /** Its loader was asked for a key that it is itself needed for. */
  isReentry: boolean = false;
  run: LoaderRun | undefined = undefined;
  lease: Lease | undefined = undefined;
  /** An entry that no loader made. It stays unless the loader reads a source. */
  written: Copy | undefined = undefined;
  /** The flight that it has taken the place of, whose lock it may have to wait for. */
  previous: Flight | undefined = undefined;
  /** The last load of this key that another caller has ended. */
  endedLoad: EndedLoad | undefined = undefined;
  /** Set while it waits for a lock. */
  wake: (() => void) | undefined = undefined;

  private landing: Promise<Result | Failure | typeof AGAIN> | undefined = undefined;
  private patience: Promise<Result | Failure | typeof AGAIN | typeof OVERDUE> | undefined = undefined;
  private announce: ((result: unknown) => void) | undefined = undefined;

  constructor(
    readonly flights: Flights,
    readonly key: string,
    readonly evidence: Evidence,
  ) {}

  /** A flight that nobody joins needs no promise. */
  get landed(): Promise<Result | Failure | typeof AGAIN> {
    return (this.landing ??= new Promise((resolve) => (this.announce = resolve as (result: unknown) => void)));
  }

  /** `landed`, unless that takes longer than this. One timer serves all who join. */
  landedWithin(delay: number, time: TimeProvider): Promise<Result | Failure | typeof AGAIN | typeof OVERDUE> {
    return (this.patience ??= new Promise((resolve) => {
      const timer = time.schedule(delay, () => resolve(OVERDUE));
      void this.landed.then((result) => (timer.cancel(), resolve(result)));
    }));
  }

  awaitedBy(caller: Caller | undefined): this {
    if (caller?.run) (caller.run.awaited ??= new Map()).set(this, caller.tracks);
    return this;
  }

  /** Ends a caller's wait. If it `takes` the outcome, its loader takes the evidence. */
  leave(caller: Caller | undefined, takes: boolean): void {
    const run = caller?.run;
    run?.awaited?.delete(this);
    if (takes && run && !run.isComplete) this.evidence.addTo(run.sources, caller.tracks);
  }

  /** Ends it for the caller that leads it, and for those who joined. */
  land(leader: Caller | undefined, result: Result | Failure | typeof AGAIN): void {
    this.leave(leader, result !== AGAIN);
    this.flights.close(this);
    this.announce?.(result);
  }

  /** Whether its loader is built on something that has changed, or waits for something that is. */
  get isDoomed(): boolean {
    if (this.run?.sources.stand === false) return true;
    return !!this.run?.awaited?.size && this.partsFor('value').some(({ evidence }) => !evidence.standsAsSource);
  }

  /** Whether it waits for this loader, directly or through others. */
  waitsFor(run: LoaderRun): boolean {
    const isBehind = (part: Flight): boolean => part.run === run || !!(part.run && run.users?.has(part.run));
    return !run.isComplete && (isBehind(this) || this.partsFor('turn').some(isBehind));
  }

  /** The flights that it needs at any depth: for its value, or to get its turn at all. */
  private partsFor(need: 'value' | 'turn'): Flight[] {
    const parts = new Set<Flight>([this]);
    const runs = new Set<LoaderRun | undefined>();
    for (const { run, previous } of parts) {
      if (previous && need === 'turn') parts.add(previous);
      if (runs.has(run) || !runs.add(run) || run?.isComplete) continue;
      for (const [part, tracks] of run?.awaited ?? []) if (tracks || need === 'turn') parts.add(part);
    }
    return [...parts].slice(1);
  }
}

/** One cache's reads, or its loads. The newest flight of each key can be found, and joined. */
export class Flights<Result = unknown> {
  private readonly newest: KeyIndex<Flight> = new KeyIndex();

  constructor(
    private readonly store: EntryStore,
    private readonly log: ChangeLog,
    private readonly joint: JointEpoch,
    private readonly limitWhileBehind: number,
  ) {}

  get(id: string): Flight<Result> | undefined {
    return this.newest.get(id) as Flight<Result> | undefined;
  }

  /** A flight that nobody can join, until it is listed. */
  open(id: string, tags: readonly string[], now: number): Flight<Result> {
    const { store, log } = this;
    log.open();
    return new Flight(this, id, new Evidence(log, store.marks, id, tags, store.epochOf(id), now));
  }

  list(flight: Flight<Result>, previous: Flight<Result> | undefined): Flight<Result> {
    this.newest.set(flight);
    flight.previous = previous;
    previous?.wake?.();
    return flight;
  }

  /** Closing a flight twice does no harm. */
  close(flight: Flight): void {
    if (flight.isOver) return;
    flight.isOver = true;
    flight.previous = undefined;
    if (this.newest.get(flight.key) === flight) this.newest.delete(flight.key);
    this.log.close();
  }

  /** Whether its result is as good for a new caller as a copy in L1 would be. */
  mayJoin(flight: Flight, now: number): boolean {
    if (flight.isDoomed) return this.releaseLease(flight);
    const { stands, epoch, began, sourcesAsOf } = flight.evidence;
    return stands && epoch.vouchesFor(began, now, this.limitWhileBehind) && sourcesAsOf > this.cutoffAt(now);
  }

  /** For a caller that asks now, sources must have been valid after this time. */
  cutoffAt(now: number): number {
    return now < this.joint.epoch.currentUntil ? -Infinity : now - this.limitWhileBehind;
  }

  /** For a flight whose value is of no use to those who wait for its lock. */
  releaseLease(flight: Flight): false {
    if (flight.lease) this.store.release(flight.lease);
    flight.lease = undefined;
    return false;
  }

  /** Once a flight's value is in place, a slower load of its key must not replace it. */
  supersedeOthers(flight: Flight): void {
    const newest = this.newest.get(flight.key);
    if (newest === flight && !flight.previous) return;
    this.log.renew(this.store.marks.ofKey(flight.key));
    newest?.wake?.();
  }

  wakeAll(): void {
    for (const flight of this.newest.values()) flight.wake?.();
  }
}
