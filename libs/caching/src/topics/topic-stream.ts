import { BehaviorSubject, distinctUntilChanged, map, type Observable, skip, Subscription } from 'rxjs';
import type { ResolvedTopic } from '../options/settings.js';
import type { Network } from '../redis/network.js';
import { Partition } from '../redis/partition.js';
import type { Reporter } from '../reporting/reporter.js';
import type { TopicHealth } from '../reporting/reporting.interface.js';
import type { TimeProvider } from '../time/time-provider.js';
import { Feed, type FeedOwner } from './feed.js';
import type { Metronome } from './metronome.js';
import type { CacheListener } from './records.js';
import { scheduleUpkeep } from './upkeep.js';

/** What the topics and caches of one app share. */
export interface Environment {
  readonly time: TimeProvider;
  readonly reporter: Reporter;
  readonly metronome: Metronome;
  /** `undefined` without Redis. */
  readonly network: Network | undefined;
}

/** A topic as its caches and events use it: a feed for each partition that is needed, and one cadence for them all. */
export class TopicStream implements FeedOwner {
  readonly doorbellLive$: Observable<boolean>;
  readonly pollInterval$: Observable<number>;
  /** By the cache's name as it stands in keys. */
  readonly listeners: Map<string, CacheListener> = new Map<string, CacheListener>();
  readonly feeds: Map<number, Feed> = new Map<number, Feed>();
  readonly time: TimeProvider;
  readonly metronome: Metronome;

  private readonly live: BehaviorSubject<boolean> = new BehaviorSubject<boolean>(false);
  private readonly silentFeeds: Set<Feed> = new Set<Feed>();
  private readonly subscriptions: Subscription = new Subscription();

  constructor(
    readonly name: string,
    readonly options: ResolvedTopic,
    readonly environment: Environment,
  ) {
    this.time = environment.time;
    this.metronome = environment.metronome;
    this.doorbellLive$ = this.live.pipe(distinctUntilChanged());
    this.pollInterval$ = this.doorbellLive$.pipe(
      map((live) => this.intervalWhen(live)),
      distinctUntilChanged(),
    );
    this.doorbellLive$
      .pipe(skip(1))
      .subscribe((live) => environment.reporter.emit({ type: 'doorbell', topic: name, live }));
  }

  /** Opens the feed of a partition when it is first needed. */
  feed(network: Network, index: number): Feed {
    return this.feeds.get(index) ?? this.open(network, index);
  }

  onGap(rollback: boolean): void {
    this.environment.reporter.emit({ type: 'gap', topic: this.name, rollback });
  }

  health(): TopicHealth {
    const now = this.time.now();
    const sinceCurrent = Math.max(0, ...[...this.feeds.values()].map((feed) => feed.sinceCurrent(now)));
    const doorbellLive = this.live.value;
    return { doorbellLive, pollInterval: this.intervalWhen(doorbellLive), current: sinceCurrent === 0, sinceCurrent };
  }

  close(): void {
    for (const feed of this.feeds.values()) feed.close();
    this.subscriptions.unsubscribe();
    for (const feed of this.feeds.values()) feed.partition.close();
  }

  private intervalWhen(live: boolean): number {
    return live ? this.options.livePollInterval : this.options.pollInterval;
  }

  private open(network: Network, index: number): Feed {
    const { maxLength, maxAge, notifyEnabled, livePollInterval } = this.options;
    // A reader that is keeping up may be a whole poll behind.
    const retention = Math.max(maxAge, livePollInterval + network.timeout);
    const partition = new Partition(network, this.name, index, { maxLength, retention, notifyEnabled });
    const feed = new Feed(partition, network, this);
    this.feeds.set(index, feed);
    this.subscriptions.add(feed.doorbell.live$.subscribe((live) => this.onDoorbell(feed, live)));
    this.subscriptions.add(scheduleUpkeep(partition, this, retention));
    if (this.subscriptions.closed) partition.close();
    else if (notifyEnabled) feed.doorbell.listen();
    return feed;
  }

  private onDoorbell(feed: Feed, live: boolean): void {
    if (live) this.silentFeeds.delete(feed);
    else this.silentFeeds.add(feed);
    this.live.next(this.silentFeeds.size === 0);
  }
}
