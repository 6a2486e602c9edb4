import type { CacheClass } from '../values/classes.js';
import type { CacheProvider, Source } from './caching-options.interface.js';
import { didYouMean, invalid, invalidOptions, type Named, validate, withoutUnset } from './fields.js';
import { HEAP_LIMIT } from './heap-limit.js';
import { foldName } from './names.js';
import { parseRedis, type RedisSettings } from './redis-settings.js';
import { type OptionFields, optionsSchema, type PolicyFields, policySchema, type TopicFields } from './schema.js';
import { tagOfSources } from './sources.js';

export { checkName } from './names.js';
export type { RedisSettings } from './redis-settings.js';

/** The root options, validated. Durations are milliseconds. */
export interface Settings {
  readonly redis: RedisSettings | undefined;
  /** Empty only when there is no Redis. */
  readonly appName: string;
  readonly enabled: boolean;
  readonly followTransactions: boolean;
  readonly clients: readonly unknown[];
  readonly sources: readonly Source[];
  /** Stands for the sources, on each entry that is loaded while they are watched. */
  readonly sourcesTag: string | undefined;
  readonly timeout: number;
  readonly shutdownTimeout: number;
  readonly localMaxBytes: number;
  readonly classes: readonly CacheClass[];
  readonly defaultPolicy: PolicyFields | undefined;
  readonly policies: ReadonlyMap<string, Named<PolicyFields>>;
  readonly providers: OptionFields['providers'];
  readonly streams: TopicFields | undefined;
  readonly topics: ReadonlyMap<string, Named<TopicFields>>;
}

export interface ResolvedRehydrate {
  readonly threshold: number;
  readonly baseCooldown: number;
  readonly maxCooldown: number;
  readonly timeoutFraction: number;
}

export interface ResolvedAudit {
  readonly share: number;
  readonly isStrict: boolean;
  /** How long an invalidation may take to arrive. */
  readonly bound: number;
  readonly replicaLag: number;
}

export interface ResolvedPolicy {
  /** The root option. */
  readonly enabled: boolean;
  readonly sourcesTag: string | undefined;
  readonly provider: CacheProvider;
  readonly topic: string;
  /** The policy's, else the provider's default. The one-hour floor is left to the write path. */
  readonly ttl: number | undefined;
  /** 0 for none. */
  readonly jitter: number;
  /** `Infinity` for none. */
  readonly localTtl: number;
  readonly localTtlDisconnected: number;
  readonly localMaxEntries: number;
  readonly localMaxBytes: number;
  readonly nullTtl: number | undefined;
  readonly loadTimeout: number | undefined;
  readonly lock: { readonly distributed: boolean; readonly wait: number; readonly expiry: number };
  readonly rehydrate: ResolvedRehydrate | undefined;
  /** 0 for none. */
  readonly replicaLag: number;
  readonly scopedKeys: boolean;
  readonly staleIfError: number;
  readonly softTimeout: number | undefined;
  readonly values: 'frozen' | 'copy';
  /** In bytes. `Infinity` for no compression. */
  readonly compressAbove: number;
  readonly audit: ResolvedAudit | undefined;
  /** `audit` is switched off by name, which says that the loaders may have side effects. */
  readonly refusesAudit: boolean;
}

export interface ResolvedTopic {
  readonly pollInterval: number;
  /** The cadence while the doorbell is live. */
  readonly livePollInterval: number;
  readonly notifyEnabled: boolean;
  readonly maxLength: number;
  readonly maxBytes: number;
  /** May be `Infinity`. */
  readonly maxAge: number;
  readonly pollBatchSize: number;
  readonly consumerGroup: string | undefined;
}

const SECOND = 1000;
const NEEDS_REDIS = 'needs Redis, and the redis option is not set.';

export function parseOptions(input: unknown): Settings {
  const options = validate(optionsSchema, input, 'caching options') ?? {};
  const redis = 'redis' in options ? parseRedis(options.redis) : undefined;
  if (redis && !options.appName) {
    throw invalidOptions("appName is required with redis. It keeps this app's keys apart from those of others.");
  }
  const settings: Settings = {
    redis,
    appName: options.appName ?? '',
    enabled: options.enabled ?? true,
    followTransactions: options.followTransactions ?? true,
    clients: options.clients ?? [],
    sources: options.sources ?? [],
    sourcesTag: tagOfSources(options.sources ?? []),
    timeout: options.timeout ?? SECOND,
    shutdownTimeout: options.shutdownTimeout ?? 10 * SECOND,
    localMaxBytes: options.localMaxBytes ?? HEAP_LIMIT / 4,
    classes: (options.classes ?? []) as CacheClass[],
    defaultPolicy: options.defaultPolicy,
    policies: options.policies ?? new Map(),
    providers: options.providers,
    streams: options.streams,
    topics: options.topics ?? new Map(),
  };

  // A name that is first used at run time must not be the first to reveal a mistake.
  checkProvider(settings, settings.defaultPolicy, 'defaultPolicy');
  for (const { name, options: policy } of settings.policies.values())
    checkProvider(settings, policy, `policies.${name}`);
  completeTopic(overlay(settings.streams), 'streams');
  for (const { name } of settings.topics.values()) resolveTopic(settings, name);
  return settings;
}

