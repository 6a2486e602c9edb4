import { createKeyv as createRedisKeyv } from '@keyv/redis';
import { type Cache, createCache } from 'cache-manager';
import { createKeyv } from 'cacheable';
import { LIFETIME, type SetUp, standIns } from './contestant.js';

let cache: Cache;

export { Cache, InjectCache } from 'nestjs-coherent-cache';
export const { CacheResponse, Cached, CachingModule } = standIns((key, load) => cache.wrap(key, load));

// Two tiers like ours, and no copy for each hit.
export const setUp: SetUp = ({ redis }) => {
  cache = createCache({ stores: [createKeyv({ useClone: false }), createRedisKeyv(redis)], ttl: LIFETIME });
  return {};
};
