import { filter, merge, Subscription } from 'rxjs';
import type { Feed } from '../../invalidation/feed.js';
import { missedPollsOf } from '../../invalidation/missed-polls.js';
import type { TopicFeeds } from '../../invalidation/topic-feeds.js';
import {
  CacheMarks,
  EVERY_CACHE,
  inEveryCache,
  type Invalidation,
  isPrivate,
  isTagInMemory,
  type Mark,
  markName,
  MEMORY_CACHES,
  partitionOfMark,
} from '../../local/marks.js';
import type { ResolvedPolicy } from '../../options/settings.js';
import { escapeName } from '../../redis/key-layout.js';
import { Partition } from '../../redis/partition/partition.js';
import type { RedisClient } from '../../redis/redis-client.js';
import type { Metronome } from '../../time/metronome.js';
import { nextTurn } from '../../time/real-time.js';
import type { CacheListener, EntryStore, OtherCaches, PendingChanges, SourceStore } from '../entry-store.js';
import type { Intent } from '../intents.js';
import { migrateFormatOne } from '../migration/format-one.js';
import { Backlog } from './backlog.js';
import { Courier } from './courier.js';
import { IntentWatch, isAnyIntended, RedisIntent } from './redis-intents.js';
import { RedisStore } from './redis-store.js';
import { keepRegistry } from './registry-upkeep.js';
import { SharedMarks } from './shared-marks.js';
import { SourceNote } from './source-note.js';
import { Sweeper } from './sweeper.js';
import { Turns } from './turns.js';

/** For a pin whose only purpose is to catch up. */
const BRIEFLY = 1000;

/** What the Redis stores of one app share: the partitions, the marks, the backlog and the background work. */
export class RedisBackend implements OtherCaches, PendingChanges {
  private readonly backlog: Backlog = new Backlog((cache) => void this.sweeper.sweep(cache));
  private readonly marks: SharedMarks = new SharedMarks(this.backlog, (cache) => this.feedsOf(cache));
  private readonly shutdown: AbortController = new AbortController();
  private readonly sweeper: Sweeper = new Sweeper(() => this.everyPartition(), this.marks, this.shutdown.signal);
  private readonly intents: IntentWatch = new IntentWatch(this.shutdown.signal);
  private readonly opened: Map<number, Partition> = new Map();
  private readonly feeds: Map<string, readonly Feed[]> = new Map();
  private readonly defined: Set<string> = new Set();
  private readonly busy: Map<string, Turns> = new Map();
  private outages: number = 0;
  private courier: Courier | undefined;
  private memoryFeed: Feed | undefined;
  private readonly upkeep: Subscription = new Subscription();

  constructor(
    readonly client: RedisClient,
    private readonly topicNamed: (name: string) => TopicFeeds,
    private readonly metronome: Metronome,
    /** Hears of the caches that are not defined here. */
    private readonly sourceListener: CacheListener,
  ) {
    this.upkeep.add(client.outages.full$.subscribe(() => void this.sweeper.makeRoom()));
    this.upkeep.add(client.disagreed$.subscribe(() => this.onDisagreement()));
  }

  /** Those that are in use. */
  get partitions(): Partition[] {
    return [...this.opened.values()];
  }

  /** `version` is encoded. */
  open(cacheName: string, kind: string, version: string, policy: ResolvedPolicy): EntryStore {
    const name = escapeName(cacheName);
    const topic = this.topicNamed(policy.topic);
    const { staleIfError: grace, compressAbove, sourcesTag } = policy;
    const cache = { name, kind, version, grace, compressAbove, sourcesTag };
    const feeds = this.follow(name, kind, topic);
    const listen: EntryStore['listen'] = (listener) => void topic.listeners.set(name, listener);
    const turns = new Turns(name, this.busy, this.client.queueBudget, this.client.timeout);
    this.defined.add(name);
    return new RedisStore(cache, policy, turns, feeds, listen, this.marks, this.backlog);
  }

  openSource(name: string, policy: ResolvedPolicy): SourceStore {
    return {
      entries: this.open(name, 'value', '', policy),
      note: new SourceNote(this.partition(0), escapeName(name)),
      owesNothing: () => this.undelivered === 0 && !this.shutdown.signal.aborted,
    };
  }

  async invalidate(type: Invalidation, subject: string): Promise<boolean> {
    const [name, own] = [markName[type](EVERY_CACHE, subject), new Set(this.defined)];
    const deliveries = this.everyPartition().map((it) => this.backlog.invalidateInEveryCache(it, name, own));
    return (await Promise.all(deliveries)).every(Boolean);
  }

  sources(): CacheMarks[] {
    return [...this.feeds].flatMap(([cache, feeds]) =>
      this.defined.has(cache) ? [] : new CacheMarks(cache, [...feeds.keys()]),
    );
  }

  /** They stand in the first partition's registry as one cache, which is told of a tag like any other. */
  listenForMemoryCaches(listener: CacheListener & { mayHaveMissedTags(): void }): void {
    if (this.memoryFeed) return;
    const topic = this.topicNamed('default');
    topic.listeners.set(MEMORY_CACHES, listener);
    this.memoryFeed = this.followIn(this.partition(0), MEMORY_CACHES, '', topic);
    const doubts$ = merge(this.memoryFeed.losses$, missedPollsOf(this.memoryFeed, topic));
    this.upkeep.add(doubts$.subscribe(() => listener.mayHaveMissedTags()));
  }

