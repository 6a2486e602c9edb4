import { describe, expect, it } from '@jest/globals';
import { parseInfo } from '../rig/index.js';
import { keysUpTo, LONG_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
const configure = (name: string, value: string | number) => fleet.redis.client.config('SET', name, value);
const usedMemory = async () => Number(parseInfo(await fleet.redis.client.info('memory')).used_memory);

describe('memory in Redis', () => {
  it('holds nearly as many tagged entries as plain ones under allkeys-lru', async () => {
    await configure('maxmemory', '8mb');
    await configure('maxmemory-policy', 'allkeys-lru');
    const { items } = await fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
    const value = 'x'.repeat(1000);
    const howManyFit = async (tagsOf: (round: number) => string[]) => {
      await fleet.redis.client.flushall();
      for (let round = 0; round < 150; round++) {
        const keys = keysUpTo(200).map((key) => `${round} ${key}`);
        await items.setMany(
          keys.map((key) => [key, value]),
          { tags: tagsOf(round) },
        );
      }
      return (await fleet.redis.client.keys(fleet.key('@items:e:*'))).length;
    };
    const [plain, tagged] = [await howManyFit(() => []), await howManyFit((round) => ['all', `tenant:${round % 5}`])];
    expect(plain).toBeGreaterThan(2000);
    expect(tagged).toBeGreaterThan(0.85 * plain);
  });

  it('levels off at maxBytes while long keys are removed, and keeps the events', async () => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT, streams: { maxBytes: 2 ** 20 } });
    await node.topic('default').publish('kept');
    const before = await usedMemory();
    for (let round = 0; round < 100; round++)
      await node.items.removeMany(keysUpTo(100).map((key) => key.padEnd(2000, '.')));
    expect((await usedMemory()) - before).toBeLessThan(2 * 2 ** 20);
    const events = await fleet.redis.client.xrange(fleet.key('default:stream'), '-', '+');
    expect(events.map(([, fields]) => fields.at(-1))).toContain('e"kept"');
  });
});
