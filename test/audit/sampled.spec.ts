import { describe, expect, it, jest } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { keysUpTo, useFleet } from '../faults/fleet.js';
import { eventually, gate } from '../rig/index.js';
import { BOUND, finishChecks, idle, mismatchOf, reported } from './support.js';

const fleet = useFleet();

/** A row of a source that tells the cache nothing. */
function source(row) {
  const table = { row, load: jest.fn(async () => structuredClone(table.row)) };
  return table;
}

describe.each(['multilayer', 'redis', 'memory'])('an audit of hits on %s', (provider) => {
  const start = (policy = {}) => fleet.node({ policy: { provider, audit: 1, ...policy } });

  it('reports a forgotten invalidation after the staleness bound, and heals it', async () => {
    const a = await start();
    const task = source({ title: 'Old', tags: ['x'], owner: { mail: 'ada@example.com' } });
    await a.items.getOrAdd('secret-key', task.load);
    task.row = { title: 'New', tags: ['x', 'y'], owner: { mail: 'ada@example.com' } };
    expect((await a.items.getOrAdd('secret-key', task.load)).title).toBe('Old');
    await idle(a);
    await a.advance(BOUND - 1);
    await idle(a);
    expect([a.eventsOf('mismatch'), await a.items.has('secret-key')]).toEqual([[], true]);

    await a.advance(1);
    await eventually(() => a.eventsOf('mismatch').length > 0);
    const [{ age, ...event }] = a.eventsOf('mismatch');
    expect(event).toEqual({ type: 'mismatch', cache: 'items', key: 'secret-key', paths: ['title', 'tags[1]'] });
    expect(age).toBeGreaterThanOrEqual(BOUND);
    expect(a.items.stats()).toMatchObject({ audits: 1, mismatches: 1, loads: 1 });
    expect(a.complaints()).toEqual([expect.stringMatching(/^Cache "items": .* title, tags\[\*\]\. /)]);
    expect(a.complaints().join()).not.toMatch(/secret|Old|New/);
    expect((await a.items.getOrAdd('secret-key', task.load)).title).toBe('New');
  });

  it('checks a hash, and the hits of a batch with one call of its loader', async () => {
    const a = await start();
    const row = source({ name: 'Ada', role: 'admin' });
    const prices = { 1: 10, 2: 20, 3: 30 };
    const load = jest.fn(async (ids) => new Map(ids.filter((id) => prices[id]).map((id) => [id, prices[id]])));
    await Promise.all([a.rows.getOrAdd(1, row.load), a.items.getOrAddMany([1, 2, 4], load)]);
    [row.row.role, prices[2], prices[4]] = ['guest', 21, 40];
    load.mockClear();
    await Promise.all([a.rows.getOrAdd(1, row.load), a.items.getOrAddMany([1, 2, 3], load)]);

    const found = (await reported(a, 2)).map(({ cache, key, paths }) => [cache, key, ...paths].join());
    expect(found.sort()).toEqual(['items,2,', 'rows,1,role']);
    expect(load.mock.calls.map(([ids]) => ids)).toEqual([[3], [1, 2], [2], [2]]);
    expect(await a.items.getMany([1, 2])).toEqual([10, undefined]);
  });

  it('answers at once, and stores nothing', async () => {
    const a = await start();
    await a.items.set('page', 'old');
    const held = gate();
    const load = async () => [await a.rows.getOrAdd('part', () => ({ a: 1 })), await held];
    expect(await a.items.getOrAdd('page', load)).toBe('old');
    await held.reached;
    const stored = await fleet.redis.client.keys(`${fleet.appName}:*`);
    expect(stored.filter((key) => /part|:l:|lease/.test(key))).toEqual([]);
    // A miss waits for no check.
    await a.items.remove('page');
    expect(await a.items.getOrAdd('page', () => 'new')).toBe('new');
    held.open();
    await finishChecks(a);
    expect([await a.items.get('page'), await a.rows.has('part'), a.eventsOf('mismatch')]).toEqual(['new', false, []]);
  });

  it.each([
    ['remove', (a) => a.items.remove('k')],
    ['set', (a) => a.items.set('k', 2)],
    ['a tag', (a) => a.items.invalidateTag('t')],
    ['a tag of the app', (a) => a.factory.invalidateTag('t')],
    ['clear', (a) => a.items.clear()],
    ['the removal of a source', (a) => a.rows.remove('part')],
  ])('takes %s that comes within the bound', async (_, invalidate) => {
    const a = await start();
    const count = source(1);
    await a.rows.set('part', { a: 1 });
    const read = () => a.items.getOrAdd('k', () => a.rows.get('part').then(count.load), { tags: ['t'] });
    await read();
    count.row = 2;
    await read();
    await idle(a);
    await a.advance(BOUND - 1);
    await idle(a);
    await invalidate(a);
    await finishChecks(a);
    expect(a.items.stats()).toMatchObject({ audits: 1, mismatches: 0 });
    expect(count.load).toHaveBeenCalledTimes(4);
  });

  it('leaves out what changes with each load, even once a second', async () => {
    const a = await start();
    let [calls, title] = [0, 'Old'];
    const load = () => ({ title, call: ++calls, second: Math.floor(a.time.now() / 1000) });
    await a.items.getOrAdd('k', load);
    await a.advance(1000);
    await a.items.getOrAdd('k', load);
    await finishChecks(a);
    expect(a.items.stats()).toMatchObject({ audits: 1, mismatches: 0 });
    title = 'New';
    await a.items.getOrAdd('k', load);
    expect(await reported(a)).toMatchObject([{ paths: ['title'] }]);
  });

  it('harms nobody when the loader fails, and takes "not found" for a row that is gone', async () => {
    const a = await start();
    await a.items.setMany([
      ['down', 1],
      ['thrown', 1],
      ['gone', 1],
    ]);
    expect(await a.items.getOrAdd('down', () => Promise.reject(new Error('down')))).toBe(1);
    expect(await a.items.getOrAdd('thrown', () => JSON.parse(''))).toBe(1);
    expect(await a.items.getOrAdd('gone', () => Promise.reject(new NotFoundException()))).toBe(1);
    expect(await reported(a)).toMatchObject([{ key: 'gone', paths: [''] }]);
    expect(await a.items.getMany(['down', 'thrown'])).toEqual([1, 1]);
    expect(a.items.stats()).toMatchObject({ audits: 3, loadFailures: 0 });
  });

  it('checks no hit inside a transaction', async () => {
    const a = await start();
    const load = jest.fn(() => 2);
    await a.items.set('k', 1);
    await a.factory.transaction(() => a.items.getOrAdd('k', load));
    await finishChecks(a);
    expect(load).not.toHaveBeenCalled();
  });

  it('begins five checks a second, and none while five loaders hang', async () => {
    const a = await start();
    const held = gate();
    const load = jest.fn(() => held.wait());
    const hitAll = () => Promise.all(keysUpTo(20).map((key) => a.items.getOrAdd(key, load))).then(() => idle(a));
    await a.items.setMany(keysUpTo(20).map((key) => [key, 1]));
    await hitAll();
    await a.advance(1000);
    await hitAll();
    expect(load).toHaveBeenCalledTimes(5);
    held.open(1);
    await idle(a);
    await a.advance(1000);
    await hitAll();
    expect(load).toHaveBeenCalledTimes(10);
  });

  describe('of a derived value', () => {
    async function setUp(policy = {}) {
      const a = await start(policy);
      const [part, own] = [source({ price: 1 }), source('Shop')];
      const read = () =>
        a.items.getOrAdd('page', async () => ({
          ...(await a.rows.getOrAdd('part', part.load)),
          title: await own.load(),
        }));
      await read();
      return { a, part, own, read };
    }

    it('reports the source, if that is the stale one', async () => {
      const { a, part, read } = await setUp();
      part.row = { price: 2 };
      await read();
      expect(await reported(a)).toMatchObject([{ cache: 'rows', key: 'part', paths: ['price'] }]);
      expect(await read()).toEqual({ price: 2, title: 'Shop' });
    });

    it('reports the value for its own reads', async () => {
      const { a, own, read } = await setUp();
      own.row = 'Store';
      await read();
      expect(await reported(a)).toMatchObject([{ cache: 'items', key: 'page', paths: ['title'] }]);
    });

    it.each([null, undefined])('reports it for its own reads beside a look-up that gave %s', async (nothing) => {
      const a = await start();
      const own = source('Shop');
      const build = async () => ({ title: await own.load(), part: await a.rows.getOrAdd('part', () => nothing) });
      await a.items.getOrAdd('page', build);
      own.row = 'Store';
      await a.items.getOrAdd('page', build);
      expect(await reported(a)).toMatchObject([{ key: 'page', paths: ['title'] }]);
    });

    it.each([false, true])(
      'heals it without blame if a source has expired (loaded again: %s)',
      async (isLoadedAgain) => {
        const a = await start();
        const part = source({ price: 1 });
        const readPart = () =>
          a.rows.getOrAdd('part', part.load, { ttl: isLoadedAgain && part.row.price > 1 ? '1h' : 100 });
        await a.items.getOrAdd('page', readPart);
        // Redis keeps its own time.
        await eventually(() => a.advance(100).then(async () => !(await a.rows.has('part'))));
        part.row = { price: 2 };
        if (isLoadedAgain) await readPart();
        await a.items.getOrAdd('page', readPart);
        await finishChecks(a);
        await eventually(async () => !(await a.items.has('page')));
        expect(a.eventsOf('mismatch')).toEqual([]);
      },
    );
  });
});

