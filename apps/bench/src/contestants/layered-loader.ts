import { Redis } from 'ioredis-6';
import { createNotificationPair, Loader, RedisCache } from 'layered-loader';
import type { Row } from '../rows.js';
import { HOST, type OpenNode, TTL } from './contestant.js';

/** An object has the fastest hit, a map the faster eviction, and LRU the fewer misses. */
const CACHE_TYPES = { resident: 'fifo-object', passing: 'fifo-map', churning: 'lru-map', untuned: undefined } as const;

export const open: OpenNode = async ({ servers, localEntries, traffic, load }, autoPipelining) => {
  const connect = (): Redis => new Redis({ host: HOST, port: servers.port, enableAutoPipelining: autoPipelining });
  const { publisher, consumer } = createNotificationPair<Row>({
    channel: servers.namespace,
    publisherRedis: connect(),
    consumerRedis: connect(),
  });
  const loader = new Loader<Row>({
    inMemoryCache: { cacheType: CACHE_TYPES[traffic], maxItems: localEntries, ttlInMsecs: TTL },
    asyncCache: new RedisCache<Row>(connect(), { json: true, prefix: servers.namespace, ttlInMsecs: TTL }),
    notificationPublisher: publisher,
    notificationConsumer: consumer,
    dataSourceGetOneFn: load,
  });
  await loader.init();
  return {
    getOrAdd: (key) => loader.get(key) as Promise<Row>,
    set: (key, row) => loader.forceSetValue(key, row),
    remove: (key) => loader.invalidateCacheFor(key),
  };
};
