import { describe, expect, it } from '@jest/globals';
import { eventually } from '../rig/index.js';
import { range } from '../topology/support.js';
import { useFleet } from './support.js';

const fleet = useFleet();
const large = (id: number) => ({ id, text: 'x'.repeat(100_000) });

describe('800 events of 100 kB', () => {
  it('evict nothing from a Redis of 64 MB, and a group that was away is told of its loss', async () => {
    const { client } = fleet.server;
    await client.config('SET', 'maxmemory', '64mb');
    await client.config('SET', 'maxmemory-policy', 'allkeys-lru');
    const topic = { consumerGroup: 'worker' };
    await (await fleet.join({ topic })).close();
    const publisher = await fleet.join();
    await publisher.cache('rows').setMany(range(100).map((key) => [key, key]));
    await publisher.publish(...range(800).map(large));
    expect(await client.info('stats')).toContain('evicted_keys:0\r');

    const worker = await fleet.join({ topic });
    expect(await worker.cache('rows').getMany(range(100))).toEqual(range(100));
    const heard = worker.listen();
    await eventually(() => heard.at(-1)?.id === 799);
    const [gap, ...events] = heard;
    expect(gap).toEqual({ reason: 'stream' });
    expect(events.length).toBeGreaterThan(40);
    expect(events.map(({ id }) => id)).toEqual(range(800).slice(-events.length));
  });
});
