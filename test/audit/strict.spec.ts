import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { createCache } from 'cache-manager';
import { Decimal } from 'decimal.js';
import { Cached, cachingConfig } from 'nestjs-coherent-cache';
import { createKeyv } from 'nestjs-coherent-cache/keyv';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { lastValueFrom, type Observable, of } from 'rxjs';
import { closeAll, startApp } from '../rig/index.js';
import { mismatchOf } from './support.js';

afterEach(closeAll);

const strictCache = (definition = {}) => createTestCache({ name: 'tasks', policy: { audit: 'strict' }, ...definition });

class Task {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

class Money {
  #cents;
  constructor(cents) {
    this.#cents = cents;
  }
  static codec = { type: Money, encode: (money) => money.#cents, decode: (cents) => new Money(cents) };
}

function family(name, reversed = false) {
  const parent = reversed ? { children: [], name: 'P' } : { name: 'P', children: [] };
  parent.children.push({ parent, name });
  return parent;
}

async function hitAfter(cached, fresh) {
  const cache = strictCache({ classes: [Money.codec] });
  await cache.getOrAdd(1, () => cached);
  return { cache, hit: cache.getOrAdd(1, () => fresh) };
}

function linkedTwice(title) {
  const [url, price] = [new URL('https://shop.test/tasks'), new Decimal(1)];
  return { title, links: [url, url], prices: [price, price] };
}

describe("audit: 'strict'", () => {
  const shared = { id: 1 };

  it.each([
    ['the order of properties', { a: 1, b: { c: 1, d: 2 } }, { b: { d: 2, c: 1 }, a: 1 }],
    [
      'the order of a map or a set',
      [
        new Map([
          [1, 2],
          [{ a: 1 }, 4],
        ]),
        new Set([1, { a: 2 }]),
      ],
      [
        new Map([
          [{ a: 1 }, 4],
          [1, 2],
        ]),
        new Set([{ a: 2 }, 1]),
      ],
    ],
    [
      'classes and dates',
      new Task({ due: new Date(5), price: new Decimal('1.50') }),
      new Task({ price: new Decimal(1.5), due: new Date(5) }),
    ],
    ['a class in place of plain data', { a: 1 }, new Task({ a: 1 })],
    ['a property that is undefined', { a: 1, b: undefined }, { a: 1 }],
    ['an object that appears twice', [shared, shared], [{ id: 1 }, { id: 1 }]],
    ['a cycle', family('C'), family('C', true)],
    ['values that equal nothing', { b: NaN, a: new Date(NaN) }, { a: new Date(NaN), b: NaN }],
    ['a result that cannot be stored', { a: 1 }, { a: () => 2 }],
  ])('takes no alarm at %s', async (_, cached, fresh) => {
    const { cache, hit } = await hitAfter(cached, fresh);
    expect(await hit).toEqual(await cache.get(1));
    expect(cache.stats()).toMatchObject({ audits: 1, mismatches: 0, entries: 1 });
  });

  // Each waits out a pause, so they run side by side.
  it.concurrent.each([
    ['[0].title', [new Task({ title: 'a' })], [new Task({ title: 'b' })], 'a', 'b'],
    ['[1]', [1], [1, { id: 2 }], undefined, { id: 2 }],
    ['due', { due: new Date(1) }, { due: new Date(2) }, new Date(1), new Date(2)],
    ['price', { price: new Decimal(1) }, { price: new Decimal(2) }, '1', '2'],
    ['total', { total: new Money(1) }, { total: new Money(2) }, 1, 2],
    ['file', { file: Buffer.from('a') }, { file: Buffer.from('b') }, Buffer.from('a'), Buffer.from('b')],
    ["byId.get('x')", { byId: new Map([['x', 1]]) }, { byId: new Map([['x', 2]]) }, 1, 2],
    ['roles', { roles: new Set([1]) }, { roles: new Set([2]) }, new Set([1]), new Set([2])],
    ['children[0].name', family('a'), family('b'), 'a', 'b'],
    ['["a b"]', { 'a b': 1 }, { 'a b': '1' }, 1, '1'],
    ['title', linkedTwice('a'), linkedTwice('b'), 'a', 'b'],
    ['', { a: 1 }, null, { a: 1 }, null],
    ['', { a: 1 }, undefined, { a: 1 }, undefined],
  ])('rejects a difference in "%s"', async (path, before, after, cached, fresh) => {
    const { cache, hit } = await hitAfter(before, after);
    const error = await mismatchOf(hit);
    expect({ ...error }).toEqual({ name: 'CacheMismatchError', cache: 'tasks', key: '1', path, cached, fresh });
    expect(await cache.has(1)).toBe(false);
  });

  it.concurrent('shows the key, the path and both values', async () => {
    const { hit } = await hitAfter({ title: 'Old' }, { title: 'New' });
    await expect(hit).rejects.toThrow(
      `The entry '1' of the cache "tasks" is stale in title: the cache has 'Old', and the loader gives 'New'.`,
    );
  });

  it.concurrent('takes no alarm at a timestamp', async () => {
    const cache = strictCache();
    const load = () => ({ at: new Date(), second: Math.floor(Date.now() / 1000) });
    await cache.set(1, { at: new Date(0), second: 0 });
    await cache.getOrAdd(1, load);
    expect(cache.stats()).toMatchObject({ audits: 1, mismatches: 0 });
  });

  it.concurrent.each([
    ['an object', () => ({ [randomUUID()]: 'row' })],
    ['a map', () => new Map([[randomUUID(), 'row']])],
  ])('takes no alarm at the random keys of %s', async (_, load) => {
    const cache = strictCache();
    const first = await cache.getOrAdd(1, load);
    expect(await cache.getOrAdd(1, load)).toEqual(first);
    expect(cache.stats()).toMatchObject({ audits: 1, mismatches: 0 });
  });

  it('checks every hit and no miss, and gives the hit when the loader fails or declines', async () => {
    const cache = strictCache();
    const load = jest.fn(() => 1);
    for (let call = 0; call < 20; call++) await cache.getOrAdd(1, load);
    expect([load.mock.calls.length, cache.stats().audits]).toEqual([20, 19]);
    expect(await cache.getOrAdd(1, () => Promise.reject(new Error('down')))).toBe(1);
    expect(await cache.getOrAdd(1, () => 'fallback', { ttl: () => 0 })).toBe(1);
  });

  it('checks each source once, however many ways lead to it', async () => {
    const cache = strictCache();
    let runs = 0;
    const level = (depth) =>
      cache.getOrAdd(
        depth,
        async () => (runs++, depth === 0 ? 1 : (await level(depth - 1)) + (await level(depth - 1))),
      );
    await level(12);
    runs = 0;
    expect([await level(12), runs]).toEqual([4096, 13]);
  });

  it('names the stale source, even if the loader above it catches errors', async () => {
    const app = await startApp({ options: { defaultPolicy: { audit: 'strict' } }, caches: ['pages', 'prices'] });
    let price = 1;
    const page = () =>
      app.cache('pages').getOrAdd(1, () =>
        app
          .cache('prices')
          .getOrAdd(7, () => price)
          .catch(() => 0),
      );
    await page();
    price = 2;
    expect(await mismatchOf(page())).toMatchObject({ cache: 'prices', key: '7' });
    expect(await page()).toBe(2);
  });

  it.each([
    ['getOrAdd', (tokens, issue) => tokens.getOrAdd(1, issue)],
    ['getOrAddMany', async (tokens, issue) => (await tokens.getOrAddMany([1], () => new Map([[1, issue()]]))).get(1)],
    ['wrap', (tokens, issue) => createCache({ stores: [createKeyv(tokens)] }).wrap('token', issue)],
  ])('keeps what it has to load by %s in a cache with audit: false', async (_, read) => {
    const caches = ['pages', { name: 'tokens', policy: { audit: false } }];
    const app = await startApp({ options: { defaultPolicy: { audit: 'strict' } }, caches });
    const issue = jest.fn(() => 'token');
    await app.cache('pages').set(1, 'token');
    for (const _ of [1, 2, 3]) await app.cache('pages').getOrAdd(1, () => read(app.cache('tokens'), issue));
    expect([app.cache('pages').stats().audits, issue.mock.calls.length]).toEqual([3, 1]);
  });

  it("stores nothing through cache-manager's wrap on any other cache", async () => {
    const app = await startApp({ caches: [{ name: 'pages', policy: { audit: 'strict' } }, 'legacy'] });
    const manager = createCache({ stores: [createKeyv(app.cache('legacy'))] });
    await app.cache('pages').set(1, 'page');
    expect(await app.cache('pages').getOrAdd(1, () => manager.wrap('part', () => 'page'))).toBe('page');
    expect(await manager.get('part')).toBeUndefined();
  });

  it('checks decorated methods', async () => {
    let title = 'Old';
    @Injectable()
    class Tasks {
      @Cached({ cache: 'tasks', key: (id) => id })
      async find(id) {
        return { id, title };
      }

      @Cached({ cache: 'tasks', key: (id) => ['watch', id] })
      watch(id): Observable<unknown> {
        return of({ id, title });
      }
    }
    const app = await startApp({
      options: { defaultPolicy: { audit: 'strict' } },
      caches: ['tasks'],
      providers: [Tasks],
    });
    const calls = () => [app.module.get(Tasks).find(1), lastValueFrom(app.module.get(Tasks).watch(1))];
    await Promise.all(calls());
    expect(await Promise.all(calls())).toEqual([
      { id: 1, title },
      { id: 1, title },
    ]);
    title = 'New';
    expect(await Promise.all(calls().map(mismatchOf))).toMatchObject([{ path: 'title' }, { path: 'title' }]);
  });

  it('leaves cache-manager alone, whose loaders it never sees', async () => {
    const cache = strictCache();
    const managers = [0, 1].map(() => createCache({ stores: [createKeyv(cache)] }));
    expect(await Promise.all(managers.map((manager, index) => manager.wrap('k', async () => index)))).toEqual([0, 1]);
    expect(cache.stats().audits).toBe(0);
  });
});

describe('the option audit', () => {
  /** How many of three hits were checked before they were answered, and how many after. */
  async function checksUnder(options) {
    const cache = (await startApp({ options, caches: ['tasks'] })).cache('tasks');
    await cache.setMany([1, 2, 3].map((key) => [key, 1]));
    for (const key of [1, 2, 3]) await cache.getOrAdd(key, () => nextTurn(1));
    const before = cache.stats().audits;
    await nextTurn();
    return [before, cache.stats().audits - before];
  }

  it.each([
    [' Strict ', [3, 0]],
    [' 1.0 ', [0, 3]],
    [1, [0, 3]],
    ['OFF', [0, 0]],
    [false, [0, 0]],
    ['0', [0, 0]],
    ['', [0, 0]],
  ])('takes %j', async (audit, expected) => {
    expect(await checksUnder({ defaultPolicy: { audit } })).toEqual(expected);
  });

  it.each([true, 'on', 5, -0.1, '1%', '0,01', NaN, {}])('refuses %j', async (audit) => {
    await expect(startApp({ options: { defaultPolicy: { audit } } })).rejects.toThrow(
      "defaultPolicy.audit must be a share of hits from 0 to 1, such as 0.01, or 'strict', or false.",
    );
  });

  it('comes from the environment, and can be switched off for one cache', async () => {
    const environment = { CACHING__DEFAULT_POLICY__AUDIT: 'STRICT' };
    jest.replaceProperty(process, 'env', environment);
    const forAll = await cachingConfig();
    environment['CACHING__POLICIES__TASKS__AUDIT'] = 'false';
    const butOne = await cachingConfig();
    jest.restoreAllMocks();
    expect([await checksUnder(forAll), await checksUnder(butOne)]).toEqual([
      [3, 0],
      [0, 0],
    ]);
  });
});
