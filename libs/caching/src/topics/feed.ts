import { Subject, type Subscription } from 'rxjs';
import type { Joined } from '../redis/membership.js';
import type { Network } from '../redis/network.js';
import type { Partition } from '../redis/partition.js';
import type { StreamEntry } from '../redis/position.js';
import { Doorbell } from './doorbell.js';
import { type CacheListener, concernsItsAuthor, dispatch, RecordType } from './records.js';
import { type Cadence, StreamConsumer, type StreamSink } from './stream-consumer.js';
import { Term } from './term.js';

export interface FeedOwner extends Cadence {
  readonly listeners: ReadonlyMap<string, CacheListener>;
  onGap(rollback: boolean): void;
}

/** Keeps this process in step with one partition, and knows how far that has worked. */
export class Feed implements StreamSink {
  readonly immediate: boolean = true;
  readonly doorbell: Doorbell;
  readonly entries$: Subject<StreamEntry> = new Subject<StreamEntry>();
  /** Entries may have been missed. */
  readonly gaps$: Subject<void> = new Subject<void>();
  /** For what Redis has vouched for. */
  term: Term = new Term();
  /** For what was loaded without Redis. It is never current, and ends with the outage. */
  provisional: Term = new Term();
  /** Where the stream stood when this process first joined it. */
  firstId: string | undefined;

  private readonly joins: Subscription;
  private consumer: StreamConsumer | undefined;
  private lastCurrent: number = -Infinity;

  constructor(
    readonly partition: Partition,
    private readonly network: Network,
    private readonly owner: FeedOwner,
  ) {
    this.doorbell = new Doorbell(partition, network.outages);
    this.joins = partition.joined$.subscribe((joined) => this.onJoined(joined));
  }

  /** 0 while it is current. */
  sinceCurrent(now: number): number {
    return now < this.term.currentUntil ? 0 : Math.max(1, now - this.lastCurrent);
  }

  accept(entry: StreamEntry): void {
    const { data } = entry;
    const own = entry.from.startsWith(this.network.nodeId);
    this.partition.membership.lastSeen = entry;
    if (!own || concernsItsAuthor(data ?? '')) {
      // What cannot be read may have been an invalidation.
      if (data === undefined || !dispatch(data, this.owner.listeners, own))
        this.startTerm(data === RecordType.rollback);
    }
    this.entries$.next(entry);
  }

  gap(): void {
    this.startTerm(false);
    this.gaps$.next();
  }

  caughtUp(began: number): void {
    this.lastCurrent = this.term.currentUntil = began + this.owner.options.livePollInterval + this.network.timeout;
  }

  fellBehind(): void {
    this.lastCurrent = Math.min(this.lastCurrent, this.owner.time.now());
    this.term.currentUntil = -Infinity;
  }

  close(): void {
    this.joins.unsubscribe();
    this.consumer?.close();
    this.doorbell.close();
    this.fellBehind();
  }

  private onJoined({ newest, rolledBack, serverChanged }: Joined): void {
    if (rolledBack || serverChanged) this.startTerm(rolledBack);
    else if (this.partition.isDown) this.endProvisional(false);
    if (this.consumer) return;
    if (this.partition.isDown) this.gaps$.next();
    this.firstId = newest.id;
    this.consumer = new StreamConsumer(newest, this.partition, this.doorbell, this.owner, this);
  }

  private startTerm(rollback: boolean): void {
    // What is read from now on is as current as the stream was.
    const next = new Term(this.term.currentUntil);
    this.term.end();
    this.term = next;
    this.endProvisional(this.network.layout.partitions === 1);
    this.owner.onGap(rollback);
  }

  private endProvisional(everything: boolean): void {
    this.provisional.end();
    this.provisional = new Term();
    for (const listener of this.owner.listeners.values()) listener.termEnded(everything);
  }
}
