// DataLoader runs a batch in the async context of the caller that came first.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import DataLoader from 'dataloader';
import { useFleet } from '../../faults/fleet.js';
import { closeAll, closeScope, eventually, gate, openScope, startRedis } from '../../rig/index.js';
import { startShop } from './shop.js';

let redis;
beforeAll(async () => void (redis = await startRedis()));
afterAll(closeAll);

describe.each(['memory', 'redis', 'multilayer'])('DataLoader, on %s', (provider) => {
  let prices, pages, cached, factory, logs;
  beforeEach(async () => {
    openScope();
    await redis.client.flushall();
    ({ prices, pages, cached, factory, logs } = await startShop(redis, provider));
  });
  afterEach(closeScope);

  /** Builds the pages `a` and `b`. Both call `load` in one tick, so they share a batch that runs in the context of `a`. */
  async function buildTogether(batchFunction, build, aroundFirst = (work) => work()) {
    const batches = [];
    const rows = new DataLoader((keys) => (batches.push(keys), batchFunction(keys)));
    const turns = { a: gate(), b: gate() };
    const page = (key) => pages.getOrAdd(key, () => build(key, () => turns[key].wait().then(() => rows.load(key))));
    const built = Promise.all([aroundFirst(() => page('a')), page('b')]);
    await Promise.all([turns.a.reached, turns.b.reached]);
    turns.a.open();
    turns.b.open();
    const values = await built;
    expect(batches).toEqual([['a', 'b']]);
    return values;
  }

  it.each([
    ['a before', ['b']],
    ['a after', ['b']],
    ['b before', ['a']],
    ['b after', ['a']],
  ])('records the read "%s" a shared batch for its own loader alone', async (source, left) => {
    await buildTogether(
      async (keys) => keys,
      async (key, load) => [await prices.get(`${key} before`), await load(), await prices.get(`${key} after`)],
    );
    expect(await cached('a', 'b')).toEqual(['a', 'b']);
    await prices.remove(source);
    expect(await cached('a', 'b')).toEqual(left);
  });

  it('keeps each page with its price when the price’s loader is batched', async () => {
    const built = await buildTogether(
      async () => [1, 2],
      (key, load) => prices.getOrAdd(key, load),
    );
    expect([built, await cached('a', 'b')]).toEqual([
      [1, 2],
      ['a', 'b'],
    ]);
    await prices.remove('b');
    expect(await cached('a', 'b')).toEqual(['a']);
  });

  it('stores no page whose source changed while it waited for a batch', async () => {
    const batch = gate();
    const building = buildTogether(batch.wait, async (key, load) => [await prices.get(key), await load()]);
    await batch.reached;
    await prices.remove('b');
    batch.open([1, 2]);
    await building;
    expect(await cached('a', 'b')).toEqual(['a']);
  });

  it('does not draw a caller into the transaction that its batch ran in', async () => {
    const outsiderIsDone = gate();
    const rollBack = (work) =>
      factory
        .transaction(async () => {
          await prices.set('shared', 'uncommitted');
          await prices.remove('a');
          await work();
          await outsiderIsDone;
          throw new Error('rolled back');
        })
        .catch((error) => error.message);
    await prices.set('shared', 'committed');
    const built = await buildTogether(
      async (keys) => keys,
      async (key, load) => {
        const page = [await load(), await prices.getOrAdd(key, () => key), await prices.get('shared')];
        if (key === 'b') outsiderIsDone.open();
        return page;
      },
      rollBack,
    );
    expect(built).toEqual(['rolled back', ['b', 'b', 'committed']]);
    expect(await prices.getMany(['a', 'b'])).toEqual([undefined, 'b']);
    expect(await cached('a')).toEqual([]);
  });

  it('records the reads of a batch function when each loader has its own DataLoader', async () => {
    const build = (key) =>
      pages.getOrAdd(key, () => new DataLoader((keys) => prices.getMany(keys)).loadMany([key, 'tax']));
    await Promise.all([build('a'), build('b')]);
    await prices.remove('b');
    expect(await cached('a', 'b')).toEqual(['a']);
    await prices.remove('tax');
    expect(await cached('a', 'b')).toEqual([]);
  });

  it('stores nothing that a batch has read in the transaction of another caller', async () => {
    const outsiderIsDone = gate();
    const inTransaction = (work) => factory.transaction(() => work().then(outsiderIsDone.wait));
    await buildTogether(
      async (keys) => keys.map(() => 'uncommitted'),
      (key, load) => load().finally(() => key === 'b' && outsiderIsDone.open()),
      inTransaction,
    );
    expect(await cached('a', 'b')).toEqual([]);
  });

  describe('that remembers a row', () => {
    let rows, row;
    const find = (loader = rows) => prices.getOrAdd('a', () => loader.load('a'), { tags: () => ['tag'] });
    const newLoader = () => new DataLoader(async () => [row]);
    beforeEach(async () => {
      [row, rows] = ['old', newLoader()];
      await rows.load('a');
      row = 'new';
    });

    it.each([
      ['its key', () => prices.remove('a')],
      ['its tag', () => prices.invalidateTag('tag')],
      ['its cache', () => prices.clear()],
    ])('has it neither stored nor shared once %s has been invalidated', async (_, invalidate) => {
      await invalidate();
      const page = pages.getOrAdd('a', () => find());
      expect([await page, await prices.get('a'), await cached('a')]).toEqual(['old', undefined, []]);
      expect(await Promise.all([find(), find(newLoader())])).toEqual(['old', 'new']);
      expect(logs.filter(({ message }) => /"prices".*DataLoader/.test(message))).toHaveLength(1);
    });

    describe('which makes a loader throw,', () => {
      const findOrFail = (loader, tags) =>
        prices.getOrAdd('a', async () => ((await loader.load('a')) === 'old' ? Promise.reject('unpublished') : 'new'), {
          tags,
        });

      it.each([
        ['its tag', ['tag']],
        ['a tag that a value would have had', () => ['tag']],
      ])('does not share the error once %s has been invalidated', async (_, tags) => {
        await prices.invalidateTag('tag');
        const answers = [rows, newLoader()].map((loader) => findOrFail(loader, tags).catch((error) => error));
        expect(await Promise.all(answers)).toEqual(['unpublished', 'new']);
      });

      describe.each([
        ['fixed tags', ['tag']],
        ['tags from a value', () => ['tag']],
      ])('with %s,', (_, tags) => {
        it.each([
          ['its own load', () => {}],
          ['a load after one that could not be shared', () => void prices.getOrAdd('a', () => Symbol('unstorable'))],
        ])('stores no fallback for the error of %s', async (_load, loadFirst) => {
          const part = (loader) => findOrFail(loader, tags).catch(() => 'fallback');
          await prices.invalidateTag('tag');
          expect(await pages.getOrAdd('a', () => (loadFirst(), part(rows)))).toBe('fallback');
          expect(await pages.getOrAdd('a', () => part(newLoader()))).toBe('new');
        });

        it('shares the error after a write to another cache', async () => {
          await pages.set('unrelated', 1);
          const answers = Array.from({ length: 20 }, () => findOrFail(rows, tags).catch((error) => error));
          expect([new Set(await Promise.all(answers)), prices.stats().loads]).toEqual([new Set(['unpublished']), 1]);
        });
      });
    });

    it('has it stored while nothing has invalidated it', async () => {
      await find();
      expect(await prices.get('a')).toBe('old');
    });

    it('does not have it stored if it was primed, since nothing says how old it is', async () => {
      expect([await find(newLoader().prime('a', 'old')), await prices.get('a')]).toEqual(['old', undefined]);
    });
  });

  describe('with a shared batch function that reads the cache', () => {
    const readPrices = (keys) => prices.getMany(keys);
    beforeEach(() =>
      prices.setMany([
        ['a', 1],
        ['b', 2],
      ]),
    );

    it.each(['a', 'b'])('records its read of %s for every caller', async (source) => {
      await buildTogether(readPrices, (_, load) => load());
      expect(await cached('a', 'b')).toEqual(['a', 'b']);
      await prices.remove(source);
      expect(await cached('a', 'b')).toEqual([]);
    });

    it('records them through a second DataLoader', async () => {
      const inner = new DataLoader(readPrices);
      await buildTogether(
        (keys) => inner.loadMany(keys),
        (_, load) => load(),
      );
      await prices.remove('b');
      expect(await cached('a', 'b')).toEqual([]);
    });

    it('gives an answer from its memory the sources that it was made with', async () => {
      const rows = new DataLoader(readPrices);
      await rows.load('a');
      await prices.remove('unrelated');
      await pages.getOrAdd('a', () => rows.load('a'));
      expect(await cached('a')).toEqual(['a']);
      await prices.remove('a');
      expect([await pages.getOrAdd('a', () => rows.load('a')), await cached('a')]).toEqual([1, []]);
    });

    it('lets it ask for the very keys that wait for it', async () => {
      const built = buildTogether(
        (keys) => Promise.all(keys.map((key) => pages.getOrAdd(key, () => key))),
        (_, load) => load(),
      );
      expect(await built).toEqual(['a', 'b']);
      expect(pages.stats().loads).toBe(4);
    });

    it('drops a page whose loader also reads the key itself, first', async () => {
      await buildTogether(readPrices, (key, load) => prices.get(key).then(load));
      expect(await cached('b')).toEqual(['b']);
      await prices.remove('b');
      expect(await cached('b')).toEqual([]);
    });
  });
});

