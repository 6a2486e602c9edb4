import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { type Cache, CacheValueError } from 'nestjs-coherent-cache';
import { closeAll, startApp, startRedis } from './rig/index.js';

let writer: Cache, reader: Cache;
beforeAll(async () => {
  const app = { options: { appName: 'shop', redis: (await startRedis()).url }, caches: ['values'] };
  [writer, reader] = [(await startApp(app)).cache('values'), (await startApp(app)).cache('values')];
});
afterAll(closeAll);

let keys = 0;
async function roundTrip(value: unknown): Promise<any> {
  await writer.set(++keys, value);
  return reader.get(keys);
}

describe('a property that was added', () => {
  it.each<[string, () => object]>([
    ['an array', () => [1, 2]],
    ['an empty array', () => []],
    ['an array that looks tagged', () => ['~date', 5]],
    ['a date', () => new Date(5)],
    ['a map', () => new Map([[1, 2]])],
    ['a set', () => new Set([1])],
    ['a long array', () => Array.from({ length: 100 }, (_, index) => index)],
    ['an ArrayBuffer', () => new ArrayBuffer(2)],
    ['a RegExp', () => /a/g],
    ['a boxed string', () => Object('ab')],
    ['a URL', () => new URL('https://shop.test/')],
  ])('to %s is kept', async (_, make) => {
    const { part } = await roundTrip({ part: Object.assign(make(), { total: 7n }) });
    expect(part.total).toBe(7n);
    delete part.total;
    expect(part).toEqual(await roundTrip(make()));
    expect((await reader.get(keys - 1)) as any).toHaveProperty('part.total', 7n);
  });

  it('is told from a hole, and from an index', async () => {
    const read = await roundTrip(Object.assign([], { 1: 'b', '-1': 'c' }));
    expect(Object.entries(read)).toEqual(Object.entries({ 0: undefined, 1: 'b', '-1': 'c' }));
  });

  it("keeps a match's index and groups", async () => {
    const read = await roundTrip(/(?<letter>b)/.exec('ab'));
    expect([read[0], read.index, read.groups.letter]).toEqual(['b', 1, 'b']);
  });

  it('may refer to its holder', async () => {
    const rows: any = [{}];
    rows.all = rows[0].rows = rows;
    const read = await roundTrip(rows);
    expect([read.all === read, read[0].rows === read]).toEqual([true, true]);
  });

  it('is refused if it cannot be stored', async () => {
    const writing = roundTrip({ rows: Object.assign([1], { next: () => 2 }) });
    await expect(writing).rejects.toBeInstanceOf(CacheValueError);
    await expect(writing).rejects.toThrow('value.rows.next');
  });

  it('counts in the audit, as does its holder', async () => {
    const app = await startApp({ caches: [{ name: 'pages', policy: { audit: 'strict' } }] });
    const page = (item: number, total: number) =>
      app.cache('pages').getOrAdd(1, () => Object.assign([item], { total }));
    await page(1, 1);
    await page(1, 1);
    await expect(page(1, 2)).rejects.toMatchObject({ name: 'CacheMismatchError' });
    await page(1, 1);
    await expect(page(2, 1)).rejects.toMatchObject({ name: 'CacheMismatchError' });
  });
});