/** `policy` is the one from the cache's definition, not yet validated. */
export function resolvePolicy(settings: Settings, name: string, policy: unknown): ResolvedPolicy {
  const subject = `policy of the cache "${name}"`;
  const layers = [
    settings.defaultPolicy,
    validate(policySchema, policy, subject, ['policy']),
    settings.policies.get(foldName(name))?.options,
  ];
  const merged = overlay(...layers);
  const provider = merged.provider ?? (settings.redis ? 'multilayer' : 'memory');
  if (provider !== 'memory' && !settings.redis) throw invalid(subject, `provider "${provider}" ${NEEDS_REDIS}`);
  const softTimeout = finiteOrUnset(merged.softTimeout);
  if (softTimeout && !merged.staleIfError) {
    throw invalid(subject, 'softTimeout needs staleIfError, which keeps the expired value that it answers with.');
  }
  const lock = overlay(...layers.map((layer) => layer?.lock));
  const compress = overlay(...layers.map((layer) => layer?.compress || undefined));
  const { topic = 'default', replicaLag = 0, audit } = merged;
  const bound = resolveTopic(settings, topic).livePollInterval + settings.timeout;
  const isStrict = audit === 'strict';
  return {
    enabled: settings.enabled,
    sourcesTag: settings.sourcesTag,
    provider,
    topic,
    ttl: merged.ttl ?? settings.providers?.[provider]?.defaultTtl,
    jitter: merged.jitter ?? 0,
    localTtl: merged.localTtl ?? Infinity,
    localTtlDisconnected: merged.localTtlDisconnected ?? 5 * SECOND,
    localMaxEntries: merged.localMaxEntries ?? 10_000,
    localMaxBytes: merged.localMaxBytes ?? 64 * 2 ** 20,
    nullTtl: merged.nullTtl,
    loadTimeout: finiteOrUnset(merged.loadTimeout),
    lock: { distributed: true, wait: 5 * SECOND, expiry: 5 * SECOND, ...lock },
    rehydrate: merged.rehydrate
      ? completeRehydrate(overlay(...layers.map((layer) => layer?.rehydrate || undefined)), subject)
      : undefined,
    replicaLag,
    scopedKeys: merged.scopedKeys ?? false,
    staleIfError: merged.staleIfError ?? 0,
    softTimeout,
    values: merged.values ?? 'frozen',
    compressAbove: merged.compress ? (compress.above ?? 4096) : Infinity,
    audit: audit ? { share: isStrict ? 1 : audit, isStrict, bound, replicaLag } : undefined,
    refusesAudit: audit !== undefined && !audit,
  };
}

export function resolveTopic(settings: Settings, name: string): ResolvedTopic {
  const own = settings.topics.get(foldName(name));
  return completeTopic(overlay(settings.streams, own?.options), `topics.${own?.name ?? name}`);
}

/** One warning for each name in `policies` and `topics` that nothing has. */
export function unmatchedNames(
  settings: Settings,
  cacheNames: readonly string[],
  topicNames: readonly string[],
): string[] {
  return [
    ...unmatched(settings.policies, cacheNames, 'policies', 'cache'),
    ...unmatched(settings.topics, topicNames, 'topics', 'topic'),
  ];
}

function unmatched(
  configured: ReadonlyMap<string, Named<unknown>>,
  names: readonly string[],
  path: string,
  what: string,
): string[] {
  const known = new Set(names.map(foldName));
  return [...configured.values()]
    .filter(({ name }) => !known.has(foldName(name)))
    .map(({ name }) => `${path}.${name} matches no ${what} so far.${didYouMean(name, names)}`);
}

/** Later layers win, field by field, where they are set. */
function overlay<Layer extends object>(...layers: (Layer | undefined)[]): Partial<Layer> {
  return Object.assign({}, ...layers.map((layer) => withoutUnset(layer ?? {}))) as Partial<Layer>;
}

function finiteOrUnset(timeout: number | undefined): number | undefined {
  return timeout === Infinity ? undefined : timeout;
}

function checkProvider(settings: Settings, policy: PolicyFields | undefined, path: string): void {
  const provider = policy?.provider ?? 'memory';
  if (provider !== 'memory' && !settings.redis) throw invalidOptions(`${path}.provider "${provider}" ${NEEDS_REDIS}`);
}

function completeRehydrate(fields: Partial<ResolvedRehydrate>, subject: string): ResolvedRehydrate {
  const rehydrate = {
    threshold: 0.75,
    baseCooldown: 5 * SECOND,
    maxCooldown: 300 * SECOND,
    timeoutFraction: 0.5,
    ...fields,
  };
  if (rehydrate.baseCooldown > rehydrate.maxCooldown) {
    throw invalid(
      subject,
      `rehydrate.baseCooldown must be at most rehydrate.maxCooldown (${rehydrate.maxCooldown} ms).`,
    );
  }
  return rehydrate;
}

function completeTopic(fields: TopicFields, path: string): ResolvedTopic {
  const pollInterval = fields.pollInterval ?? 250;
  // Whoever sets `pollInterval` has chosen a bound on staleness, which a live doorbell must not loosen.
  const livePollInterval = fields.notifiedPollInterval ?? fields.pollInterval ?? 5 * SECOND;
  if (livePollInterval < pollInterval) {
    throw invalidOptions(
      `${path}.notifiedPollInterval (${livePollInterval} ms) must be at least its pollInterval (${pollInterval} ms).`,
    );
  }
  return {
    pollInterval,
    livePollInterval,
    notifyEnabled: fields.notifyEnabled ?? true,
    maxLength: fields.maxLength ?? 32_768,
    maxBytes: fields.maxBytes ?? 8 * 2 ** 20,
    maxAge: fields.maxAge ?? 3600 * SECOND,
    pollBatchSize: fields.pollBatchSize ?? 4096,
    consumerGroup: fields.consumerGroup,
  };
}