describe('DataLoader, in a process that is cut off', () => {
  const fleet = useFleet();

  async function setUp(isCached: boolean, provider = 'multilayer') {
    const [a, b] = await fleet.pair();
    const pages = b.factory.get({ name: 'pages', policy: { provider } });
    let price = 'old';
    const fetch = (key) => (isCached ? b.items.getOrAdd(key, () => price, { tags: ['t'] }) : price);
    const perRequest = () => new DataLoader((keys) => Promise.all(keys.map(fetch)));
    const page = (rows = perRequest()) => pages.getOrAdd('page', () => rows.load('price'), { tags: ['t'] });
    const early = perRequest();
    await early.load('price');
    await b.cut();
    price = 'new';
    await a.factory.invalidateTag('t');
    return { b, pages, page, early };
  }

  it('has callers share one new load in memory, if a missed poll has outdated the row of the first', async () => {
    const { b, pages, page, early } = await setUp(false, 'memory');
    const near = b.factory.get({ name: 'near', policy: { provider: 'memory' } });
    await near.set('tagged', 1, { tags: ['t'] });
    await b.advance(6000);
    await eventually(() => near.peek('tagged') === undefined);
    expect(await Promise.all([page(early), page(), page(), page()])).toEqual(['old', 'new', 'new', 'new']);
    expect(pages.stats().loads).toBe(2);
  });

  it('shares a load in memory that no other process can invalidate, however old its row', async () => {
    const { b, pages, early } = await setUp(false, 'memory');
    await b.advance(7000);
    const held = gate();
    const page = () => pages.getOrAdd('page', () => early.load('price').then(held.wait));
    const first = page();
    await held.reached;
    const second = page();
    held.open('built');
    await Promise.all([first, second]);
    expect(pages.stats().loads).toBe(1);
  });

  describe.each([
    ['a cache', true],
    ['the database', false],
  ])('with a row from %s', (_, isCached) => {
    it('does not hand it to other requests past the staleness bound, which share one new load', async () => {
      const { b, pages, page, early } = await setUp(isCached);
      await b.advance(7000);
      expect(await Promise.all([page(early), page(), page(), page()])).toEqual(['old', 'new', 'new', 'new']);
      expect(pages.stats().loads).toBe(2);
    });

    it('keeps a page only for as long as that row may be served', async () => {
      const { b, page, early } = await setUp(isCached);
      await b.advance(4000);
      expect([await page(early), await page()]).toEqual(['old', 'old']);
      await b.advance(4000);
      expect(await page()).toBe('new');
    });

    it('does not queue callers that all have an old one', async () => {
      const { b, pages, early } = await setUp(isCached);
      await b.advance(7000);
      const held = gate();
      let loads = 0;
      const load = () => (++loads > 2 ? held.wait() : Promise.resolve()).then(() => early.load('price'));
      const calls = Array.from({ length: 6 }, () => pages.getOrAdd('page', load));
      await eventually(() => loads === 6);
      held.open();
      expect(await Promise.all(calls)).toEqual(Array(6).fill('old'));
    });
  });
});
