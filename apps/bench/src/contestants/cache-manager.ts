import { createKeyv as createRedisKeyv } from '@keyv/redis';
import { createCache } from 'cache-manager';
import { createKeyv } from 'cacheable';
import { type OpenNode, TTL, urlOf } from './contestant.js';

export const open: OpenNode = async ({ servers, localEntries, traffic, load }) => {
  const cache = createCache({
    stores: [
      createKeyv({ lruSize: localEntries, useClone: traffic === 'untuned' }),
      createRedisKeyv(urlOf(servers), { namespace: 'cache-manager' }),
    ],
    ttl: TTL,
  });
  return {
    getOrAdd: (key) => cache.wrap(key, () => load(key)),
    set: (key, row) => cache.set(key, row),
    remove: (key) => cache.del(key),
  };
};
