import { describe, expect, it, jest } from '@jest/globals';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { importRelease } from '../formats/release.js';
import { eventually, gate, onCleanup, startProxy } from '../rig/index.js';
import { keysUpTo, type Node, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(60_000);

/** Opens a transaction that removes these keys and never ends. `more` removes another within it. */
async function openTransaction(node: Pick<Node, 'factory' | 'items'>, keys = ['k']) {
  const [first, second] = [gate<string>(), gate()];
  void node.factory.transaction(async () => {
    await node.items.removeMany(keys);
    await node.items.remove(await first.wait());
    await second.wait();
  });
  await first.reached;
  return { more: (key: string) => (first.open(key), second.reached) };
}

async function loadOld({ items }: Pick<Node, 'items'>) {
  await items.getOrAdd('k', () => 'old');
  await items.set('bystander', 'kept');
}

/** As if the owners had been silent for long. */
async function ageIntents() {
  const { client } = fleet.redis;
  for (const key of [fleet.key('@intents'), fleet.key('@head')]) {
    for (const [field, text] of Object.entries(await client.hgetall(key))) {
      if (key.endsWith('@intents') || field.startsWith('intent:'))
        await client.hset(key, field, text.replace(/^\d+/, '1'));
    }
  }
}

async function evict(...patterns: string[]) {
  const { client } = fleet.redis;
  for (const pattern of patterns) await client.del(await client.keys(fleet.key(pattern)));
}

const expectGone = ({ items }: Pick<Node, 'items'>) =>
  eventually(async () => expect(await items.get('k')).toBeUndefined(), 10_000);

describe('the intents of a process that has died', () => {
  it.each([[['@intents']], [['@intents/*']], [['@intents*']]])('are carried out exactly without %j', async (lost) => {
    const [a, b] = await fleet.pair();
    await openTransaction(a);
    await loadOld(b);
    await a.cut();
    await ageIntents();
    await evict(...lost);
    await expectGone(b);
    expect(await b.items.get('bystander')).toBe('kept');
    await eventually(async () =>
      expect(String(await fleet.redis.client.hkeys(fleet.key('@head')))).not.toMatch('intent'),
    );
  });

  it.each([[['@intents*']], [['@intents*', '@head']]])(
    'reach a process that starts later, without %j',
    async (lost) => {
      const [a, b] = await fleet.pair();
      await openTransaction(a);
      await loadOld(b);
      await Promise.all([a.cut(), b.close()]);
      await ageIntents();
      await evict(...lost);
      await expectGone(await fleet.node());
    },
  );

  it('reach a process that only reads, when the head has gone too', async () => {
    const [a, b] = await fleet.pair();
    await openTransaction(a);
    await loadOld(b);
    await a.cut();
    await evict('@intents*', '@head');
    await expectGone(b);
  });

  it('include those from before an eviction', async () => {
    const [a, b] = await fleet.pair();
    const { more } = await openTransaction(a);
    await loadOld(b);
    await evict('@intents*');
    await more('other');
    await a.cut();
    await ageIntents();
    await expectGone(b);
  });

  it('clear their cache if they were many, and no other', async () => {
    const [a, b] = await fleet.pair();
    await openTransaction(a, [...keysUpTo(2000), 'k']);
    await Promise.all([loadOld(b), b.rows.set('row', { field: 'kept' })]);
    expect((await fleet.redis.client.hvals(fleet.key('@head'))).join().length).toBeLessThan(5000);
    await a.cut();
    await ageIntents();
    await evict('@intents*');
    await expectGone(b);
    expect(await b.rows.get('row')).toEqual({ field: 'kept' });
  });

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
    await ageIntents();
    await expectGone(b);
    expect(await b.items.get('bystander')).toBe('kept');
  });
});
