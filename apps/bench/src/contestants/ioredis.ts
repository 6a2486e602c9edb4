import { createRequire } from 'node:module';
import type { Row } from '../rows.js';
import { HOST, type OpenNode, TTL } from './contestant.js';

// The library's own ioredis. The one beside the benchmark is the older version that the peers ask for.
const { Redis } = createRequire(import.meta.resolve('nestjs-coherent-cache'))('ioredis') as typeof import('ioredis');

/** The floor of one command per call: `GET` and `SET` of JSON, with no L1, no lock and no announcement. */
export const open: OpenNode = async ({ servers, autoPipelining, load }) => {
  const redis = new Redis({ host: HOST, port: servers.port, enableAutoPipelining: autoPipelining });
  const set = (key: string, row: Row): Promise<unknown> => redis.set(key, JSON.stringify(row), 'PX', TTL);
  return {
    set,
    remove: (key) => redis.del(key),
    async getOrAdd(key) {
      const text = await redis.get(key);
      if (text !== null) return JSON.parse(text) as Row;
      const row = await load(key);
      await set(key, row);
      return row;
    },
  };
};
