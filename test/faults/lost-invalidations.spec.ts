import { describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { CacheEvict, CachePut } from 'nestjs-coherent-cache';
import { eventually, gate, startApp } from '../rig/index.js';
import { hears, keysUpTo, SHORT_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(120_000);

describe('a transaction', () => {
  it('that is slow keeps its intents alive, and records them anew if it was taken for dead', async () => {
    const node = await fleet.node();
    const { client } = fleet.redis;
    const held = gate();
    const running = node.factory.transaction(() => node.items.remove('k').then(held.wait));
    await held.reached;
    const [[owner, aliveUntil]] = Object.entries(await client.hgetall(fleet.key('@intents')));
    await client.del(fleet.key(`@intents/${owner}`));
    await eventually(async () => Number(await client.hget(fleet.key('@intents'), owner)) > Number(aliveUntil));
    await eventually(async () => expect(await client.smembers(fleet.key(`@intents/${owner}`))).toEqual(['@items:k:k']));
    held.open();
    await running;
    expect(await client.keys('*@intents*')).toEqual([]);
  });

  it('costs no command if it touches no cache, and two scripts if it removes ten keys in a tick', async () => {
    const node = await fleet.node();
    const [scripts, reads] = [await fleet.count('eval', 'evalsha'), await fleet.count('mget')];
    expect(await node.factory.transaction(() => 7)).toBe(7);
    expect([await scripts(), await reads()]).toEqual([0, 0]);
    await node.factory.transaction(() => Promise.all(keysUpTo(10).map((key) => node.items.remove(key))));
    expect(await scripts()).toBe(2);
  });
});

describe('the decorators', () => {
  @Injectable()
  class Rows {
    @CacheEvict({ cache: 'items', key: () => 'k' })
    async evict() {}

    @CachePut({ cache: 'items', key: () => 'k' })
    async put(save: () => Promise<string>) {
      return save();
    }
  }
  const start = async () => {
    const options = { appName: fleet.appName, redis: fleet.redis.url };
    const app = await startApp({ options, caches: ['items'], providers: [Rows] });
    return { ...app, rows: app.module.get(Rows), items: app.cache('items') };
  };

  it("@CacheEvict inside its caller's transaction evicts what was read before the commit", async () => {
    const [a, b] = [await start(), await start()];
    const held = gate();
    const running = a.factory.transaction(() => a.rows.evict().then(held.wait));
    await held.reached;
    await b.items.getOrAdd('k', () => 'old');
    held.open();
    await running;
    await eventually(async () => (await b.items.getOrAdd('k', () => 'new')) === 'new');
  });

  it.each(['one process', 'two processes'])(
    'two racing @CachePut calls in %s never leave the older row',
    async (where) => {
      const a = await start();
      const b = where === 'one process' ? a : await start();
      const slow = gate<string>();
      const older = a.rows.put(slow.wait);
      await slow.reached;
      await b.rows.put(async () => 'newer');
      expect(await b.items.get('k')).toBe('newer');
      slow.open('older');
      expect([await older, await a.items.get('k')]).toEqual(['older', undefined]);
    },
  );
});

describe('a removal', () => {
  it('that waits its turn at shutdown is delivered, though the calls before it take longer than the timeout', async () => {
    const [a, b] = await fleet.pair({ timeout: '600ms', shutdownTimeout: '20s', policy: { provider: 'redis' } });
    await b.rows.set('k', { x: 'old' });
    a.proxy.delay(150);
    for (const tag of keysUpTo(6)) void a.rows.set('k', { y: 1 }, { mode: 'merge', tags: [tag] });
    void a.rows.remove('k');
    await a.close();
    expect(await b.rows.get('k')).toBeUndefined();
  });

  it('that is undelivered at shutdown is delivered before close resolves, when Redis comes back after the timeout', async () => {
    const [a, b] = await fleet.pair({ timeout: SHORT_TIMEOUT, shutdownTimeout: '20s', policy: { provider: 'redis' } });
    await b.items.set('k', 'old');
    await a.cut();
    expect(await a.items.remove('k')).toBe(false);
    const closing = a.close();
    setTimeout(() => a.proxy.restore(), 3 * SHORT_TIMEOUT);
    await closing;
    expect(await b.items.get('k')).toBeUndefined();
  });

  it.each([
    ['remove', ({ items }) => items.remove('k')],
    ['invalidateTag', ({ items }) => items.invalidateTag('tag')],
  ])('by %s that finds its connection silently dead is delivered on a fresh one', async (_, invalidate) => {
    const [a, b] = await fleet.pair({ policy: { provider: 'redis' } });
    await b.items.set('k', 'old', { tags: ['tag'] });
    await hears(a, b);
    a.proxy.dropSilently();
    expect(await invalidate(a)).toBe(true);
    a.proxy.stall();
    expect(await b.items.get('k')).toBeUndefined();
  });
});

describe.each([
  ['with INFO', []],
  ['without INFO', ['-info']],
])('%s', (_, rules) => {
  const start = async () => fleet.node({ user: await fleet.user(...rules) });
  async function fill() {
    const node = await start();
    await Promise.all([
      node.items.getOrAdd('loaded', () => 'old'),
      node.items.set('written', 1),
      node.groups.add('k', 1),
    ]);
    return node;
  }
  const contentsOf = async ({ items, groups }) => [
    ...(await items.getMany(['loaded', 'written'])),
    await groups.count('k'),
  ];

  it('a snapshot that no running process can vouch for loses what loaders made, and nothing else', async () => {
    const node = await fill();
    await fleet.redis.client.save();
    await node.items.remove('loaded');
    await node.close();
    await fleet.redis.restart({ keepData: true });
    expect(await contentsOf(await start())).toEqual([undefined, 1, 1]);
  });

  it('a process that starts beside a running one keeps everything', async () => {
    await fill();
    expect(await contentsOf(await start())).toEqual(['old', 1, 1]);
  });
});
