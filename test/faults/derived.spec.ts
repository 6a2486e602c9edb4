import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Cached, CacheEvict, CacheFactory, CacheResponse, CachingModule } from 'nestjs-coherent-cache';
import { eventually, gate, onCleanup } from '../rig/index.js';
import { hears, keysUpTo, LONG_TIMEOUT, type Node, useFleet } from './fleet.js';

const fleet = useFleet();
const pagesOf = ({ factory }: Node, topic = 'default') => factory.get({ name: 'pages', policy: { topic } });

describe.each(['multilayer', 'redis', 'memory'] as const)('a page on %s', (provider) => {
  const pagesIn = ({ factory }: Node) => factory.get({ name: 'pages', policy: { provider } });

  it('that is built from a price whose removal has not been heard of yet leaves nothing behind', async () => {
    const [a, b] = await fleet.pair();
    let price = 'old';
    const page = () => pagesIn(b).getOrAdd('page', () => b.items.getOrAdd('price', () => price));
    await page();
    await b.inStep();
    b.proxy.dropRings();
    price = 'new';
    await a.items.remove('price');
    for (const node of [a, b]) await pagesIn(node).remove('page');
    expect(await page()).toBe('old');
    expect(await pagesIn(a).get('page')).toBeUndefined();
    await b.advance(5000);
    expect(await page()).toBe('new');
  });

  it('never stays old when it and its price are removed under busy readers', async () => {
    const [a, b] = await fleet.pair();
    let [price, reading] = [0, true];
    const page = (node: Node) => pagesIn(node).getOrAdd('page', () => node.items.getOrAdd('price', async () => price));
    const readers = [a, b, a, b].map(async (node) => {
      while (reading) await page(node).then(() => new Promise(setImmediate));
    });
    for (let round = 0; round < 40; round++) {
      price++;
      await pagesIn(a).remove('page');
      await a.items.remove('price');
      await hears(b, a);
      expect([await page(a), await page(b)]).toEqual([price, price]);
    }
    reading = false;
    await Promise.all(readers);
  });
});

describe('a process that never defined the source', () => {
  async function setUp() {
    const [a, b] = await fleet.pair();
    const prices = a.factory.get({ name: 'prices', policy: { topic: 'prices' } });
    await pagesOf(a, 'pages').getOrAdd('page', () => prices.getOrAdd('k', () => 'old'));
    const pages = pagesOf(b, 'pages');
    await eventually(async () => (await pages.get('page')) === 'old' && pages.stats().localHits > 0);
    await b.inStep();
    return { b, prices, pages };
  }

  it('drops its copy, across topics, also when Redis has evicted the source', async () => {
    const { prices, pages } = await setUp();
    await fleet.redis.client.del(fleet.key('@prices:e:k'));
    await prices.remove('k');
    await eventually(async () => (await pages.get('page')) === undefined);
  });

  it("drops its copy after a gap in the source's stream", async () => {
    const { b, prices, pages } = await setUp();
    await b.cut();
    await prices.remove('k');
    await fleet.redis.client.del(fleet.key('prices:invalidations'));
    await b.restore();
    await eventually(() => b.health().topics.prices!.current);
    expect(await pages.get('page')).toBeUndefined();
  });
});

describe('the marks of sources', () => {
  it('are a miss once Redis has evicted them, and last little longer than their dependents', async () => {
    const [a, b] = await fleet.pair();
    await pagesOf(a).getOrAdd('page', async () => [await a.items.get('k')], { ttl: '8s' });
    expect(await fleet.redis.client.pttl(fleet.key('@items:k:k'))).toBeLessThanOrEqual(10_000);
    await fleet.redis.client.del(fleet.key('@items:k:k'));
    expect(await pagesOf(b).get('page')).toBeUndefined();
  });

  it('take the same commands to invalidate for 6,000 dependents as for one', async () => {
    const node = await fleet.node({ timeout: '20s' });
    const commandsFor = async (count: number) => {
      await Promise.all(
        keysUpTo(count).map((key) => pagesOf(node).getOrAdd(key, () => node.items.getOrAdd('k', () => 1))),
      );
      const commands = await fleet.count('unlink', 'get', 'set', 'pttl', 'xadd');
      await node.items.remove('k');
      const counted = await commands();
      expect(new Set(await pagesOf(node).getMany(keysUpTo(count)))).toEqual(new Set([undefined]));
      return counted;
    };
    expect(await commandsFor(1)).toBe(await commandsFor(6000));
  });

  it('that this process could not invalidate keep it from serving the dependent', async () => {
    const node = await fleet.node({ user: await fleet.user() });
    await pagesOf(node).getOrAdd('page', () => node.items.getOrAdd('k', () => 'old'));
    await fleet.allow('-@scripting');
    expect(await node.items.remove('k')).toBe(false);
    expect(await pagesOf(node).get('page')).toBeUndefined();
    await fleet.allow('+@all');
  });
});

