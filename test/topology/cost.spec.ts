import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { closeAll, closeScope, eventually, openScope, parseInfo, startCluster, startRedis } from '../rig/index.js';
import type { RedisCluster, RedisServer } from '../rig/index.js';
import { commandCounts, healthy, range, resetCounts, startNode, sum, uniqueName } from './support.js';

let cluster: RedisCluster;
let single: RedisServer;

beforeAll(async () => {
  [cluster, single] = await Promise.all([startCluster({ replicas: 0, nodeTimeout: 15_000 }), startRedis()]);
});
beforeEach(openScope);
afterEach(closeScope);
afterAll(closeAll);

describe.each([
  { processes: 3, topics: 3, partitions: 1 },
  { processes: 4, topics: 1, partitions: 8 },
  { processes: 2, topics: 3, partitions: 32 },
])('the formulas in docs/cluster.md: $processes processes, $topics topics, $partitions partitions', (size) => {
  const { processes, topics, partitions } = size;

  async function startFleet(streams = {}) {
    const servers = partitions === 1 ? [single] : cluster.nodes;
    const redis = partitions === 1 ? single.url : { cluster: cluster.seeds, partitions };
    const time = new FakeTimeProvider();
    const caches = range(topics).map((id) => ({ name: `cache${id}`, policy: { topic: `topic${id}` } }));
    const options = { appName: uniqueName(), streams };
    const nodes = await Promise.all(range(processes).map(() => startNode(redis, { caches, time, options })));
    /** Round trips on every connection, after which no read that was due is still to come. */
    const settle = async () => {
      const absent = range(partitions * 8).map((id) => `absent ${id}`);
      for (const _ of range(4)) await Promise.all(nodes.map((node) => node.cache('cache0').getMany(absent)));
    };
    if (!('notifyEnabled' in streams)) await healthy(...nodes);
    await settle();
    await resetCounts(...servers);
    return { nodes, time, servers, settle, counts: () => commandCounts(...servers) };
  }

  it.each([
    { doorbell: 'live', streams: {}, cadence: 5000 },
    { doorbell: 'off', streams: { notifyEnabled: false }, cadence: 250 },
  ])('an idle cadence costs processes × partitions reads, doorbell $doorbell', async ({ streams, cadence }) => {
    const { time, counts, settle, servers } = await startFleet(streams);
    for (const _ of range(2)) {
      await resetCounts(...servers);
      time.advance(cadence);
      await eventually(async () => expect(await counts()).toEqual({ xread: processes * partitions }));
      await settle();
      expect((await counts()).xread).toBe(processes * partitions);
    }
  });

  it('upkeep costs processes × (topics + 2) × partitions scripts in 15 minutes', async () => {
    const { time, counts } = await startFleet();
    time.advance('15m');
    await eventually(async () => {
      const { eval: full = 0, evalsha = 0 } = await counts();
      expect(full + evalsha).toBe(processes * (topics + 2) * partitions);
    });
  });

  it('a write costs one script of 11 commands and no read, over two connections a master', async () => {
    const { nodes, counts, settle, servers } = await startFleet();
    const [writer, ...readers] = nodes;
    const writeAll = async () => {
      for (const key of range(20)) await writer.cache('cache0').set(key, 'value');
    };
    let heard = 0;
    for (const { factory } of readers)
      factory.events$.subscribe(({ type }) => (heard += Number(type === 'invalidation')));
    // The first write to a partition also sends the script and stamps the cache.
    await writeAll();
    await resetCounts(...servers);

    await writeAll();
    await eventually(() => expect(heard).toBe(2 * 20 * (processes - 1)));
    const { evalsha, ...inside } = await counts();
    expect([evalsha, sum(Object.values(inside))]).toEqual([20, 20 * 11]);
    await settle();
    expect((await counts()).xread).toBeUndefined();
    for (const { client } of servers) {
      const connections = async () => Number(parseInfo(await client.info('clients')).connected_clients) - 1;
      await eventually(async () => expect(await connections()).toBe(2 * processes));
    }
  });

  it('a batch costs one script a partition, of 10 commands and 1 a key', async () => {
    const { nodes, counts, servers } = await startFleet();
    const write = () => nodes[0].cache('cache0').setMany(range(30).map((key) => [key, 'value']));
    await write();
    await resetCounts(...servers);
    await write();

    const { evalsha, ...inside } = await counts();
    expect(evalsha).toBeLessThanOrEqual(partitions);
    expect(sum(Object.values(inside))).toBe(10 * evalsha + 30);
  });
});
