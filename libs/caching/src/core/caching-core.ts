import type { Observable } from 'rxjs';
import { Audits } from '../audit/audits.js';
import type { BaseCache, Cache, CacheDefinition } from '../caches/cache.interface.js';
import { AppTags } from '../coherence/app-tags.js';
import { CallContext } from '../coherence/call-context.js';
import { Changes } from '../coherence/changes.js';
import { SourceListener } from '../coherence/invalidator.js';
import { LoaderWatch } from '../coherence/loader-watch.js';
import { Pins } from '../coherence/pins.js';
import { TransactionManager } from '../coherence/transaction-manager.js';
import { followDataLoader, isDataLoaderClass, loadedDataLoaders } from '../databases/dataloader.js';
import { followClient } from '../databases/follow-client.js';
import { CacheConfigurationError } from '../errors.js';
import { EventTopic } from '../events/event-topic.js';
import type { Topic } from '../events/topic.interface.js';
import { TopicFeeds } from '../invalidation/topic-feeds.js';
import { LocalBudget } from '../local/local-budget.js';
import { CacheMarks, EVERY_CACHE } from '../local/marks.js';
import { parseTag } from '../options/call-options.js';
import { type RedisSettings, resolvePolicy, resolveTopic, type Settings } from '../options/settings.js';
import { resolveStream, type StreamSettings } from '../redis/partition/stream.js';
import { RedisClient } from '../redis/redis-client.js';
import { serverHealth } from '../redis/server-health.js';
import { Reporter } from '../reporting/reporter.js';
import type { CacheEvent, CacheLogger, CacheTracer, CachingHealth } from '../reporting/reporting.interface.js';
import { RedisBackend } from '../store/redis/redis-backend.js';
import { Metronome } from '../time/metronome.js';
import { nextTurn, performance, within } from '../time/real-time.js';
import { SteadyClock } from '../time/steady-clock.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { CacheClass } from '../values/classes.js';
import { ValueCodec } from '../values/codec.js';
import { AppSources } from './app-sources.js';
import { type AppParts, createCache, type CreatedCache } from './create-cache.js';
import { checkAgreement, checkDefinition } from './definitions.js';

const MOST_CACHES = 1000;

interface Defined<T> {
  readonly definition: CacheDefinition;
  readonly instance: T;
}

/** One app's caches and topics, and their connections. It knows nothing of Nest. */
export class CachingCore {
  readonly events$: Observable<CacheEvent>;
  readonly context: CallContext = new CallContext();
  readonly transactions: TransactionManager;
  readonly loaders: LoaderWatch;

