import { Batch, type ReplyHandler } from './batch.js';
import { classify, describeFailure, type FailureKind, classifyRefusal, Unconfirmed } from './failures.js';
import type { Flusher } from './flusher.js';
import type { Argument } from './link.js';
import type { Operation } from './scripts/operations.js';

/** Enough to keep Redis busy while replies are handled here, and few enough to share a link fairly. */
const MOST_IN_FLIGHT = 8;
/** The first batches of a tick are small, so that Redis starts on one while the next is being filled. */
const EARLY_BATCHES = 2;
const EARLY_CAPACITY = 32;
const FULL_CAPACITY = 256;
/** What may be left over from earlier ticks before new calls are turned away. */
const MOST_WAITING_CALLS = 2 ** 21;
const MOST_WAITING_BYTES = 512 * 2 ** 20;
const MOST_REDIRECTIONS = 8;

const OVERLOADED = new Unconfirmed('calls are being made faster than Redis answers them');

interface PipelineOwner {
  /** Whether batches may be sent now. */
  isUp(): boolean;
  send(batch: Batch): Promise<unknown[]>;
  /** The position of the stream entry that a batch has added. */
  wrote(position: string): void;
  met(kind: FailureKind, cause: string): void;
  /** Nothing is in flight any more. */
  drained(): void;
}

/**
 * Batches one partition's calls and keeps them in call order. A batch that Redis turned away unrun is sent again, unless
 * a later one has run meanwhile. No other batch is ever sent twice.
 */
export class Pipeline {
  private waiting: Batch[] = [];
  /** A `Set` would keep answered batches from the young generation's collector. */
  private inFlight: Batch[] = [];
  private redirected: Batch[] = [];
  private waitingCalls: number = 0;
  private waitingBytes: number = 0;
  private redirections: number = 0;
  private scheduled: boolean = false;
  private overloaded: boolean = false;

  constructor(
    private readonly flusher: Flusher,
    private readonly owner: PipelineOwner,
  ) {}

  get isSending(): boolean {
    return this.inFlight.length > 0;
  }

  get isIdle(): boolean {
    return this.inFlight.length === 0 && this.waiting.length === 0 && this.redirected.length === 0;
  }

  add(operation: Operation, scope: string, args: readonly Argument[], handler: ReplyHandler, extra: number): void {
    if (this.overloaded) return handler(OVERLOADED);
    const batch = this.openBatch();
    this.waitingBytes -= batch.bytes;
    batch.add(operation, scope, args, handler, extra);
    this.waitingBytes += batch.bytes;
    this.waitingCalls++;
    if (batch.full) this.sendWaiting();
    if (!this.scheduled) {
      this.scheduled = true;
      this.flusher.schedule(this.flush, this.isSending);
    }
  }

  readonly flush = (): void => {
    this.scheduled = false;
    this.sendWaiting();
    const overloaded = this.waitingCalls > MOST_WAITING_CALLS || this.waitingBytes > MOST_WAITING_BYTES;
    if (overloaded && !this.overloaded) this.owner.met('refused', OVERLOADED.cause);
    this.overloaded = overloaded;
  };

  /** Gives up on every call. Returns whether one of them may yet change something in Redis. */
  abandon(failure: Unconfirmed): boolean {
    const unsettled = this.inFlight.some((batch) => batch.parts !== 0);
    const batches = [...this.redirected, ...this.inFlight, ...this.waiting];
    this.inFlight = [];
    this.redirected = [];
    this.waiting = [];
    this.waitingCalls = this.waitingBytes = 0;
    this.overloaded = false;
    for (const batch of batches) batch.fail(failure);
    return unsettled;
  }

  private openBatch(): Batch {
    const last = this.waiting[this.waiting.length - 1];
    if (last && !last.full) return last;
    const early = this.waiting.length + this.inFlight.length < EARLY_BATCHES;
    const batch = new Batch(early ? EARLY_CAPACITY : FULL_CAPACITY);
    this.waiting.push(batch);
    return batch;
  }

  private sendWaiting(): void {
    if (!this.owner.isUp()) return;
    if (this.redirected.length > 0) for (const batch of this.redirected.splice(0)) this.send(batch);
    while (this.waiting.length > 0 && this.inFlight.length < MOST_IN_FLIGHT) {
      const batch = this.waiting.shift() as Batch;
      this.waitingCalls -= batch.calls;
      this.waitingBytes -= batch.bytes;
      this.send(batch);
    }
  }

  private send(batch: Batch): void {
    this.inFlight.push(batch);
    this.owner.send(batch).then(
      (replies) => this.onReplies(batch, replies),
      (error: unknown) => this.onError(batch, error),
    );
  }

  private onReplies(batch: Batch, replies: unknown[]): void {
    if (!this.land(batch)) return;
    this.redirections = 0;
    this.failRedirected('a later call overtook it');
    if (replies[0] !== 0) this.owner.wrote(replies[0] as string);
    const refusal = batch.resolve(replies);
    if (refusal !== undefined) this.owner.met(classifyRefusal(refusal), refusal);
    this.goOn();
  }

  private onError(batch: Batch, error: unknown): void {
    if (!this.inFlight.includes(batch)) return;
    const kind = classify(error);
    const cause = describeFailure(error);
    if (kind === 'away') return this.owner.met(kind, cause);
    this.land(batch);
    this.redirected.push(batch);
    // A script that failed may have run in part, which also overtakes those before it.
    if (kind === 'refused' || ++this.redirections > MOST_REDIRECTIONS * MOST_IN_FLIGHT) this.failRedirected(cause);
    this.owner.met(kind, cause);
    this.goOn();
  }

  /** `false` for a batch that has been given up on. */
  private land(batch: Batch): boolean {
    const index = this.inFlight.indexOf(batch);
    if (index >= 0) this.inFlight.splice(index, 1);
    return index >= 0;
  }

  private failRedirected(cause: string): void {
    if (this.redirected.length === 0) return;
    for (const batch of this.redirected.splice(0)) batch.fail(new Unconfirmed(cause));
  }

  private goOn(): void {
    if (this.waiting.length > 0 && !this.scheduled) this.flush();
    if (this.inFlight.length === 0) this.owner.drained();
  }
}
