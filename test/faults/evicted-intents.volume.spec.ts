import { describe, expect, it, jest } from '@jest/globals';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { importRelease } from '../formats/release.js';
import { eventually, onCleanup, startProxy } from '../rig/index.js';
import { keysUpTo, useFleet } from './fleet.js';
import { ageIntents, expectGone, loadOld, openTransaction } from './intents.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(60_000);

describe('the intents of a process that has died', () => {
  it('outlast writes that turn a 16 MB Redis over', async () => {
    const { client } = fleet.redis;
    await client.config('SET', 'maxmemory', '16mb');
    await client.config('SET', 'maxmemory-policy', 'allkeys-lru');
    const [a, b] = await fleet.pair({ policy: { provider: 'redis' } });
    await openTransaction(a);
    await loadOld(b);
    await a.cut();
    let written = 0;
    await eventually(async () => {
      await b.items.get('k');
      await b.items.setMany(keysUpTo(100).map(() => [written++, 'x'.repeat(10_000)]));
      expect(await client.keys('*@intents/*')).toEqual([]);
    }, 20_000);
    await expectGone(b);
  });
});

describe('beside release 0.2.0', () => {
  async function open(create: typeof createCaching) {
    const proxy = await startProxy(fleet.redis.port);
    const factory = await create({ appName: fleet.appName, redis: proxy.url, shutdownTimeout: 1 });
    onCleanup(() => factory.close());
    return { factory, items: factory.get('items'), proxy };
  }

  it.each([0, 1])('each carries out the intents of the other (%i)', async (dying) => {
    const earlier = await importRelease<{ createCaching: typeof createCaching }>('0.2.0', 'standalone/index.ts');
    const apps = [await open(createCaching), await open(earlier.createCaching)];
    const [a, b] = dying ? apps : apps.reverse();
    await openTransaction(a);
    await loadOld(b);
    a.proxy.cut();
    await ageIntents(fleet);
    await expectGone(b);
    expect(await b.items.get('bystander')).toBe('kept');
  });
});