describe('a cached route that calls a cached method', () => {
  @Injectable()
  class Prices {
    price = 1;

    @Cached({ cache: 'prices', key: () => 'k', resultTags: (result: { price: number }) => [`price:${result.price}`] })
    async find() {
      return { price: this.price };
    }

    @CacheEvict({ cache: 'prices', key: () => 'k' })
    async raise() {
      this.price++;
    }
  }

  @Controller()
  class Shop {
    constructor(private readonly prices: Prices) {}

    @Get('page')
    @CacheResponse({ cache: 'pages', scope: 'public', resultTags: (body: { price: number }) => [`page:${body.price}`] })
    page() {
      return this.prices.find();
    }
  }

  it.each(['memory', 'redis', 'multilayer'] as const)(
    'serves the new body after an eviction on %s',
    async (provider) => {
      const root = CachingModule.forRoot({
        appName: fleet.appName,
        redis: fleet.redis.url,
        defaultPolicy: { provider },
      });
      @Module({
        imports: [root, CachingModule.forFeature('prices', 'pages')],
        providers: [Prices],
        controllers: [Shop],
      })
      class App {}
      const app = (await Test.createTestingModule({ imports: [App] }).compile()).createNestApplication();
      onCleanup(() => app.close());
      await app.listen(0, '127.0.0.1');
      const [prices, factory] = [app.get(Prices), app.get(CacheFactory)];
      const get = async () => {
        const response = await fetch(`${await app.getUrl()}/page`);
        return [(await response.json()).price, response.headers.get('cache-status')!.includes('; hit;')];
      };
      expect([await get(), await get()]).toEqual([
        [1, false],
        [1, true],
      ]);
      await prices.raise();
      expect(await get()).toEqual([2, false]);
      prices.price = 3;
      await factory.invalidateTag('page:2');
      expect(await get()).toEqual([2, false]);
      await factory.invalidateTag('price:2');
      expect(await get()).toEqual([3, false]);
    },
  );
});

describe.each(['multilayer', 'redis', 'memory'] as const)('a page on %s whose part is still loading', (provider) => {
  it.each([
    ['its source is removed', {}, (node: Node) => node.items.remove('price')],
    ['its tag is invalidated', { tags: ['t'] }, (node: Node) => node.items.invalidateTag('t')],
  ])('is not shared with a caller that comes after %s', async (_what, options, invalidate) => {
    const node = await fleet.node();
    const pages = node.factory.get({ name: 'pages', policy: { provider } });
    const held = gate();
    let price = 'old';
    const loadPart = async () => {
      const read = await node.items.getOrAdd('price', () => price, options);
      if (read === 'old') await held.wait();
      return read;
    };
    const section = () => pages.getOrAdd('section', () => node.items.getOrAdd('part', loadPart, options));
    const page = () => pages.getOrAdd('page', section);
    const early = page();
    await held.reached;
    price = 'new';
    await invalidate(node);
    const late = page();
    held.open();
    expect([await early, await late, await page()]).toEqual(['old', 'new', 'new']);
  });

  it('is not shared past the staleness bound by a process that is cut off, but loaded once more', async () => {
    const [a, b] = await fleet.pair();
    const pages = b.factory.get({ name: 'pages', policy: { provider } });
    const held = gate();
    let [price, loads] = ['old', 0];
    const readPrice = () => b.items.getOrAdd('price', () => price);
    const part = () => pages.getOrAdd('part', () => readPrice().then((read) => held.wait().then(() => read)));
    const page = () => pages.getOrAdd('page', () => (loads++, part()));
    await readPrice();
    await b.cut();
    price = 'new';
    await a.items.remove('price');
    await b.advance(4000);
    void part();
    await held.reached;
    const early = page();
    await eventually(() => loads === 1);
    await b.advance(3000);
    const late = [page(), page(), page()];
    held.open();
    expect([await early, ...(await Promise.all(late)), loads]).toEqual(['old', 'new', 'new', 'new', 2]);
  });

  it('is not shared after any tag is invalidated while the tags of the part are unknown', async () => {
    const node = await fleet.node();
    const pages = node.factory.get({ name: 'pages', policy: { provider, lock: { distributed: false } } });
    const held = gate();
    const part = (value: string) =>
      node.items.getOrAdd('part', () => (value === 'old' ? held.wait().then(() => value) : value), {
        tags: () => ['t'],
      });
    const early = pages.getOrAdd('page', () => part('old'));
    await held.reached;
    await node.items.invalidateTag('t');
    const late = pages.getOrAdd('page', () => part('new'));
    held.open();
    expect([await early, await late]).toEqual(['old', 'new']);
  });
});