  private readonly changes: Changes = new Changes(this.context);
  private readonly reporter: Reporter;
  private readonly time: SteadyClock;
  private readonly metronome: Metronome;
  private readonly redis: RedisBackend | undefined;
  private readonly sources: AppSources | undefined;
  private readonly parts: AppParts;
  private readonly definedCaches: Map<string, Defined<CreatedCache>> = new Map();
  private readonly definedTopics: Map<string, Defined<EventTopic<unknown>>> = new Map();
  private readonly feeds: Map<string, TopicFeeds> = new Map();
  private readonly groups: Promise<void>[] = [];
  private readonly unfollows: Set<() => void> = new Set();
  private closing: Promise<void> | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly appTime: TimeProvider,
    logger: CacheLogger,
  ) {
    // A mistake in the root's classes must not wait for the first cache.
    new ValueCodec(settings.classes);
    this.reporter = new Reporter(logger);
    this.time = new SteadyClock(appTime);
    this.metronome = new Metronome(this.time);
    this.redis = settings.redis && this.connect(settings.redis);
    const { redis, changes, reporter, time } = this;
    this.transactions = new TransactionManager(changes, () => redis?.openIntent());
    this.loaders = new LoaderWatch(changes, logger, time);
    for (const type of loadedDataLoaders()) this.followTransactions(type);
    const everyCache = new CacheMarks(EVERY_CACHE, [...Array(redis?.client.layout.partitions ?? 1).keys()]);
    const [appTags, budget] = [new AppTags(changes, everyCache, redis), new LocalBudget(settings.localMaxBytes)];
    this.events$ = this.reporter.events$;
    const dropLoaded = (): Promise<boolean> =>
      this.context.outside(() => this.invalidateTag(settings.sourcesTag as string));
    if (settings.sources.length > 0)
      this.sources = new AppSources(
        settings,
        redis,
        changes,
        this.transactions,
        this.loaders,
        time,
        logger,
        dropLoaded,
      );
    const audits = new Audits(changes, [this.transactions, this.sources ?? [], redis ?? []].flat());
    this.parts = {
      redis,
      changes,
      loaders: this.loaders,
      appTags,
      audits,
      pins: new Pins(changes),
      budget,
      reporter,
      time,
    };
    if (!this.redis) logger.log('No Redis is configured, so the caches live in this process alone.');
  }

  /** The same definition again gives the same instance. */
  define(definition: CacheDefinition): BaseCache | Topic {
    checkDefinition(definition);
    if (definition.kind !== 'topic')
      return this.once(this.definedCaches, definition, () => this.createCache(definition)).cache;
    return this.once(this.definedTopics, definition, () => {
      const topic = this.createTopic(definition);
      this.groups.push(topic.joinGroup());
      return topic;
    });
  }

  /** A bare name refers to the cache already defined under it, or else to a new value cache. */
  get(feature: string | CacheDefinition): BaseCache | Topic {
    return typeof feature === 'string' ? (this.find(feature) ?? this.define({ name: feature })) : this.define(feature);
  }

  find(name: string): BaseCache | undefined {
    return this.definedCaches.get(name)?.instance.cache;
  }

  topic(name: string): Topic {
    const definition: CacheDefinition = this.definedTopics.get(name)?.definition ?? { name, kind: 'topic' };
    checkDefinition(definition);
    return this.once(this.definedTopics, definition, () => this.createTopic(definition));
  }

  caches(): BaseCache[] {
    return [...this.definedCaches.values()].map(({ instance }) => instance.cache);
  }

  /** With those that caches name and, being in memory, do not use. */
  topicNames(): string[] {
    return [
      ...new Set([...this.feeds.keys(), ...[...this.definedCaches.values()].map(({ instance }) => instance.topic)]),
    ];
  }

  followTransactions(client: unknown): () => void {
    const unfollow = isDataLoaderClass(client)
      ? followDataLoader(client, this.loaders)
      : followClient(client, this.transactions, this.loaders);
    if (this.closing) unfollow();
    else this.unfollows.add(unfollow);
    return () => {
      this.unfollows.delete(unfollow);
      unfollow();
    };
  }

  /** Reaches every value and hash cache of the app, also those that only other processes define. */
  async invalidateTag(tag: string): Promise<boolean> {
    const encoded = parseTag(tag);
    const own = this.caches().flatMap((cache) => (cache.kind === 'set' ? [] : (cache as Cache).invalidateTag(tag)));
    return (await Promise.all([...own, this.parts.appTags.invalidate(encoded)])).every(Boolean);
  }

  trace(tracer: CacheTracer | undefined): void {
    this.reporter.tracer = tracer;
  }

  /**
   * Resolves once the first connections are open or have failed, so that no event published after it is missed.
   * Rejects if a source is not set up as it has to be.
   */
  async started(): Promise<void> {
    await this.sources?.verify();
    await Promise.all([...(this.redis?.partitions ?? []).map((partition) => partition.settled()), ...this.groups]);
  }

  health(): CachingHealth {
    const { redis } = this;
    const servers = redis ? serverHealth(redis.partitions, redis.client.outages) : [];
    const up = servers.filter((server) => server.up).length;
    const isDegraded = servers.some(({ server }) => redis?.client.outages.isDegraded(server));
    const reachable = up === servers.length && !isDegraded ? 'up' : up > 0 ? 'degraded' : 'down';
    return {
      redis: servers.length === 0 ? 'none' : reachable,
      servers,
      topics: Object.fromEntries([...this.feeds].map(([name, feeds]) => [name, feeds.health()])),
      undeliveredInvalidations: redis?.undelivered ?? 0,
      ...(this.sources && { sources: this.sources.health() }),
    };
  }

  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private async shutDown(): Promise<void> {
    const { redis, reporter } = this;
    for (const unfollow of this.unfollows) unfollow();
    for (const { instance } of this.definedTopics.values()) instance.close();
    const { timeout, shutdownTimeout } = this.settings;
    const began = performance.now();
    await within(timeout, this.sources?.close());
    await within(Math.max(timeout, shutdownTimeout), redis?.idle());
    // The writes that have just failed join the backlog within this turn.
    await nextTurn();
    await within(shutdownTimeout - (performance.now() - began), redis?.delivered());
    for (const feeds of this.feeds.values()) feeds.close();
    const lost = (await redis?.close()) ?? 0;
    if (lost > 0) {
      reporter.logger.error(
        `${lost} ${lost === 1 ? 'invalidation' : 'invalidations'} could not be delivered before shutdown. The old values may be served until they expire.`,
      );
    }
    for (const { instance } of this.definedCaches.values()) instance.close();
    reporter.close();
  }

  private connect(server: RedisSettings): RedisBackend {
    const { appName, timeout } = this.settings;
    const streamSettingsOf = (topic: string): StreamSettings => resolveStream(this.settings, topic);
    const client = new RedisClient(server, appName, timeout, streamSettingsOf, this.reporter, this.appTime);
    return new RedisBackend(client, (topic) => this.feedsOf(topic), this.metronome, new SourceListener(this.changes));
  }

  private once<T>(defined: Map<string, Defined<T>>, definition: CacheDefinition, create: () => T): T {
    const { name } = definition;
    const known = defined.get(name);
    if (known) {
      checkAgreement(known.definition, definition, ({ policy }) => resolvePolicy(this.settings, name, policy));
      return known.instance;
    }
    if (defined.size >= MOST_CACHES) {
      throw new CacheConfigurationError(
        `An app may have at most ${MOST_CACHES} caches, and as many topics. Put what varies in the key, not in the name.`,
      );
    }
    const instance = create();
    defined.set(name, { definition, instance });
    return instance;
  }

  private createCache(definition: CacheDefinition): CreatedCache {
    if (this.settings.sources.some(({ name }) => name === definition.name))
      throw new CacheConfigurationError(`A source has the name "${definition.name}". Give the cache another.`);
    const policy = resolvePolicy(this.settings, definition.name, definition.policy);
    const classes = this.classesOf(definition);
    return createCache({ ...definition, classes }, policy, this.parts);
  }

  private createTopic(definition: CacheDefinition): EventTopic<unknown> {
    const { name, schema } = definition;
    const codec = new ValueCodec(this.classesOf(definition));
    const partition = this.redis?.partition(this.redis.client.layout.partitionOfEvents(name));
    return new EventTopic(this.feedsOf(name), partition, codec, schema, this.reporter.logger);
  }

  /** The definition's own entry for a class outranks the root's. */
  private classesOf({ classes = [] }: CacheDefinition): readonly CacheClass[] {
    const typeOf = (entry: CacheClass): unknown => (entry as { type?: unknown } | null)?.type ?? entry;
    if (!Array.isArray(classes)) return classes;
    const own = new Set(classes.map(typeOf));
    return [...this.settings.classes.filter((entry) => !own.has(typeOf(entry))), ...classes];
  }

  private feedsOf(topic: string): TopicFeeds {
    const feeds =
      this.feeds.get(topic) ??
      new TopicFeeds(
        topic,
        resolveTopic(this.settings, topic),
        this.time,
        this.metronome,
        this.changes.joint,
        this.reporter,
      );
    this.feeds.set(topic, feeds);
    if (this.closing) void this.closing.then(() => feeds.close());
    return feeds;
  }
}
