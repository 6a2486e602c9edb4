import {
  BehaviorSubject,
  combineLatest,
  distinctUntilChanged,
  firstValueFrom,
  merge,
  type Observable,
  skip,
  Subject,
  Subscription,
  switchMap,
  throttle,
} from 'rxjs';
import type { ResolvedTopic } from '../options/settings.js';
import { isSilence } from '../redis/connection/failures.js';
import type { Partition } from '../redis/partition/partition.js';
import { isLater, type Position, type StreamEntry } from '../redis/partition/position.js';
import type { Stream } from '../redis/partition/stream.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import type { SteadyClock } from '../time/steady-clock.js';
import type { Doorbell } from './doorbell.js';
import type { Metronome } from '../time/metronome.js';
import type { Ring } from './ring.js';

/** More rings than this during one read are cheaper to read from the stream than to hold. */
const MOST_HELD_RINGS = 256;
/** A reader that has been away may face entries of any size, so its pages start small and grow while entries are. */
const CAUTIOUS_PAGE = 4;
const PAGE_BYTES = 16 * 2 ** 20;

/** What the consumers of one topic share. */
export interface Cadence {
  readonly options: ResolvedTopic;
  readonly pollInterval$: Observable<number>;
  readonly metronome: Metronome;
  readonly time: SteadyClock;
}

export interface StreamSink {
  /** Whether `accept` is done when it returns. Only then can an entry be taken straight from a ring. */
  readonly immediate: boolean;
  accept(entry: StreamEntry): void | Promise<void>;
  /** Entries were lost. Those that are left follow. */
  gap(): void;
  /** Everything that was written before `began` has been accepted. */
  caughtUp?(began: number): void;
  /** `mayBePause`: Redis was merely silent. */
  fellBehind?(mayBePause?: boolean): void;
}

/**
 * Hands one stream to a sink, in order. The cursor is kept here, and each read starts with the entry that
 * it names: if that entry is missing or different, there is a gap.
 */
export class StreamConsumer {
  private readonly due$: Subject<void> = new Subject<void>();
  private readonly failing$: BehaviorSubject<boolean> = new BehaviorSubject<boolean>(false);
  private readonly subscriptions: Subscription = new Subscription();
  /** Rings that came during the read that is under way. */
  private heldRings: Ring[] | undefined;
  private rung: boolean = false;
  private metSilence: boolean = false;
  /** The largest entry of the last page that had any. */
  private largestEntry: number = 0;

  /** An empty `from` stands for any, since a consumer group keeps only the ID. */
  constructor(
    public cursor: Position,
    private readonly partition: Partition,
    private readonly stream: Stream,
    private readonly doorbell: Doorbell,
    private readonly cadence: Cadence,
    private readonly sink: StreamSink,
  ) {
    const { pollInterval$, options, metronome } = cadence;
    const polls$ = combineLatest([pollInterval$, this.failing$], (interval, failing) =>
      failing ? options.pollInterval : interval,
    ).pipe(
      distinctUntilChanged(),
      switchMap((interval) => metronome.every(interval)),
    );
    // A change of the doorbell ends a long wait, or covers the time when nobody was listening.
    const changes$ = merge(doorbell.live$, pollInterval$, partition.isUp$);
    this.subscriptions.add(doorbell.rings$.subscribe((ring) => this.onRing(ring)));
    // Reads never overlap, and all that falls due during one becomes a single further read.
    const reads$ = merge(this.due$, polls$, changes$).pipe(
      throttle(() => this.read(), { leading: true, trailing: true }),
    );
    this.subscriptions.add(reads$.subscribe());
  }

  /** Whether the sink has had every entry up to this one. It reads the stream if it has not. */
  async reach(id: string): Promise<boolean> {
    // A read that is under way may have begun too early, so it may take a second one.
    for (let reads = 0; reads < 2 && isLater(id, this.cursor.id) && !this.subscriptions.closed; reads++) {
      const done = firstValueFrom(this.failing$.pipe(skip(1)), { defaultValue: true });
      this.due$.next();
      if (await done) break;
    }
    return !isLater(id, this.cursor.id);
  }

