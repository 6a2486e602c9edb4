import { Subject, Subscription } from 'rxjs';
import { Epoch } from '../local/epoch.js';
import type { JointEpoch } from '../local/joint-epoch.js';
import type { Partition } from '../redis/partition/partition.js';
import type { Handshake } from '../redis/partition/partition-session.js';
import type { Position, StreamEntry } from '../redis/partition/position.js';
import type { Stream } from '../redis/partition/stream.js';
import type { Doorbell } from './doorbell.js';
import { type CacheListener, dispatch, hasIntent, ROLLBACK } from './records.js';
import { type Cadence, StreamConsumer, type StreamSink } from './stream-consumer.js';

export interface FeedOwner extends Cadence {
  /** By the cache's name as it stands in keys. */
  readonly listeners: ReadonlyMap<string, CacheListener>;
  readonly joint: JointEpoch;
  onGap(rollback: boolean): void;
}

/** Keeps this process in step with one stream, and knows how far that has worked. */
export class Feed implements StreamSink {
  readonly immediate: boolean = true;
  readonly entries$: Subject<StreamEntry> = new Subject<StreamEntry>();
  /** Entries may have been missed. */
  readonly gaps$: Subject<void> = new Subject<void>();
  /** The same, or Redis has lost what it knew of this process. */
  readonly losses$: Subject<void> = new Subject<void>();
  /** For what Redis has vouched for. */
  epoch: Epoch = new Epoch();
  /** For what was loaded without Redis. It is never current, and ends with the outage. */
  provisional: Epoch = new Epoch();
  /** Where the stream stood when this process began to follow it. */
  firstId: string | undefined;

  private readonly joint: JointEpoch | undefined;
  private readonly handshakes: Subscription;
  private consumer: StreamConsumer | undefined;
  private lastCurrent: number = -Infinity;
  private caughtUpDate: number = -Infinity;

  constructor(
    readonly partition: Partition,
    readonly stream: Stream,
    readonly doorbell: Doorbell,
    private readonly owner: FeedOwner,
  ) {
    this.handshakes = partition.handshakes$.subscribe((handshake) => this.onHandshake(handshake));
    this.joint = stream.role === 'invalidations' ? owner.joint : undefined;
    this.joint?.add(this);
    this.handshakes.add(stream.isRingRefused$.subscribe((isRefused) => doorbell.noteRefusal(isRefused)));
    partition.session.follow(stream);
    partition.shakeHands();
  }

  /** Of the last entry that has been applied. */
  get position(): Position {
    return this.consumer?.cursor ?? { id: '0-0', from: '' };
  }

  /** 0 while it is current. */
  sinceCurrent(now: number): number {
    return now < this.epoch.currentUntil ? 0 : Math.max(1, now - this.lastCurrent);
  }

  /** Whether every entry up to this one has been applied. */
  async reach(id: string): Promise<boolean> {
    return (await this.consumer?.reach(id)) ?? false;
  }

  poll(): void {
    this.consumer?.poll();
  }

  accept(entry: StreamEntry): void {
    if (this.stream.role === 'events') return this.entries$.next(entry);
    const { data, from } = entry;
    const { client, keys } = this.partition.session;
    if (data && hasIntent(data)) this.partition.intents$.next();
    // What cannot be read may have been an invalidation.
    if (data === undefined || !dispatch(data, keys.index, this.owner.listeners, from.startsWith(client.nodeId)))
      this.startEpoch(data === ROLLBACK);
  }

  gap(): void {
    this.startEpoch(false);
    this.gaps$.next();
  }

  caughtUp(began: number): void {
    const { timeout } = this.partition.session.client;
    this.lastCurrent = this.epoch.currentUntil = began + this.owner.options.livePollInterval + timeout;
    this.epoch.caughtUpAt = began;
    this.caughtUpDate = this.owner.time.dateOf(began);
    this.joint?.update();
  }

  fellBehind(mayBePause: boolean = false): void {
    const now = this.owner.time.now();
    // What was current before a pause stays so for its usual time, unless a step of the clock has made that a guess.
    if (mayBePause && this.owner.time.dateOf(now) >= this.caughtUpDate) return;
    this.lastCurrent = Math.min(this.lastCurrent, now);
    this.epoch.currentUntil = -Infinity;
    this.joint?.update();
  }

  close(): void {
    this.handshakes.unsubscribe();
    this.consumer?.close();
    this.fellBehind();
  }

  private onHandshake({ rolledBack, voidsCopies }: Handshake): void {
    const { partition, stream } = this;
    if (this.consumer && (rolledBack || voidsCopies)) this.startEpoch(rolledBack);
    else if (partition.isDown) this.endProvisional(false);
    if (this.consumer || !stream.atHandshake) return;
    if (partition.isDown) {
      this.joint?.restart();
      this.gaps$.next();
      this.losses$.next();
    }
    this.firstId = stream.atHandshake.id;
    this.consumer = new StreamConsumer(stream.atHandshake, partition, stream, this.doorbell, this.owner, this);
  }

  private startEpoch(rollback: boolean): void {
    // What is read from now on is as current as the stream was.
    const next = new Epoch(this.epoch.currentUntil);
    this.epoch.end();
    this.epoch = next;
    this.joint?.restart();
    this.endProvisional(this.partition.session.client.layout.partitions === 1);
    this.losses$.next();
    this.owner.onGap(rollback);
    // What was missed may have told of intents.
    this.partition.intents$.next();
  }

  private endProvisional(everything: boolean): void {
    this.provisional.end();
    this.provisional = new Epoch();
    if (this.stream.role === 'events') return;
    for (const listener of this.owner.listeners.values()) listener.epochEnded?.(everything);
  }
}
