import { LIFETIME, type SetUp } from './contestant.js';

export * from './no-cache.js';

// In Redis, since by default it keeps results in a table, and a hit is a query.
export const setUp: SetUp = ({ redis }) => {
  const { hostname: host, port } = new URL(redis);
  return {
    queryCache: { type: 'ioredis', options: { host, port: Number(port) }, alwaysEnabled: true, duration: LIFETIME },
  };
};
