import { firstValueFrom, Subject } from 'rxjs';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Connection } from '../connection/connection.js';
import { classify, classifyRefusal, describeFailure, type FailureKind } from '../connection/failures.js';
import { Watchdog } from '../connection/watchdog.js';
import { type Batch, Burst, type Call } from './batch.js';
import type { Flusher } from './flusher.js';
import type { PartitionSession } from './partition-session.js';
import { OVERLOADED, type QueueBudget } from './queue-budget.js';

/** The first batches of a tick are small, so that Redis starts on one while the next is being filled. */
const EARLY_BATCHES = 2;
const EARLY_CAPACITY = 32;
const FULL_CAPACITY = 256;
const MOST_REDIRECTIONS = 64;
/** Enough to keep Redis busy while replies are handled here, and few enough to share a connection fairly. */
const MOST_IN_FLIGHT = 8;
/** An answered call earns as much time as this many bytes. */
const BYTES_PER_CALL = 64;
/** In total silence the connection's own deadline comes first, and tells of an outage. */
const TICKS_OF_GRACE = 2;

/**
 * Batches one partition's calls, and keeps those on one key in call order. A batch that Redis turned away unrun is sent
 * again, unless it has changes and a later one has run meanwhile. No other batch is ever sent twice.
 */
export class Pipeline {
  /** How long the last batch waited. */
  latency: number = 0;
  isHeld: boolean = true;

  private waiting: Batch[] = [];
  /** A `Set` would keep answered batches from the young generation's collector. */
  private inFlight: Batch[] = [];
  private redirected: Batch[] = [];
  /** Those in flight that have missed their deadline. New calls would only queue behind them. */
  private overdue: number = 0;
  private redirections: number = 0;
  private scheduled: boolean = false;
  private connection: Connection | undefined;
  private burst: Burst | undefined;
  private bytesRead: number = 0;
  private readonly landed$: Subject<void> = new Subject<void>();
  private readonly tooSlow: Unconfirmed;
  private readonly watchdog: Watchdog;
  private readonly flusher: Flusher;
  private readonly budget: QueueBudget;

  constructor(
    private readonly session: PartitionSession,
    private readonly met: (kind: FailureKind, cause: string) => void,
  ) {
    const { timeout, flusher, queueBudget } = session.client;
    [this.flusher, this.budget] = [flusher, queueBudget];
    this.tooSlow = new Unconfirmed(`no reply within ${timeout} ms`);
    this.watchdog = new Watchdog(timeout, () => this.checkDeadlines());
  }

  get isSending(): boolean {
    return this.inFlight.length > 0;
  }

  /** Why a new call would fail at once. */
  get obstacle(): Unconfirmed | undefined {
    return this.overdue > 0 ? this.tooSlow : this.budget.isSpent ? OVERLOADED : undefined;
  }

  add<C extends Call>(call: C, Sort: new (capacity: number, burst: Burst) => Batch<C>): void {
    const { waiting, obstacle } = this;
    if (obstacle) {
      this.met('slow', obstacle.cause);
      return call.fail(obstacle);
    }
    const burst = (this.burst ??= this.openBurst());
    const last = waiting[waiting.length - 1];
    // Reads and changes that alternate still fill two batches, as long as they are for different keys.
    let batch = last?.constructor === Sort || last?.touches(call) ? last : waiting[waiting.length - 2];
    if (!(batch instanceof Sort && batch.add(call))) {
      batch = new Sort(waiting.length + this.inFlight.length < EARLY_BATCHES ? EARLY_CAPACITY : FULL_CAPACITY, burst);
      batch.add(call);
      waiting.push(batch);
    }
    if (batch.changesData) batch.burst.toSend += call.size;
    this.budget.spend(1, call.size);
    if (batch.isFull) this.sendWaiting();
    if (!this.scheduled) {
      this.scheduled = true;
      this.flusher.schedule(this.flush, this.isSending);
    }
  }

  readonly flush = (): void => {
    this.scheduled = false;
    this.burst = undefined;
    if (this.waiting.length > 1) this.flusher.cork();
    this.sendWaiting();
  };

  /** After a handshake. What was turned away goes first. */
  resume(connection: Connection): void {
    [this.connection, this.bytesRead] = [connection, connection.bytesRead];
    this.waiting.unshift(...this.redirected.splice(0));
  }

  /** Takes every batch out, for the caller to fail. */
  abandon(): Batch[] {
    // One that has been sent may yet reach Redis.
    if (this.inFlight.some((batch) => batch.changesData)) this.session.revokeFence();
    const batches = [...this.redirected.splice(0), ...this.inFlight.splice(0), ...this.waiting.splice(0)];
    for (const batch of batches) this.forget(batch);
    this.overdue = 0;
    this.landed$.next();
    return batches;
  }

  async landed(): Promise<void> {
    while (this.isSending) await firstValueFrom(this.landed$);
  }

