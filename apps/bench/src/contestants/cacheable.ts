import { createKeyv as createRedisKeyv } from '@keyv/redis';
import { RedisMessageProvider } from '@qified/redis';
import { Cacheable, createKeyv } from 'cacheable';
import type { Row } from '../rows.js';
import { type OpenNode, TTL, urlOf } from './contestant.js';

export const open: OpenNode = async ({ servers, localEntries, load }) => {
  const bus = new RedisMessageProvider({ uri: urlOf(servers) });
  await bus.connect();
  const cache = new Cacheable({
    namespace: 'cacheable',
    primary: createKeyv({ lruSize: localEntries, useClone: false }),
    secondary: createRedisKeyv(urlOf(servers)),
    sync: { qified: bus },
    ttl: TTL,
  });
  return {
    getOrAdd: (key) => cache.getOrSet(key, () => load(key)) as Promise<Row>,
    set: (key, row) => cache.set(key, row),
  };
};
