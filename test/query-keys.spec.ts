import { afterEach, describe, expect, it } from '@jest/globals';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import * as typeorm from 'typeorm';
import { closeAll, startApp, startRedis } from './rig/index.js';

afterEach(closeAll);

async function areOne(first, second) {
  const cache = createTestCache();
  await cache.set(first, 1);
  expect(await cache.has(first)).toBe(true);
  return cache.has(second);
}
const swap = (fields) => Object.fromEntries(Object.entries(fields).reverse());
const bare = (part) => ['tenant', part];
const under = (name) => (part) => ({ take: 5, [name]: part });

describe('the order of properties in a key', () => {
  it.each([
    [under('order'), { price: 'ASC', weight: 'ASC' }],
    [under('order'), { price: { direction: 'desc', nulls: 'last' }, seller: { name: 1 }, weight: undefined }],
    [(part) => ({ order: { seller: part } }), { name: 1, age: 1 }],
    [under('orderBy'), { price: 'desc nulls last', weight: 'ASC_NULLS_FIRST' }],
    [(part) => ({ orderBy: [part] }), { price: { sort: 'asc', nulls: 'last' }, posts: { _count: 'desc' } }],
    [under('sort'), { price: 1, weight: '1' }],
    ...['sortOptions', 'sort_fields', 'defaultSort', '_sort', 'sorts', 'orderByClause', 'orderOptions'].map((name) => [
      under(name),
      { price: 1, weight: 1 },
    ]),
    [under('sort'), { price: { order: 'asc', mode: 'avg' }, weight: { order: 'asc', missing: '_last' } }],
    [under('sort'), { _geo_distance: { pin: [1, 2], order: 'asc', unit: 'km' }, price: { missing: '_last' } }],
    [under('SORT_BY'), { price: { dir: 'asc', collation: 'de' }, weight: 'asc', label: 'mine' }],
    [bare, { price: { mode: 'avg', order: 'asc' }, weight: { missing: '_last', order: 'asc' } }],
    [under('$sort'), { score: { $meta: 'textScore' }, price: 'ascending' }],
    [(part) => ({ sort: new Map(Object.entries(part)) }), { price: 1, weight: 1 }],
    [(part) => ({ sort: new Set(Object.keys(part)) }), { price: 1, weight: 1 }],
    [(part) => new Map(Object.entries(part)), { price: 'asc', weight: 'asc' }],
    [(part) => Object.assign(new (class Sorting {})(), part), { price: 'asc', weight: 'asc' }],
    [bare, { price: 'ASC', seller: { name: 'DESC' } }],
    [bare, { price: 1, weight: -1 }],
  ])('counts in a sort order (%#)', async (place, order) => {
    expect(await areOne(place(order), place({ ...order }))).toBe(true);
    expect(await areOne(place(order), place(swap(order)))).toBe(false);
  });

  it.each([
    [bare, { tenant: 1, id: 1 }],
    [bare, { page: 1, limit: -1 }],
    [bare, { page: 1, direction: 'asc' }],
    [bare, { where: { id: 1 }, order: { price: 'ASC', weight: 'ASC' } }],
    [under('order'), { id: 1, tenant: 'acme' }],
    [under('resort'), { id: 1, tenant: 1 }],
    [under('purchaseOrder'), { id: 1, tenant: 1 }],
    [under('sortOptions'), { field: 'price', order: 'asc' }],
    [bare, { name: { mode: 'insensitive' }, city: { mode: 'insensitive' }, limit: -1, page: 1 }],
    [bare, { posts: { order: 'asc', take: 5 }, likes: { order: 'asc', take: 5 } }],
    [under('orderItem'), { id: 1, tenant: 1 }],
    [under('include'), { posts: { orderBy: { id: 'asc' } }, likes: { orderBy: { id: 'asc' } } }],
    [(part) => ({ order: { price: part } }), { direction: 'ASC', nulls: 'LAST' }],
    [(part) => new Map(Object.entries(part)), { a: 1, b: 2 }],
    [(part) => new Set(Object.keys(part)), { a: 1, b: 2 }],
  ])('does not count elsewhere (%#)', async (place, fields) => {
    expect(await areOne(place(fields), place(swap(fields)))).toBe(true);
  });

  it('changes the stored text of a sort order, and of nothing else', async () => {
    const redis = await startRedis();
    const cache = (await startApp({ options: { appName: 'shop', redis: redis.url }, caches: ['c'] })).cache('c');
    await cache.set({ where: { b: 1, a: 1 }, order: { a: 'ASC' } }, 1);
    await cache.set({ order: { a: 'ASC', b: 'ASC' } }, 1);
    const texts = (await redis.client.keys('*:e:~*')).map((key) => key.split(':e:')[1]);
    expect(texts.map((text) => text.replaceAll('\x01', '{').replaceAll('\x02', '}')).sort()).toEqual([
      '~{"order":Order({"a":"ASC","b":"ASC"},["a","b"])}',
      '~{"order":{"a":"ASC"},"where":{"a":"1","b":"1"}}',
    ]);
  });
});

describe('a filter as a key', () => {
  const { And, Between, In, IsNull, MoreThan, Not, Or, Raw } = typeorm;
  const UNARY =
    'Any ArrayContainedBy ArrayContains ArrayOverlap Equal ILike In JsonContains LessThan LessThanOrEqual Like MoreThan MoreThanOrEqual Not Raw';
  const filters = () =>
    [
      UNARY.split(' ').flatMap((name) => [typeorm[name]([1]), typeorm[name]([2])]),
      [IsNull(), Not(IsNull()), Not(In([1])), Between(1, 2), Between(2, 1), MoreThan(new Date(1)), Raw('now()')],
      [And(MoreThan(1), Not(3)), Or(MoreThan(1), Not(3))],
      [/a/, /a/i, /b/, '/a/', [1], new Set([1]), new Set([1, 2]), new Set([[1, 2]]), new Set(), new Map(), {}],
      [new Map([[1, 2]]), new Map([[2, 1]]), { 1: 2 }, { gt: 1 }, { [Symbol.for('gt')]: 1 }, { 'Symbol("gt")': 1 }],
    ].flat();

  it('has an entry of its own', async () => {
    const cache = createTestCache();
    await cache.setMany(filters().map((id, index) => [{ where: { id } }, index]));
    expect(await cache.getMany(filters().map((id) => ({ where: { id } })))).toEqual([...filters().keys()]);
  });

  it('is refused where a function or a subclass hides part of it', async () => {
    const cache = createTestCache();
    await expect(cache.get({ id: Not(Raw((id) => `${id} > 1`)) })).rejects.toThrow(/key\.id.*FindOperator.*function/);
    await expect(cache.get([new (class Ids extends Set {})()])).rejects.toThrow(/this Ids/);
  });

  it('is refused when it is too large, or holds itself', async () => {
    const set = new Set();
    await expect(createTestCache().get(set.add(set))).rejects.toThrow(/cycle/);
    await expect(createTestCache().get(new Set(Array(200_000).keys()))).rejects.toThrow(/1 MiB/);
  });
});
