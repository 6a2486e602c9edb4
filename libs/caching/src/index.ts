export { type CachingAsyncOptions, CachingModule, type CachingOptionsFactory } from './module/caching.module.js';
export { cachingConfig } from './module/caching.config.js';
export { CacheFactory } from './module/cache-factory.js';
export type { Caching } from './core/caching.js';
export { type CacheHandle, type CacheOf, defineCache } from './core/cache-handle.js';
export { TopicFactory } from './module/topic-factory.js';
export { getCacheToken, getTopicToken, InjectCache, InjectTopic } from './module/tokens.js';

export {
  BaseCache,
  type BatchLoader,
  type BatchLoadOptions,
  Cache,
  type CacheDefinition,
  type CacheEntry,
  type CacheKind,
  type CacheStats,
  HashCache,
  type HashEntry,
  type HashFields,
  type HashMetadata,
  type HashWriteOptions,
  type LifetimeOptions,
  type LoadContext,
  type Loader,
  type LoadOptions,
  SetCache,
  type WriteOptions,
} from './caches/cache.interface.js';
export { Topic, type TopicGap } from './events/topic.interface.js';
export type { CacheClass, CacheClassCodec } from './values/classes.js';
export type { Frozen, FrozenFields } from './values/frozen.js';
export type { CacheKey } from './values/keys.js';

export type {
  CachePolicy,
  CacheProvider,
  CachingOptions,
  Source,
  CompressOptions,
  LockOptions,
  RedisAddress,
  RedisCredentials,
  RedisOptions,
  RehydrateOptions,
  TopicOptions,
} from './options/caching-options.interface.js';
export type { Duration } from './options/duration.js';
export { SystemTimeProvider, TimeProvider, type Timer } from './time/time-provider.js';

export { Cached } from './decorators/cached.decorator.js';
export { CachePut } from './decorators/cache-put.decorator.js';
export { CacheEvict } from './decorators/cache-evict.decorator.js';
export type { CachedOptions, CacheEvictOptions } from './decorators/decorators.interface.js';
export { CacheResponse } from './http/cache-response.decorator.js';
export type { CacheRequest, CacheResponseOptions, ResponseScope } from './http/cache-response.interface.js';

export type {
  CacheEvent,
  CacheTracer,
  CachingHealth,
  DependencySource,
  ServerHealth,
  SourceHealth,
  TopicHealth,
  TracedOperation,
} from './reporting/reporting.interface.js';
export {
  CacheArgumentError,
  CacheConfigurationError,
  CacheLoadTimeoutError,
  CacheMismatchError,
  CacheUnavailableError,
  CacheValueError,
} from './errors.js';