describe.each(['multilayer', 'redis'] as const)(
  'a loader that joins a wait for the lock of another process (%s)',
  (provider) => {
    it.each([
      ['stores it', (price) => price, 'old'],
      ['fails', () => Promise.reject(new Error('down')), 'old'],
      ['finds nothing', () => undefined, 'none'],
    ])('depends on the sources of that value when the other %s', async (_, conclude, before) => {
      const [a, b] = await fleet.pair({ policy: { provider } });
      await a.items.set('price', 'old');
      const held = gate();
      const loadPart = async ({ items }: Node) =>
        items.get('price').then((price) => (before === 'none' ? undefined : price));
      const loading = a.items.getOrAdd('part', () =>
        loadPart(a).then((price) => held.wait().then(() => conclude(price))),
      );
      await held.reached;
      const waiting = b.items.getOrAddMany(['part', 'other'], async (keys) => new Map([[keys[0], await loadPart(b)]]));
      const page = pagesOf(b).getOrAdd(
        'page',
        async () => (await b.items.getOrAdd('part', () => loadPart(b))) ?? 'none',
      );
      for (let round = 0; round < 2; round++) await b.settle();
      held.open();
      await Promise.allSettled([loading, waiting]);
      expect([await page, await pagesOf(a).get('page')]).toEqual([before, before]);
      await a.items.remove('price');
      await hears(b, a);
      expect([await pagesOf(a).get('page'), await pagesOf(b).get('page')]).toEqual([undefined, undefined]);
    });
  },
);

it('a page goes with a set that it read while the cache of sets was being cleared', async () => {
  const [a, b] = await fleet.pair({ timeout: LONG_TIMEOUT });
  const { client } = fleet.redis;
  // Other keys make the scan take many steps, so that most pages are stored before it ends.
  await client.eval("for at = 1, 60000 do redis.call('SET', 'other' .. at, 1) end", 0);
  onCleanup(() => client.flushall());
  const ids = keysUpTo(10);
  for (const id of ids) await a.groups.add(id, 'admin');
  const [pages, theirs] = [pagesOf(a), pagesOf(b)];
  await Promise.all([a.inStep(), b.inStep()]);
  const clearing = a.groups.clear();
  const loadPage = async (id: string) => {
    const members = await a.groups.members(id);
    while (await client.exists(fleet.key(`default:groups:s1:${id}`)));
    return members.join();
  };
  expect(await Promise.all(ids.map((id) => pages.getOrAdd(id, () => loadPage(id))))).toContain('admin');
  expect(await clearing).toBe(true);
  await hears(b, a);
  expect([...(await pages.getMany(ids)), ...(await theirs.getMany(ids))]).not.toContain('admin');
});

