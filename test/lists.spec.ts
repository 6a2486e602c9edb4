import { afterEach, describe, expect, it } from '@jest/globals';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { closeAll } from './rig/index.js';

afterEach(closeAll);

class Row {
  id = 1;
}

describe('a list of entities that is empty', () => {
  const SHAPES = [
    [(rows) => rows, (list) => list],
    [(rows) => ({ items: rows, meta: { total: rows.length } }), (page) => page.items],
    [(rows) => [rows, rows.length], (pair) => pair[0]],
  ];
  async function expectToGrow(cache, wrap, unwrap, rows) {
    for (let call = 0; call < 2; call++) {
      expect(unwrap(await cache.getOrAdd(rows.length, () => wrap(rows))).push(new Row())).toBe(rows.length + 1);
    }
  }

  it.each(SHAPES)('can be changed like a full one, even if it comes first (%#)', async (wrap, unwrap) => {
    const cache = createTestCache();
    for (const rows of [[], [new Row()]]) await expectToGrow(cache, wrap, unwrap, rows);
  });

  it('can be changed in any page, once the cache has held entities', async () => {
    const cache = createTestCache();
    const wrap = (rows) => ({ title: 'Orders', at: new Date(0), data: { rows } });
    for (const rows of [[new Row()], []]) await expectToGrow(cache, wrap, (page) => page.data.rows, rows);
  });

  it('does not keep plain data with an empty list from being shared', async () => {
    const cache = createTestCache();
    await cache.set(1, { name: 'Tea', labels: [] });
    expect(await cache.get(1)).toBe(await cache.get(1));
  });
});

describe('a page that extends Array', () => {
  class Page extends Array {
    constructor(total, rows = []) {
      super();
      this.push(...rows);
      this.total = total;
      Object.defineProperty(this, 'command', { value: 'SELECT' });
    }
    toJSON() {
      return { total: this.total, ids: this.map((row) => row.id) };
    }
  }

  it.each([[[]], [[Page]]])('keeps its class and properties (classes: %p)', async (classes) => {
    const cache = createTestCache({ classes });
    await cache.set(1, { page: new Page(7, [new Row(), '~date']) });
    (await cache.get(1)).page.pop();
    const { page } = await cache.get(1);
    expect([page instanceof Page, Array.isArray(page), page.total, page.command]).toEqual([true, true, 7, 'SELECT']);
    expect([[...page], Object.keys(page)]).toStrictEqual([
      [new Row(), '~date'],
      ['0', '1', 'total'],
    ]);
  });
});
