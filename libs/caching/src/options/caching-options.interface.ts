import type { RedisOptions as ClientOptions } from 'ioredis';
import type { CacheClass } from '../values/classes.js';
import type { Duration } from './duration.js';

/** A database that tells the cache of its changes. `postgres` in the subpath `/postgres` makes one. */
export interface Source {
  /** Stands for it in `health()`, and in every process of the app. */
  readonly name: string;
  /** What it watches. An entry that was loaded under another coverage is a miss. */
  readonly coverage: string;
}

/** Checked once, at start-up. Any value may also arrive as a string, from the environment or from YAML. */
export interface CachingOptions {
  /**
   * A `redis://` or `rediss://` URL, or connection options. Left out or `false`: memory only.
   * Present but `undefined` or empty, as from a missing environment variable: a start-up error.
   */
  redis?: string | false | RedisOptions;
  /** The prefix of everything in Redis. Required with `redis`. */
  appName?: string;
  /** `false`: value and hash reads miss, loaders run, and writes act as removals. Default: `true`. */
  enabled?: boolean;
  /** Whether to follow the transactions of the TypeORM and Prisma clients among the providers. Default: `true`. */
  followTransactions?: boolean;
  /** Database clients to follow from the start, as `CacheFactory.followTransactions` does. */
  clients?: readonly object[] | null;
  /** Databases that tell the cache of their changes, such as `postgres({ url })`. */
  sources?: readonly Source[] | null;
  /** How long a small call waits on Redis. A large transfer gets longer. Default: `'1s'`. */
  timeout?: Duration | null;
  /** How long shutdown keeps trying to deliver invalidations that Redis has not confirmed. Default: `'10s'`. */
  shutdownTimeout?: Duration | null;
  /** The estimated heap that the L1s of all caches may take together. Default: a quarter of the heap limit. */
  localMaxBytes?: number | null;
  /** Listed in every cache and topic, beside the `classes` of its definition. */
  classes?: readonly CacheClass[] | null;
  /** Under every cache's policy. */
  defaultPolicy?: CachePolicy;
  /** Per cache name. Outranks the `policy` given to `forFeature`. */
  policies?: Record<string, CachePolicy>;
  /** The lifetime of a provider's entries where neither the call nor the policy names one. */
  providers?: Partial<Record<CacheProvider, { defaultTtl?: Duration | null }>>;
  /** Options for every topic. */
  streams?: TopicOptions;
  /** Per topic name. Outranks `streams`, field by field. */
  topics?: Record<string, TopicOptions>;
}

/** `memory` is this process alone. `redis` and `multilayer` share entries, and the latter keeps local copies. */
export type CacheProvider = 'memory' | 'redis' | 'multilayer';

/** Fields merge one by one: `policies[name]`, then `forFeature`, then `defaultPolicy`. `null` inherits. */
export interface CachePolicy {
  /** Default: `'multilayer'` with Redis, else `'memory'`. */
  provider?: CacheProvider | null;
  /** The topic that carries the cache's invalidations. Default: `'default'`. */
  topic?: string | null;
  /** An entry's lifetime. Default: the provider's `defaultTtl`, else one hour. */
  ttl?: Duration | null;
  /** Adds a random `[0, jitter)` to each lifetime that the caller did not name. */
  jitter?: Duration | null;
  /** A cap on the life of the local copy. */
  localTtl?: Duration | null;
  /** The cap while invalidations may be going unheard. Default: `'5s'`. */
  localTtlDisconnected?: Duration | null;
  /** Default: 10,000. */
  localMaxEntries?: number | null;
  /** Of estimated heap. Default: 64 MiB. */
  localMaxBytes?: number | null;
  /** When set, a loader's `null` is cached for this long. */
  nullTtl?: Duration | null;
  /** Aborts the loader's signal, and rejects with `CacheLoadTimeoutError`. */
  loadTimeout?: Duration | null;
  /** One load per key across processes. */
  lock?: LockOptions | null;
  /** Refreshes an entry in the background when it is read late in its life. Default: `false`. */
  rehydrate?: boolean | RehydrateOptions | null;
  /** For this long past expiry, `getOrAdd` answers with the expired value when the loader fails. */
  staleIfError?: Duration | null;
  /** A value that is loaded within this time of its invalidation lives only until that time is over. */
  replicaLag?: Duration | null;
  /** Says that the keys tell apart callers whom a source answers differently, as under row-level security. */
  scopedKeys?: boolean;
  /** Gives the same answer when the loader outlasts this. Needs `staleIfError`. */
  softTimeout?: Duration | null;
  /** `'frozen'`, the default: callers share one read-only value. `'copy'`: each gets its own. */
  values?: 'frozen' | 'copy' | null;
  /** Compresses large values and hash fields in Redis. Every process can read them. Default: `false`. */
  compress?: boolean | CompressOptions | null;
  /** The share of hits to check against their loader, such as `0.01`. `'strict'`, for tests, checks each at once. Default: `false`. */
  audit?: number | 'strict' | false | null;
}

