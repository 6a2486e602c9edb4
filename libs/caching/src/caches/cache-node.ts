import type { Observable } from 'rxjs';
import { CacheConfigurationError } from '../errors.js';
import { resolvePolicy, resolveTopic, type Settings } from '../options/settings.js';
import { Network } from '../redis/network.js';
import type { Partition } from '../redis/partition.js';
import { Reporter } from '../reporting/reporter.js';
import type { CacheEvent, CacheLogger, CacheTracer, CachingHealth } from '../reporting/reporting.interface.js';
import type { TimeProvider } from '../time/time-provider.js';
import { EventTopic } from '../topics/event-topic.js';
import { Metronome } from '../topics/metronome.js';
import { type Environment, TopicStream } from '../topics/topic-stream.js';
import type { Topic } from '../topics/topic.interface.js';
import { ValueCodec } from '../values/codec.js';
import type { BaseCache, CacheDefinition, CacheKind } from './cache.interface.js';
import { CoreCache } from './core-cache.js';
import { checkAgreement, checkDefinition, versionOf } from './definitions.js';
import { CoreHashCache } from './hash-cache.js';
import { serverHealth } from './server-health.js';
import { CoreSetCache } from './set-cache.js';
import type { Tiers } from './tiers.js';
import { CoreValueCache } from './value-cache.js';

const MOST_CACHES = 1000;
const CACHE_CLASSES = { value: CoreValueCache, hash: CoreHashCache, set: CoreSetCache };

interface Defined<T> {
  readonly definition: CacheDefinition;
  readonly instance: T;
}

/** One app's caches and topics, and their connections. It knows nothing of Nest. */
export class CacheNode {
  readonly events$: Observable<CacheEvent>;

  private readonly environment: Environment;
  private readonly definedCaches: Map<string, Defined<CoreCache<unknown>>> = new Map();
  private readonly definedTopics: Map<string, Defined<EventTopic<unknown>>> = new Map();
  private readonly streams: Map<string, TopicStream> = new Map();
  private readonly groups: Promise<void>[] = [];
  private closing: Promise<void> | undefined;

  constructor(
    private readonly settings: Settings,
    time: TimeProvider,
    logger: CacheLogger,
  ) {
    const { redis, appName, timeout } = settings;
    const reporter = new Reporter(logger);
    const network = redis && new Network(redis, appName, timeout, reporter, time);
    this.environment = { time, reporter, network, metronome: new Metronome(time) };
    this.events$ = reporter.events$;
    if (!network) logger.log('No Redis is configured, so the caches live in this process alone.');
  }

  /** The same definition again gives the same instance. */
  define(definition: CacheDefinition): BaseCache | Topic {
    checkDefinition(definition);
    if (definition.kind !== 'topic')
      return this.once(this.definedCaches, definition, () => this.createCache(definition));
    return this.once(this.definedTopics, definition, () => {
      const topic = this.createTopic(definition);
      this.groups.push(topic.joinGroup());
      return topic;
    });
  }

  find(name: string): BaseCache | undefined {
    return this.definedCaches.get(name)?.instance;
  }

  topic(name: string): Topic {
    const definition: CacheDefinition = this.definedTopics.get(name)?.definition ?? { name, kind: 'topic' };
    checkDefinition(definition);
    return this.once(this.definedTopics, definition, () => this.createTopic(definition));
  }

  caches(): BaseCache[] {
    return [...this.definedCaches.values()].map(({ instance }) => instance);
  }

  /** With those that caches name and, being in memory, do not use. */
  topicNames(): string[] {
    return [...new Set([...this.streams.keys(), ...this.allTiers().map(({ policy }) => policy.topic)])];
  }

  trace(tracer: CacheTracer | undefined): void {
    this.environment.reporter.tracer = tracer;
  }

  /** Resolves once the first connections are open or have failed, so that no event published after it is missed. */
  async started(): Promise<void> {
    await Promise.all([...this.partitions().map((partition) => partition.settled()), ...this.groups]);
  }

  health(): CachingHealth {
    const { network } = this.environment;
    const servers = network ? serverHealth(this.partitions(), network.outages) : [];
    const up = servers.filter((server) => server.up).length;
    const reachable = up === servers.length ? 'up' : up > 0 ? 'degraded' : 'down';
    return {
      redis: servers.length === 0 ? 'none' : reachable,
      servers,
      topics: Object.fromEntries([...this.streams].map(([name, stream]) => [name, stream.health()])),
      undeliveredInvalidations: this.allTiers().reduce((sum, { redis }) => sum + (redis?.backlog.size ?? 0), 0),
    };
  }

  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private async shutDown(): Promise<void> {
    const { network, reporter } = this.environment;
    for (const { instance } of this.definedTopics.values()) instance.close();
    if (network) await this.finishWithin(this.settings.timeout);
    const lost = this.health().undeliveredInvalidations;
    if (lost > 0) {
      reporter.logger.error(
        `${lost} ${lost === 1 ? 'invalidation' : 'invalidations'} could not be delivered before shutdown. The old values may be served until they expire.`,
      );
    }
    for (const { redis, local } of this.allTiers()) {
      redis?.backlog.close();
      local.clear();
      local.store.close();
    }
    for (const stream of this.streams.values()) stream.close();
    network?.close();
    reporter.close();
  }

  private async finishWithin(timeout: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const finished = Promise.all([
      ...this.partitions().map((partition) => partition.idle()),
      ...this.allTiers().map(async ({ redis }) => redis?.finish()),
    ]);
    await Promise.race([finished, new Promise((resolve) => (timer = setTimeout(resolve, timeout)))]);
    clearTimeout(timer);
    // Writes that are still waiting count as undelivered too.
    for (const partition of this.partitions()) partition.close();
    await new Promise(setImmediate);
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

  private createCache(definition: CacheDefinition): CoreCache<unknown> {
    const { name, schema } = definition;
    const { settings, environment } = this;
    const kind = (definition.kind ?? 'value') as CacheKind;
    const policy = resolvePolicy(settings, name, definition.policy);
    const codec = new ValueCodec(definition.classes);
    const topic = policy.provider === 'memory' ? undefined : this.stream(policy.topic);
    const version = versionOf(definition);
    const blueprint = { name, kind, version, policy, schema, enabled: settings.enabled, environment, topic };
    return new CACHE_CLASSES[kind](blueprint, codec) as CoreCache<unknown>;
  }

  private createTopic({ name, classes, schema }: CacheDefinition): EventTopic<unknown> {
    const codec = new ValueCodec(classes);
    return new EventTopic(this.stream(name), codec, schema);
  }

  private stream(name: string): TopicStream {
    const stream = this.streams.get(name) ?? new TopicStream(name, resolveTopic(this.settings, name), this.environment);
    this.streams.set(name, stream);
    if (this.closing) void this.closing.then(() => stream.close());
    return stream;
  }

  private partitions(): Partition[] {
    return [...this.streams.values()].flatMap(({ feeds }) => [...feeds.values()].map(({ partition }) => partition));
  }

  private allTiers(): Tiers<unknown>[] {
    return [...this.definedCaches.values()].map(({ instance }) => CoreCache.tiersOf(instance));
  }
}
