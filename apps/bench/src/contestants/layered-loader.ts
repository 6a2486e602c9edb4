import { Redis } from 'ioredis';
import { createNotificationPair, Loader, RedisCache } from 'layered-loader';
import type { Row } from '../rows.js';
import { HOST, type OpenNode, TTL } from './contestant.js';

export const open: OpenNode = async ({ servers, localEntries, churn, autoPipelining, load }) => {
  const connect = (): Redis => new Redis({ host: HOST, port: servers.port, enableAutoPipelining: autoPipelining });
  const { publisher, consumer } = createNotificationPair<Row>({
    channel: 'layered-loader',
    publisherRedis: connect(),
    consumerRedis: connect(),
  });
  const loader = new Loader<Row>({
    // FIFO has the faster hit, and LRU the fewer misses.
    inMemoryCache: { cacheType: churn ? 'lru-map' : 'fifo-map', maxItems: localEntries, ttlInMsecs: TTL },
    asyncCache: new RedisCache<Row>(connect(), { json: true, prefix: 'layered-loader', ttlInMsecs: TTL }),
    notificationPublisher: publisher,
    notificationConsumer: consumer,
    dataSourceGetOneFn: load,
  });
  await loader.init();
  return {
    getOrAdd: (key) => loader.get(key) as Promise<Row>,
    set: (key, row) => loader.forceSetValue(key, row),
  };
};
