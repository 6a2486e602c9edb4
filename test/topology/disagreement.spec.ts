import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import type { HashCache } from 'nestjs-coherent-cache';
import { closeAll, closeScope, eventually, openScope, type RedisCluster, startCluster } from '../rig/index.js';
import { healthy, range, startNode, uniqueName } from './support.js';

let cluster: RedisCluster;
beforeAll(async () => void (cluster = await startCluster({ replicas: 0, nodeTimeout: 15_000 })));
beforeEach(openScope);
afterEach(closeScope);
afterAll(closeAll);

describe.each([
  [8, 32],
  [32, 8],
  [8, 'a plain URL'],
  ['a plain URL', 8],
])('when the data has %s and a process has %s', (theirs, ours) => {
  it("that process's changes still invalidate the others' entries", async () => {
    const options = { appName: uniqueName(), shutdownTimeout: 1 };
    const start = (partitions: number | string, ...more: string[]) =>
      startNode(typeof partitions === 'number' ? { cluster: cluster.seeds, partitions } : cluster.nodes[0]!.url, {
        options,
        caches: ['rows', { name: 'carts', kind: 'hash' }, ...more],
      });
    const first = await start(theirs, 'pages');
    await healthy(first);
    const odd = await start(ours);
    const [rows, oddRows, keys] = [first.cache('rows'), odd.cache('rows'), range(20)];

    for (const [cache, change] of [
      [rows, () => oddRows.removeMany(keys)],
      [rows, () => oddRows.setMany(keys.map((key) => [key, 'new']))],
      [rows, () => odd.factory.transaction(() => oddRows.removeMany(keys))],
      [rows, () => oddRows.invalidateTag('red')],
      [rows, () => oddRows.clear()],
      [rows, () => oddRows.removeMany(keys)],
      [first.cache('pages'), () => odd.factory.invalidateTag('red')],
    ] as const) {
      await Promise.all(keys.map((key) => cache.set(key, 'old', { tags: ['red'] })));
      await change();
      await eventually(async () => expect(await cache.getMany(keys)).not.toContain('old'));
    }

    const carts = first.cache<HashCache>('carts');
    await carts.set(1, { kept: 1, changed: 1 });
    await odd.cache<HashCache>('carts').set(1, { changed: 2 }, { mode: 'merge' });
    await eventually(async () => expect(await carts.get(1)).toEqual({ kept: 1 }));
  });
});

it('stops the partitions that are up already when another finds a disagreement', async () => {
  const app = await startNode({ cluster: cluster.seeds, partitions: 8 }, { options: { shutdownTimeout: 1 } });
  await healthy(app);
  const [{ client }] = await cluster.masters();
  for (const head of await client.keys(`${app.appName}:*@head`)) await client.hset(head, 'partitions', 4);
  await client.call('CLIENT', 'KILL', 'TYPE', 'normal');

  await eventually(() => expect(app.factory.health().redis).toBe('down'));
});
