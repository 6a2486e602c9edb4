import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { CACHE_MANAGER } from '@nestjs/cache-manager';
import { Controller, Get, Inject, Logger } from '@nestjs/common';
import DataLoader from 'dataloader';
import { CachingModule, getTopicToken } from 'nestjs-coherent-cache';
import { age, gate, onCleanup } from '../../rig/index.js';
import { assertLifetime, becomes, boot, database, redis, type Runners, shop, sql, twice } from './kit.js';

const ORDERS = { name: 'orders', kind: 'topic' } as const;

export const usageRunners: Runners = {
  async 'readme-1'({ load }) {
    const { AppModule, Shop } = await load({}, { 'redis://127.0.0.1:6379': redis.url }, 'export { Shop };');
    const [a, b] = await twice(() => boot({ imports: [AppModule] }));
    assert.equal(await a.get(Shop).page(1), '<b>250</b>');
    const held = () => b.cache('shop').getMany(['price', 'page'].map((kind) => [kind, 1]));
    await becomes(held, [250, '<b>250</b>']);
    await a.get(Shop).repriced(1);
    await becomes(held, [undefined, undefined]);
  },

  async 'quickstart-2'({ load }) {
    const app = await boot({ imports: [(await load({ database })).AppModule] });
    const find = async () => (await app.fetch('/users/1')).json();
    assert.deepEqual([...(await twice(find)), database.reads], [{ name: 'Grace' }, { name: 'Grace' }, 1]);
    await assertLifetime(app.cache('users'), 1, 5);
    await app.fetch('/users/1', { method: 'PUT', body: new URLSearchParams({ name: 'Ada' }) });
    assert.deepEqual(await find(), { name: 'Ada' });
  },

  async 'cache-manager-1'({ load }) {
    const { AppModule } = await load();
    const [a, b] = (await twice(() => boot({ imports: [AppModule] }))).map((app) => app.get(CACHE_MANAGER));
    await a.wrap('k', () => new Date(5));
    await becomes(() => b.get('k'), new Date(5));
    await a.del('k');
    await becomes(() => b.get('k'), undefined);
  },

  async 'caches-1'({ load }) {
    const { ShopService } = await load();
    const app = await shop(['prices', { name: 'carts', kind: 'hash' }, { name: 'viewers', kind: 'set' }], {
      providers: [ShopService],
    });
    await app.cache('prices').set('tea', 250);
    assert.equal(await app.get(ShopService).addToCart('ada', 'tea', 2), 250);
    assert.equal(await app.get(ShopService).addToCart('ada', 'milk', 1), undefined);
    assert.deepEqual(await app.cache('carts').get('ada'), { tea: 2, milk: 1 });
    assert.deepEqual(await app.cache('viewers').members('tea'), ['ada']);
    await assertLifetime(app.cache('carts'), 'ada', 2 * 24 * 60);
    await assertLifetime(app.cache('viewers'), 'tea', 10);
  },

  async 'caches-2'({ load }) {
    const { caches, cache } = await shop(['pages', 'other']);
    await cache('other').set('brand', 1, { tags: ['brand:7'] });
    await cache('other').set('tenant', 2, { tags: ['tenant:acme'] });
    await cache('pages').set('brand', 3, { tags: ['brand:7'] });
    await load({ caches, pages: cache('pages') });
    assert.deepEqual(await cache('pages').getMany(['/shoes/42', 'brand']), [undefined, undefined]);
    assert.deepEqual(await cache('other').getMany(['brand', 'tenant']), [1, undefined]);
  },

  async 'caches-3'({ load }) {
    const { products, ProductsService } = await load();
    const { cache } = (await shop([products], { providers: [ProductsService] })).get(ProductsService);
    const { labels } = await cache.getOrAdd(1, () => ({ labels: ['new'] }));
    assert.throws(() => labels.push('sale'), TypeError);
    await assertLifetime(cache, 1, 5);
  },

  async 'decorators-1'({ load }) {
    const { UsersModule, UsersService } = await load({ database });
    const app = await shop([], { imports: [UsersModule] });
    const users = app.get(UsersService);
    assert.deepEqual([await users.find(1), await users.find(1)], [{ name: 'Grace' }, { name: 'Grace' }]);
    await assertLifetime(app.cache('users'), 1, 5);
    await users.rename(1, 'Ada');
    assert.deepEqual([await users.find(1), database.reads], [{ name: 'Ada' }, 1]);
    await users.delete(1);
    assert.equal(await users.find(1), undefined);
  },

  async 'decorators-2'({ load }) {
    const buildReport = mock.fn(async (tenant: string, year: number) => [tenant, year]);
    const { ReportsService } = await load({ buildReport });
    @Controller()
    class Reports {
      constructor(@Inject(ReportsService) private readonly reports: any) {}
      @Get() build() {
        return this.reports.build(2024);
      }
    }
    const app = await shop(['reports'], { providers: [ReportsService], controllers: [Reports] }, (app) =>
      app.use((request: any, _: unknown, next: () => void) => ((request.tenant = request.headers.tenant), next())),
    );
    for (const tenant of ['acme', 'other', 'acme'])
      assert.deepEqual(await (await app.fetch('/', { headers: { tenant } })).json(), [tenant, 2024]);
    assert.equal(buildReport.mock.callCount(), 2);
  },

  async 'derived-1'({ load }) {
    const { ShopService } = await load({ database });
    const apps = await twice(() => shop(['prices', 'pages'], { providers: [ShopService] }));
    const [a, b] = apps.map((app) => app.get(ShopService));
    assert.deepEqual([await a.page(7), await b.page(7), database.reads], ['<b>100</b>', '<b>100</b>', 1]);
    await a.reprice(7, 250);
    assert.equal(await a.page(7), '<b>250</b>');
    await becomes(() => b.page(7), '<b>250</b>');
  },

  async 'derived-2'({ load }) {
    const { cache } = await shop(['prices', 'pages']);
    const dataLoader = new DataLoader((ids: readonly number[]) => Promise.all(ids.map(database.price)), {
      cache: false,
    });
    const { price } = await load({ prices: cache('prices'), dataLoader });
    const page = (id: number) => cache('pages').getOrAdd(id, () => price(7));
    assert.deepEqual([...(await Promise.all([page(1), page(2)])), database.reads], [100, 100, 1]);
    await database.reprice(7, 250);
    await cache('prices').remove(7);
    assert.deepEqual(await Promise.all([page(1), page(2)]), [250, 250]);
  },

  async 'derived-3'({ load }) {
    const { caches, cache } = await shop(['views', 'pages']);
    const { roughViews } = await load({ caches, views: cache('views') });
    for (const views of [1, 2]) {
      await cache('views').set(7, views);
      assert.equal(await cache('pages').getOrAdd(7, () => roughViews(7)), 1);
    }
  },

  async 'guarantees-1'({ load }) {
    const [prices, slow] = [(await shop(['prices'])).cache('prices'), gate()];
    const read = async (id: number) => {
      const price = await database.price(id);
      await slow.wait();
      return price;
    };
    const write = (id: number, price: number) => slow.reached.then(() => database.reprice(id, price));
    const remove = (id: number) => prices.remove(id).finally(() => slow.open());
    const standIns = { prices: { getOrAdd: prices.getOrAdd.bind(prices), remove }, database: { read, write } };
    const example = await load(standIns, {}, 'export { slow };');
    assert.deepEqual([await example.slow, await prices.get(7)], [100, undefined]);
  },

  async 'http-1'({ load }) {
    const listOrders = mock.fn(async () => [listOrders.mock.callCount()]);
    const { ShopModule } = await load({ findProduct: database.find, listOrders });
    const app = await shop([], { imports: [ShopModule] }, (app) =>
      app.use((request: any, _: unknown, next: () => void) => ((request.user = { id: request.headers.user }), next())),
    );
    const get = async (path: string, user = '') => {
      const response = await app.fetch(path, { headers: { user } });
      // The header now goes on with the key, which the changelog has a step for.
      const status = response.headers.get('cache-status')!.split('; ')[1];
      return [status, response.headers.get('cache-control'), await response.json()];
    };
    assert.deepEqual(await get('/products/1'), ['fwd=uri-miss', null, { name: 'Grace' }]);
    await database.rename(1, 'Ada');
    assert.deepEqual(await get('/products/1'), ['hit', null, { name: 'Grace' }]);
    await app.cache('pages').invalidateTag('product:1');
    assert.deepEqual(await get('/products/1'), ['fwd=uri-miss', null, { name: 'Ada' }]);
    assert.deepEqual(await get('/orders', '1'), ['fwd=uri-miss', 'private', [0]]);
    assert.deepEqual(await get('/orders', '2'), ['fwd=uri-miss', 'private', [1]]);
    assert.deepEqual(await get('/orders', '1'), ['hit', 'private', [0]]);
    assert.equal((await get('/orders'))[0], 'fwd=bypass');
  },

  async 'lifetimes-1'({ load }) {
    const cache = (await shop(['texts'])).cache('texts');
    // The example's date will pass.
    const then = new Date(Date.now() + 90 * 60_000).toISOString();
    await load({ cache }, { '2030-01-01': then });
    for (const [key, minutes] of Object.entries({ a: 60, b: 60, c: 90, d: Infinity }))
      await assertLifetime(cache, key, minutes);
  },

  async 'loading-1'({ load }) {
    const tokens = (await shop(['tokens'])).cache('tokens');
    const requestToken = async (owner: string, signal: AbortSignal) => (
      signal.throwIfAborted(),
      { owner, seconds: 180 }
    );
    assert.deepEqual(await (await load({ tokens, requestToken })).tokenOf('acme'), { owner: 'acme', seconds: 180 });
    await assertLifetime(tokens, 'acme', 3);
    await tokens.invalidateTag('owner:acme');
    assert.equal(await tokens.has('acme'), false);
  },

  async 'loading-2'({ load }) {
    const users = (await shop(['users'])).cache('users');
    const findUsers = mock.fn((ids: number[]) => sql('SELECT id FROM users WHERE id = ANY($1)', ids));
    const { usersOf } = await load({ users, findUsers });
    await usersOf('acme', [1]);
    assert.deepEqual([...(await usersOf('acme', [2, 3, 1])).values()], [{ id: 2 }, { id: 1 }]);
    assert.deepEqual(findUsers.mock.calls[1]!.arguments, [[2, 3]]);
    assert.deepEqual(await users.get(['acme', 2]), { id: 2 });
  },

  async 'loading-3'({ load }) {
    const { rates } = await load();
    await (await shop([], { imports: [rates] })).cache('rates').getOrAdd('eur', () => 'old');
    await age(redis.client, 'shop:{0}:@rates:e:eur', 2 * 60_000);
    const [cache, slow] = [(await shop([], { imports: [rates] })).cache('rates'), gate<string>()];
    assert.equal(await cache.get('eur'), undefined);
    assert.equal(await cache.getOrAdd('eur', () => Promise.reject(new Error('down'))), 'old');
    assert.equal(await cache.getOrAdd('eur', slow.wait), 'old');
    slow.open('new');
    await becomes(() => cache.get('eur'), 'new');
  },

  async 'loading-4'({ load }) {
    await (await shop([{ name: 'users', version: 1 }])).cache('users').set(1, { name: 'Ada' });
    const users = (await shop([], { imports: [(await load()).users] })).cache('users');
    await users.getOrAdd(2, () => ({ name: 'Alan' }));
    await users.getOrAdd(3, () => ({ name: 3 }));
    assert.deepEqual(await users.getMany([1, 2, 3]), [undefined, { name: 'Alan' }, undefined]);
  },

  // It has an assertion of its own.
  'testing-1': ({ load }) => load(),

  async 'testing-2'({ load }) {
    const { users } = await load({}, {}, "export const users = module.get(getCacheToken('users'));");
    assert.equal(users.name, 'users');
  },

  async 'topics-1'({ load }) {
    const { Orders, OrdersModule } = await load();
    const log = mock.method(Logger, 'log', () => {});
    onCleanup(() => log.mock.restore());
    const [a] = await twice(() => shop([], { imports: [OrdersModule] }));
    await a.get(Orders).announce(7);
    await becomes(() => log.mock.calls.map((call) => call.arguments[0]), ['Order 7', 'Order 7']);
  },

  async 'topics-2'({ load }) {
    const [{ caching }, { get }, heard] = [await load(), await shop([ORDERS]), [] as unknown[]];
    const listen = async () => {
      const app = await boot({ imports: [caching, CachingModule.forFeature(ORDERS)] });
      app.get(getTopicToken('orders')).events$.subscribe((event: unknown) => void heard.push(event));
      return app;
    };
    const first = await listen();
    await first.get(getTopicToken('orders')).publish('live');
    await becomes(() => heard, ['live']);
    await first.close();
    await get(getTopicToken('orders')).publish('while away');
    await listen();
    await becomes(() => heard.at(-1), 'while away');
  },

  async 'values-1'({ load }) {
    class Order {}
    const findOrders = mock.fn(async () => [new Order()]);
    const { listOrders } = await load({ orders: (await shop(['orders'])).cache('orders'), findOrders });
    await listOrders('acme', { page: 1, from: new Date(5) });
    assert.deepEqual(await listOrders('acme', { from: new Date(5), page: 1 }), [new Order()]);
    assert.equal(findOrders.mock.callCount(), 1);
    await listOrders('other', { page: 1, from: new Date(5) });
    assert.equal(findOrders.mock.callCount(), 2);
  },

  async 'values-2'({ load }) {
    class Money {
      #cents: bigint;
      constructor(cents: bigint) {
        this.#cents = cents;
      }
      toCents() {
        return this.#cents;
      }
    }
    const { orders } = await load({ Money });
    const [a, b] = await twice(() => shop([], { imports: [orders] }));
    await a.cache('orders').set(1, { total: new Money(1999n) });
    assert.equal((await b.cache('orders').get(1)).total.toCents(), 1999n);
  },
};
