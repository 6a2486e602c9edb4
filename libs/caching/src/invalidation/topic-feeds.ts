import { BehaviorSubject, distinctUntilChanged, map, type Observable, skip, Subscription } from 'rxjs';
import type { JointEpoch } from '../local/joint-epoch.js';
import type { ResolvedTopic } from '../options/settings.js';
import { escapeName } from '../redis/key-layout.js';
import type { Partition } from '../redis/partition/partition.js';
import type { StreamRole } from '../redis/partition/stream.js';
import type { Reporter } from '../reporting/reporter.js';
import type { TopicHealth } from '../reporting/reporting.interface.js';
import type { Metronome } from '../time/metronome.js';
import type { SteadyClock } from '../time/steady-clock.js';
import { Doorbell } from './doorbell.js';
import { Feed, type FeedOwner } from './feed.js';
import type { CacheListener } from './records.js';
import { scheduleTrimming } from './trimming.js';

const BUSY_POLL_INTERVAL = 1000;
/** Within that interval. */
const BUSY_HITS = 100;

/** A topic as its caches and events use it: a feed for each stream that is needed, and one cadence for them all. */
export class TopicFeeds implements FeedOwner {
  readonly doorbellLive$: Observable<boolean>;
  readonly pollInterval$: Observable<number>;
  readonly listeners: Map<string, CacheListener> = new Map();

  private readonly feeds: Map<string, Feed> = new Map();
  private readonly doorbells: Map<Partition, Doorbell> = new Map();
  private readonly silentDoorbells: Set<Doorbell> = new Set();
  private readonly live: BehaviorSubject<boolean> = new BehaviorSubject<boolean>(false);
  private readonly subscriptions: Subscription = new Subscription();
  private hits: number = 0;

  constructor(
    readonly name: string,
    readonly options: ResolvedTopic,
    readonly time: SteadyClock,
    readonly metronome: Metronome,
    readonly joint: JointEpoch,
    private readonly reporter: Reporter,
  ) {
    this.doorbellLive$ = this.live.pipe(distinctUntilChanged());
    this.pollInterval$ = this.doorbellLive$.pipe(
      map((live) => this.intervalWhen(live)),
      distinctUntilChanged(),
    );
    this.doorbellLive$.pipe(skip(1)).subscribe((live) => reporter.emit({ type: 'doorbell', topic: name, live }));
  }

  /** Opens a feed when it is first needed. */
  feed(partition: Partition, role: StreamRole): Feed {
    const stream = partition.session.stream(escapeName(this.name), role);
    let feed = this.feeds.get(stream.key);
    if (!feed) {
      const opened = (feed = new Feed(partition, stream, this.doorbell(partition, stream.channel), this));
      if (this.feeds.set(stream.key, feed).size === 1)
        this.subscriptions.add(this.metronome.every(BUSY_POLL_INTERVAL).subscribe(() => this.pollIfBusy()));
      this.subscriptions.add(() => opened.close());
      this.subscriptions.add(scheduleTrimming(partition, stream, this));
    }
    return feed;
  }

  onGap(rollback: boolean): void {
    this.reporter.emit({ type: 'gap', topic: this.name, rollback });
  }

  health(): TopicHealth {
    const now = this.time.now();
    const sinceCurrent = Math.max(0, ...[...this.feeds.values()].map((feed) => feed.sinceCurrent(now)));
    const doorbellLive = this.live.value;
    return { doorbellLive, pollInterval: this.intervalWhen(doorbellLive), current: sinceCurrent === 0, sinceCurrent };
  }

  close(): void {
    this.subscriptions.unsubscribe();
  }

  /** A busy L1 is kept current far ahead, so that a pause of Redis does not send its readers to the database. */
  private pollIfBusy(): void {
    const hits = [...this.listeners.values()].reduce((sum, { localHits = 0 }) => sum + localHits, 0);
    const isBusy =
      hits - this.hits >= BUSY_HITS && this.live.value && this.options.livePollInterval > BUSY_POLL_INTERVAL;
    this.hits = hits;
    if (isBusy) for (const feed of this.feeds.values()) feed.poll();
  }

  private intervalWhen(live: boolean): number {
    return live ? this.options.livePollInterval : this.options.pollInterval;
  }

  private doorbell(partition: Partition, channel: string): Doorbell {
    const known = this.doorbells.get(partition);
    if (known) return known;
    const doorbell = new Doorbell(partition, channel, partition.session.client.outages);
    this.doorbells.set(partition, doorbell);
    if (this.options.notifyEnabled) doorbell.listen();
    this.subscriptions.add(() => doorbell.close());
    this.subscriptions.add(doorbell.live$.subscribe((live) => this.onDoorbell(doorbell, live)));
    return doorbell;
  }

  private onDoorbell(doorbell: Doorbell, live: boolean): void {
    if (live) this.silentDoorbells.delete(doorbell);
    else this.silentDoorbells.add(doorbell);
    this.live.next(this.silentDoorbells.size === 0);
  }
}
