import { createKeyv as createRedisKeyv } from '@keyv/redis';
import { RedisMessageProvider } from '@qified/redis';
import { Cacheable, createKeyv } from 'cacheable';
import type { Row } from '../rows.js';
import { type OpenNode, TTL, urlOf } from './contestant.js';

export const open: OpenNode = async ({ servers, localEntries, traffic, load }) => {
  const bus = new RedisMessageProvider({ uri: urlOf(servers) });
  // Its clients are private and have no error listener, so a lost connection would end the process.
  for (const client of [bus['pub'], bus['sub']]) client.on('error', () => {});
  await bus.connect();
  const cache = new Cacheable({
    namespace: 'cacheable',
    primary: createKeyv({ lruSize: localEntries, useClone: traffic === 'untuned' }),
    secondary: createRedisKeyv(urlOf(servers)),
    sync: { qified: bus },
    ttl: TTL,
  });
  return {
    getOrAdd: (key) => cache.getOrSet(key, () => load(key)) as Promise<Row>,
    set: (key, row) => cache.set(key, row),
    remove: (key) => cache.delete(key),
  };
};