it('a write that a loader has left behind, and that starts after it has ended, is not its own', async () => {
  const node = await fleet.node({ timeout: LONG_TIMEOUT });
  const pages = pagesOf(node);
  await node.items.set('price', 'old');
  await pages.getOrAdd('first', () => node.items.get('price'));
  const [otherLoader, later] = [gate(), gate()];
  const other = node.items.getOrAdd('other', otherLoader.wait);
  await otherLoader.reached;
  const pin = node.proxy.holdReplies('command', 'items:k:price');
  let writing;
  const loading = pages.getOrAdd('page', () => {
    writing = later.wait().then(() => node.items.set('price', 'new'));
    return node.items.get('price');
  });
  await pin.reached;
  later.open();
  await new Promise(setImmediate);
  await pin.release();
  await Promise.all([loading, writing]);
  otherLoader.open();
  await other;
  expect(await pages.get('page')).toBeUndefined();
});

it('a fallback depends on what a loader read before it failed, also if that one ran alone', async () => {
  const [a, b] = await fleet.pair();
  const pages = [pagesOf(a), pagesOf(b)];
  await a.items.set('price', 'bad');
  const held = gate();
  const failing = a.items.getOrAdd('part', held.wait);
  await held.reached;
  const strict = () => b.items.get('price').then(() => Promise.reject(new Error('a bad price')));
  const unstorable = b.items.getOrAdd('part', () => () => 1);
  const page = pages[1].getOrAdd('page', () => b.items.getOrAdd('part', strict).catch(() => 'fallback'));
  await b.inStep();
  held.fail(new Error('down'));
  await Promise.all([failing.catch(() => undefined), unstorable]);
  expect(await page).toBe('fallback');
  await a.items.set('price', 'good');
  await hears(b, a);
  expect(await Promise.all(pages.map((cache) => cache.get('page')))).toEqual([undefined, undefined]);
});

describe('a tag that is invalidated in the whole app reaches a cache that is first defined', () => {
  const lateIn = ({ factory }: Node) => factory.get({ name: 'late' });

  it('while the call waits', async () => {
    const [a, b] = await fleet.pair();
    await lateIn(b).set('price', 'old', { tags: ['tag'] });
    await a.settle();
    const invalidating = a.factory.invalidateTag('tag');
    lateIn(a);
    expect(await invalidating).toBe(true);
    await hears(b, a);
    expect([await lateIn(a).get('price'), await lateIn(b).get('price')]).toEqual([undefined, undefined]);
  });

  it('before its transaction ends', async () => {
    const [a, b] = await fleet.pair();
    const commit = gate();
    const running = a.factory.transaction(() => a.factory.invalidateTag('tag').then(commit.wait));
    await commit.reached;
    await lateIn(a).getOrAdd('price', () => 'old', { tags: ['tag'] });
    commit.open();
    await running;
    expect([await lateIn(a).get('price'), await lateIn(b).get('price')]).toEqual([undefined, undefined]);
  });
});

it('a batch does not take the word of a loader that found nothing in a source that has changed', async () => {
  const [a, b] = await fleet.pair();
  await a.items.set('listed', false);
  await a.inStep();
  const [first, second] = [gate(), gate()];
  const loaderOf =
    ({ items }: Node, held) =>
    async (ids) => {
      const isListed = await items.get('listed');
      await held.wait();
      return new Map(isListed ? ids.map((id) => [id, 'found']) : []);
    };
  const early = pagesOf(a).getOrAddMany([1], loaderOf(a, first));
  await first.reached;
  a.proxy.dropRings();
  await b.items.set('listed', true);
  const late = pagesOf(b).getOrAddMany([1, 2], loaderOf(b, second));
  await second.reached;
  second.open();
  first.open();
  await early;
  expect([...(await late).keys()]).toEqual([1, 2]);
});

it('a refresh of an entry that is invalid already causes no second load', async () => {
  const [a, b] = await fleet.pair();
  await pagesOf(a).getOrAdd('page', () => a.items.get('price').then(() => 'old'));
  await a.items.remove('price');
  const held = gate<string>();
  const first = pagesOf(a).getOrAdd('page', held.wait);
  await Promise.all([pagesOf(a).refresh('page'), held.reached]);
  const second = pagesOf(b).getOrAdd('page', () => 'a second load');
  for (let round = 0; round < 3; round++) await b.settle();
  held.open('new');
  expect(await Promise.all([first, second])).toEqual(['new', 'new']);
});