  async idle(): Promise<void> {
    while (this.isSending || this.waiting.length + this.redirected.length > 0) await firstValueFrom(this.landed$);
  }

  private openBurst(): Burst {
    if (!this.watchdog.isRunning) {
      this.watchdog.start().unref();
      this.bytesRead = this.connection?.bytesRead ?? 0;
    }
    return new Burst(this.watchdog.waited);
  }

  private sendWaiting(): void {
    while (this.waiting[0] && !this.isHeld) {
      if (this.inFlight.length >= (this.waiting[0].waitsForEarlier(this.session) ? 1 : MOST_IN_FLIGHT)) return;
      const batch = this.waiting.shift() as Batch;
      this.inFlight.push(batch);
      batch.send(this.connection as Connection, this.session).then(
        () => this.arrive(batch, () => this.onReplies(batch)),
        (error: unknown) => this.arrive(batch, () => this.onError(batch, error)),
      );
    }
  }

  /** Replies come in order, but their promises take more or fewer steps to settle. */
  private arrive(batch: Batch, conclude: () => void): void {
    batch.conclude = conclude;
    for (let first = this.inFlight[0]; first?.conclude; first = this.inFlight[0]) {
      const next = first.conclude;
      first.conclude = undefined;
      next();
    }
  }

  /** A small call gives up in time whatever is queued before it, and a large transfer that makes progress gets through. */
  private checkDeadlines(): void {
    const { watchdog } = this;
    const batches = [...this.inFlight, ...this.redirected, ...this.waiting];
    if (!batches[0]) return watchdog.stop();
    const bytesRead = this.connection?.bytesRead ?? 0;
    batches[0].burst.moved += bytesRead - this.bytesRead;
    this.bytesRead = bytesRead;
    const now = watchdog.waited - TICKS_OF_GRACE * watchdog.tick;
    const overdue = batches.filter(
      ({ hasFailed, changesData, burst }) =>
        !hasFailed && now - burst.began > watchdog.allowanceFor(burst.moved + (changesData ? burst.toSend : 0)),
    );
    if (overdue.length > 0) this.expire(overdue);
  }

  /** One that is in flight stays there, since the calls that follow on its connection still run after it. */
  private expire(batches: readonly Batch[]): void {
    const expired = new Set(batches);
    for (const batch of this.inFlight) if (expired.delete(batch)) this.overdue++;
    this.waiting = this.waiting.filter((batch) => !expired.has(batch));
    this.redirected = this.redirected.filter((batch) => !expired.has(batch));
    for (const batch of expired) this.forget(batch);
    this.met('slow', this.tooSlow.cause);
    for (const batch of batches) batch.fail(this.tooSlow);
    this.goOn();
  }

  private onReplies(batch: Batch): void {
    this.land(batch);
    if (!batch.changesData && !batch.hasFailed && this.redirected.some(({ changesData }) => changesData)) {
      // It has read too early, and can simply read again.
      this.redirected.push(batch);
      return this.goOn();
    }
    this.redirections = 0;
    this.forget(batch);
    if (batch.changesData) this.failOvertaken('a later call overtook it');
    const refusal = batch.hasFailed ? undefined : batch.answer();
    if (refusal !== undefined) this.met(classifyRefusal(refusal), refusal);
    this.goOn();
  }

  private onError(batch: Batch, error: unknown): void {
    const kind = classify(error);
    const cause = describeFailure(error);
    if (kind === 'away') return this.met(kind, cause);
    this.land(batch);
    if (kind === 'redirected' && !batch.hasFailed && ++this.redirections <= MOST_REDIRECTIONS) {
      this.redirected.push(batch);
    } else {
      // A script that failed may have run in part, which also overtakes those before it.
      this.failOvertaken(cause);
      this.forget(batch);
      batch.fail(new Unconfirmed(cause));
    }
    this.met(kind, cause);
    this.goOn();
  }

  private land(batch: Batch): void {
    this.inFlight.shift();
    batch.burst.moved += BYTES_PER_CALL * batch.calls.length;
    this.latency = this.watchdog.waited - batch.burst.began;
    this.watchdog.isBusy = true;
    if (batch.hasFailed) this.overdue--;
  }

  private forget({ calls, size }: Batch): void {
    this.budget.spend(-calls.length, -size);
  }

  private failOvertaken(cause: string): void {
    if (this.redirected.length === 0) return;
    const overtaken = this.redirected.filter((batch) => batch.changesData);
    this.redirected = this.redirected.filter((batch) => !batch.changesData);
    for (const batch of overtaken) {
      this.forget(batch);
      batch.fail(new Unconfirmed(cause));
    }
  }

  private goOn(): void {
    if (this.waiting.length > 0 && !this.scheduled) this.flush();
    if (this.inFlight.length === 0) this.landed$.next();
  }
}