export interface CompressOptions {
  /** A value of up to this many bytes is left as it is. Default: 4096. */
  above?: number | null;
}

export interface LockOptions {
  /** `false`: each process loads for itself. Default: `true`. */
  distributed?: boolean | null;
  /** The longest wait for another process's load. Default: `'5s'`. */
  wait?: Duration | null;
  /** The longest that a dead holder delays others. Default: `'5s'`. */
  expiry?: Duration | null;
}

export interface RehydrateOptions {
  /** The share of the lifetime after which a hit starts a refresh. Default: 0.75. */
  threshold?: number | null;
  /** The pause after a first failure. Default: `'5s'`. */
  baseCooldown?: Duration | null;
  /** The longest pause after repeated failures. Default: `'5m'`. */
  maxCooldown?: Duration | null;
  /** The share of the lifetime that a refresh may take, and at least a second. Default: 0.5. */
  timeoutFraction?: number | null;
}

export interface TopicOptions {
  /** The cadence whenever the doorbell is not confirmed live. Default: `'250ms'`. */
  pollInterval?: Duration | null;
  /** The cadence while it is. Default: `pollInterval` where that is set, else `'5s'`. */
  notifiedPollInterval?: Duration | null;
  /** Ring and listen. Default: `true`. */
  notifyEnabled?: boolean | null;
  /** An approximate cap on the stream's entries. Default: 32,768. */
  maxLength?: number | null;
  /** An approximate cap on the events that a topic keeps, and on its invalidations in each partition. Default: 8 MiB. */
  maxBytes?: number | null;
  /** Older entries are trimmed. Default: `'1h'`. */
  maxAge?: Duration | null;
  /** Entries per read. Default: 4,096. */
  pollBatchSize?: number | null;
  /** A name that is stable for one process. With it, a restarted process resumes its events where it stopped. */
  consumerGroup?: string | null;
}

export interface RedisAddress {
  host: string;
  port: number;
}

/** The ioredis options that are passed on. Those that govern retries, queues and timeouts belong to the library. */
export type PassedClientOption =
  | 'host'
  | 'port'
  | 'path'
  | 'family'
  | 'username'
  | 'password'
  | 'db'
  | 'protocol'
  | 'connectTimeout'
  | 'keepAlive'
  | 'noDelay'
  | 'connectionName'
  | 'disableClientInfo'
  | 'clientInfoTag'
  | 'showFriendlyErrorStack'
  | 'natMap'
  | 'sentinelUsername'
  | 'sentinelPassword'
  | 'sentinelTLS';

/** What `redis.credentials` gives. */
export interface RedisCredentials {
  /** Default: `redis.username`. */
  username?: string;
  password: string;
  /** A date or epoch milliseconds. Open connections log in again before then. */
  expiresAt?: Date | number;
}

/** Name the server in one way: `url`, `host` and `port`, `path`, `cluster`, or `sentinels` with `name`. */
export interface RedisOptions extends Pick<ClientOptions, PassedClientOption> {
  url?: string;
  /** Some nodes of a Redis Cluster, as a list or as `'host:port,host:port'`. */
  cluster?: readonly (RedisAddress | string)[] | string;
  /** The sentinels, in the same forms. */
  sentinels?: readonly (RedisAddress | string)[] | string;
  /** The name under which the sentinels know the master. */
  name?: string;
  /** Goes before `appName` in every key and channel. */
  keyPrefix?: string;
  /** How many parts the keys are spread in over a cluster, from 1 to 1,024. Every process must agree. */
  partitions?: number;
  /** In place of `password`, for one that expires. It is asked for each new connection, and before `expiresAt`. */
  credentials?: () => Promise<RedisCredentials> | RedisCredentials;
  /** `true`, or the options of `tls.connect`. */
  tls?: boolean | ClientOptions['tls'];
}