  partition(index: number): Partition {
    const known = this.opened.get(index);
    if (known) return known;
    const partition = new Partition(this.client, index, migrateFormatOne);
    this.opened.set(index, partition);
    this.upkeep.add(() => partition.close());
    this.upkeep.add(partition.isUp$.pipe(filter(Boolean)).subscribe(() => this.backlog.deliver(partition)));
    this.upkeep.add(partition.isUp$.subscribe(() => this.outages++));
    this.upkeep.add(partition.intents$.subscribe(() => void this.intents.watch(partition)));
    this.upkeep.add(partition.isUp$.pipe(filter(Boolean)).subscribe(() => void this.intents.watch(partition, true)));
    this.upkeep.add(keepRegistry(partition, this.metronome, this.sweeper));
    return partition;
  }

  openIntent(): Intent {
    // An intent closes behind its invalidations on the same connection. One that waits its turn or is owed is not there yet.
    const afterCalls = (callback: () => void): void => {
      const ahead = [...this.busy.values()].flatMap((turns) => turns.ahead() ?? []);
      if (ahead.length === 0 && this.undelivered === 0) callback();
      else void Promise.all(ahead).then(() => this.delivered().then(callback));
    };
    return new RedisIntent(this.client.nextToken(), (index) => this.partition(index), afterCalls);
  }

  watchPending(): (marks: readonly Mark[]) => Promise<boolean> {
    const { outages } = this;
    return async (marks) => {
      const shared = marks.filter((mark) => !isPrivate(mark));
      // A tag of the whole app also reaches the `memory` caches of other processes.
      const memoryFeed = marks.some(isTagInMemory) ? this.memoryFeed : undefined;
      const partitions = new Set(shared.map((mark) => this.partition(partitionOfMark(mark))));
      if (memoryFeed) partitions.add(memoryFeed.partition);
      const reachable = [...shared, ...marks.filter(isTagInMemory).map(inEveryCache)];
      // An intent closes behind its invalidations, so they have to be heard of after this look.
      if ((await Promise.all([...partitions].map((it) => isAnyIntended(it, reachable)))).includes(true)) return true;
      if (memoryFeed && !(await this.marks.catchUp(memoryFeed, MEMORY_CACHES, BRIEFLY))) return true;
      // After an outage, other processes may still be delivering what they have kept.
      return !(await this.marks.pin(shared, BRIEFLY)) || this.outages !== outages;
    };
  }

  /** Invalidations that Redis has not confirmed. */
  get undelivered(): number {
    return this.backlog.size;
  }

  /** Resolves once there are none. */
  delivered(): Promise<void> {
    return this.backlog.delivered();
  }

  /** Lets the calls under way finish. */
  async idle(): Promise<void> {
    await Promise.all([...this.busy.values()].map((turns) => turns.idle()));
    await Promise.all(this.partitions.map((partition) => partition.idle()));
  }

  /** Returns how many invalidations are lost. Writes that are still waiting count among them. */
  async close(): Promise<number> {
    this.shutdown.abort();
    this.upkeep.unsubscribe();
    await nextTurn();
    this.backlog.close();
    this.courier?.close();
    this.client.close();
    return this.undelivered;
  }

  /** Each attempt to shake hands repeats it, and what has been carried must not go again. */
  private onDisagreement(): void {
    if (this.courier?.count !== this.client.otherCount) this.backlog.listen((...debt) => this.carry(...debt));
  }

  private carry(...debt: Parameters<Courier['carry']>): void {
    const { otherCount } = this.client;
    if (this.courier?.count !== otherCount) {
      this.courier?.close();
      this.courier = otherCount === undefined ? undefined : new Courier(this.client, otherCount);
    }
    this.courier?.carry(...debt);
  }

  private everyPartition(): Partition[] {
    return Array.from({ length: this.client.layout.partitions }, (_, index) => this.partition(index));
  }

  private feedsOf(cache: string): readonly Feed[] {
    const known = this.feeds.get(cache);
    if (known) return known;
    // Any topic would do, since the registry sends the cache's invalidations to each. Its own adds no second stream.
    const [topic = 'default'] = this.partition(0).session.registry.get(cache)?.uses.keys() ?? [];
    const feeds = this.topicNamed(decodeURIComponent(topic));
    feeds.listeners.set(cache, this.sourceListener);
    return this.follow(cache, '', feeds);
  }

  private follow(cache: string, kind: string, topic: TopicFeeds): readonly Feed[] {
    const feeds = this.everyPartition().map((partition) => this.followIn(partition, cache, kind, topic));
    this.feeds.set(cache, feeds);
    return feeds;
  }

  private followIn(partition: Partition, cache: string, kind: string, topic: TopicFeeds): Feed {
    partition.use(cache, escapeName(topic.name), kind);
    return topic.feed(partition, 'invalidations');
  }
}