  poll(): void {
    this.due$.next();
  }

  close(): void {
    this.subscriptions.unsubscribe();
    this.failing$.complete();
  }

  private onRing(ring: Ring | undefined): void {
    // The topic's two streams share the doorbell.
    if (ring && ring.format !== this.stream.format) return;
    this.rung = true;
    if (!ring || !this.sink.immediate || this.heldRings?.length === MOST_HELD_RINGS) return this.due$.next();
    if (this.heldRings) this.heldRings.push(ring);
    else if (this.isCursor(ring.previous)) void this.accept(ring);
    else if (isLater(ring.id, this.cursor.id)) this.due$.next();
  }

  private async read(): Promise<void> {
    const rings: Ring[] = (this.heldRings = []);
    const { cursor, rung } = this;
    this.rung = false;
    // The rest of this tick may make more things due, and the read that follows covers them.
    await Promise.resolve();
    const complete = await this.catchUp(rung);
    this.heldRings = undefined;
    if (this.subscriptions.closed) return;
    if (!complete) this.sink.fellBehind?.(this.metSilence);
    else if (cursor !== this.cursor && !rung && !this.rung) this.doorbell.suspect();
    this.failing$.next(!complete);
    for (const ring of rings) this.onRing(ring);
  }

  private async catchUp(wasRung: boolean): Promise<boolean> {
    const { pollBatchSize } = this.cadence.options;
    const wasAway = this.failing$.value || this.cursor.from === '';
    // An event that is too large for a ring is announced by one that does not follow from the cursor.
    const mayBeLarge = wasAway || (this.stream.role === 'events' && wasRung);
    let page = this.pageWithin(mayBeLarge ? CAUTIOUS_PAGE : pollBatchSize);
    while (!this.subscriptions.closed) {
      const began = this.cadence.time.now();
      const entries = await this.readAfterCursor(page + 1);
      if (!entries) return false;
      for (const entry of entries) {
        if (this.subscriptions.closed) return false;
        const accepting = this.accept(entry);
        if (accepting) await accepting;
      }
      if (entries.length > 0)
        this.largestEntry = entries.reduce((most, { data }) => Math.max(most, data?.length ?? 0), 0);
      if (entries.length < page) {
        this.sink.caughtUp?.(began);
        return true;
      }
      page = this.pageWithin(4 * page);
    }
    return false;
  }

  private pageWithin(most: number): number {
    return Math.max(1, Math.min(most, this.cadence.options.pollBatchSize, Math.floor(PAGE_BYTES / this.largestEntry)));
  }

  private async readAfterCursor(count: number): Promise<StreamEntry[] | undefined> {
    const entries = await this.partition.readStream(this.stream, this.cursor.id, count);
    this.metSilence = entries instanceof Unconfirmed && isSilence(entries.cause);
    if (entries instanceof Unconfirmed) return undefined;
    return entries[0] && this.isCursor(entries[0]) ? entries.slice(1) : this.crossGap(count);
  }

  private async crossGap(count: number): Promise<StreamEntry[] | undefined> {
    this.sink.fellBehind?.();
    // A handshake tells a rollback from other gaps, and makes sure that there is an entry to stand on.
    if (this.cursor.from !== '') this.stream.missing = this.cursor;
    this.partition.session.hasNews = true;
    this.partition.shakeHands();
    if (!(await this.partition.settled())) return undefined;
    const newest = this.stream.witness as Position;
    const start = isLater(newest.id, this.cursor.id) ? this.cursor : newest;
    const entries = await this.partition.readStream(this.stream, start.id, count);
    if (entries instanceof Unconfirmed || entries.length === 0) return undefined;
    this.sink.gap();
    return entries;
  }

  private accept(entry: StreamEntry): void | Promise<void> {
    this.cursor = { id: entry.id, from: entry.from };
    this.partition.session.see(this.stream, this.cursor);
    return this.sink.accept(entry);
  }

  private isCursor({ id, from }: Position): boolean {
    return id === this.cursor.id && (from === this.cursor.from || this.cursor.from === '');
  }
}