describe('an audit beside other processes', () => {
  async function suspect() {
    const [a, b] = await fleet.pair({ policy: { audit: 1 } });
    await a.items.getOrAdd('k', () => 1, { tags: ['t'] });
    return { a, b, hit: () => a.items.getOrAdd('k', () => 2).then(() => idle(a)) };
  }

  it('heals all of them', async () => {
    const { a, b, hit } = await suspect();
    expect(await b.items.get('k')).toBe(1);
    await hit();
    await reported(a);
    await eventually(async () => (await b.items.get('k')) === undefined);
  });

  it("does not blame a derived value for this process's older copy of its source", async () => {
    const [a, b] = await fleet.pair({ policies: { items: { audit: 1 } } });
    const part = source({ price: 1 });
    const page = ({ items, rows }) => items.getOrAdd('page', () => rows.getOrAdd('part', part.load));
    await a.rows.getOrAdd('part', part.load);
    part.row = { price: 2 };
    await fleet.redis.client.del(await fleet.redis.client.keys(fleet.key('*:e:part')));
    await page(b);
    expect(await page(a)).toEqual({ price: 2 });
    await idle(a);
    // The check's last run, while L1 still answers.
    await a.advance(1500);
    await finishChecks(a);
    expect([a.items.stats().audits, a.eventsOf('mismatch'), await a.items.has('page')]).toEqual([1, [], true]);
    expect(await a.rows.get('part')).toEqual({ price: 2 });
  });

  it('keeps the copy of a source that Redis does not have', async () => {
    const a = await fleet.node({ policies: { items: { audit: 1 } } });
    const [part, own] = [source({ price: 1 }), source('Shop')];
    const page = () => a.items.getOrAdd('page', () => Promise.all([a.rows.getOrAdd('part', part.load), own.load()]));
    await page();
    await fleet.redis.client.del(await fleet.redis.client.keys(fleet.key('*:e:part')));
    own.row = 'Store';
    await page();
    await idle(a);
    await a.advance(1500);
    await idle(a);
    expect([own.load.mock.calls.length, part.load.mock.calls.length]).toEqual([4, 1]);
  });

  it('hears of every change before it reports', async () => {
    const a = await fleet.node({ policy: { audit: 'strict' }, streams: { notifyEnabled: false } });
    const b = await fleet.node();
    await a.items.getOrAdd('k', () => 1);
    await b.items.remove('k');
    expect(await a.items.getOrAdd('k', () => 2)).toBe(1);
    expect(a.items.stats()).toMatchObject({ audits: 1, mismatches: 0 });
  });

  it.each([
    ['key', (b) => b.items.set('k', 2)],
    ['tag', (b) => b.factory.invalidateTag('t')],
  ])('waits for a transaction that is going to change its %s', async (_, change) => {
    const { a, b, hit } = await suspect();
    const [held, noted] = [gate(), gate()];
    const transaction = b.factory.transaction(() => change(b).then(() => (noted.open(), held)));
    await noted;
    await a.settle();
    await a.items.getOrAdd('k', () => 1, { tags: ['t'] });
    await idle(a);
    await hit();
    await finishChecks(a);
    expect([a.items.stats().audits > 0, a.eventsOf('mismatch')]).toEqual([true, []]);
    held.open();
    await transaction;
  });

  describe('of a cache in memory, which a tag of the whole app reaches', () => {
    async function tagged() {
      const policy = { provider: 'memory', audit: 'strict' } as const;
      const a = await fleet.node({ policy, streams: { notifyEnabled: false } });
      const fill = () => a.items.getOrAdd('k', () => 1, { tags: ['t'] });
      return { a, b: await fleet.node(), fill, hit: () => a.items.getOrAdd('k', () => 2) };
    }

    it('hears of that tag before it reports', async () => {
      const { a, b, fill, hit } = await tagged();
      await fill();
      await b.factory.invalidateTag('t');
      expect(await hit()).toBe(1);
      expect(a.items.stats()).toMatchObject({ audits: 1, mismatches: 0 });
    });

    it('waits for a transaction that is going to invalidate it, and for no other', async () => {
      const { a, b, fill, hit } = await tagged();
      const held = gate();
      const transaction = b.factory.transaction(() => b.factory.invalidateTag('t').then(() => held.wait()));
      await held.reached;
      await a.advance(BOUND);
      await a.settle();
      await fill();
      expect(await hit()).toBe(1);
      await a.items.set('other', 1, { tags: ['u'] });
      await mismatchOf(a.items.getOrAdd('other', () => 2));
      held.open();
      await transaction;
    });
  });

  it('reports nothing across an outage, after which an invalidation may still be owed', async () => {
    const { a, hit } = await suspect();
    await hit();
    await a.cut();
    await a.restore();
    await finishChecks(a);
    expect(a.items.stats()).toMatchObject({ audits: 1, mismatches: 0 });
  });

  it('runs no loader once the app has closed', async () => {
    const a = await fleet.node({ policy: { audit: 1 } });
    const load = jest.fn(() => 2);
    await a.items.set('k', 1);
    await a.items.getOrAdd('k', load);
    await idle(a);
    await a.close();
    await finishChecks({ time: a.time });
    expect(load).toHaveBeenCalledTimes(2);
  });
});

it('checks about its share of hits, and none by default', async () => {
  const counts = [];
  for (const audit of [0.01, undefined]) {
    const a = await fleet.node({ policy: { provider: 'memory', audit } });
    await a.items.setMany(keysUpTo(100).map((key) => [key, 1]));
    for (let second = 0; second < 300; second++) {
      for (const key of keysUpTo(100)) await a.items.getOrAdd(key, () => 1);
      await a.advance(1000);
    }
    counts.push(a.items.stats().audits);
  }
  // Six standard deviations from the 300 that are expected.
  expect(counts[0]).toBeGreaterThan(196);
  expect(counts[0]).toBeLessThan(404);
  expect(counts[1]).toBe(0);
});
