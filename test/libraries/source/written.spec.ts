import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { createCache } from 'cache-manager';
import { Cached, CachePut, getCacheToken, type HashCache } from 'nestjs-coherent-cache';
import { createKeyv } from 'nestjs-coherent-cache/keyv';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { eventually, gate, startApp, startProxy } from '../../rig/index.js';
import { openPool } from '../postgres.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();

async function start(provider: string = 'multilayer') {
  const database = await openDatabase();
  const { name, url, sql, redis } = database;
  const title = async (id = 1) => (await sql('SELECT title FROM tasks WHERE id = $1', [id]))[0]?.title;
  const rename = async (to: string) => (await sql('UPDATE tasks SET title = $1 WHERE id = 1', [to]), to);

  @Injectable()
  class Tasks {
    @Cached({ cache: 'items', key: () => 1 })
    find() {
      return title();
    }

    @CachePut({ cache: 'items', key: () => 1 })
    rename(to: string) {
      return rename(to);
    }
  }
  const node = async () => {
    const app = await startApp({
      options: {
        appName: name,
        redis: redis.url,
        timeout: 5000,
        sources: [postgres({ url, install: true })],
        defaultPolicy: { provider } as never,
      },
      caches: ['items', 'pages', { name: 'hashes', kind: 'hash' }],
      providers: [
        Tasks,
        {
          provide: 'manager',
          inject: [getCacheToken('items')],
          useFactory: (cache) => createCache({ stores: [createKeyv(cache) as never] }),
        },
      ],
    });
    return {
      ...app,
      items: app.cache('items'),
      pages: app.cache('pages'),
      hashes: app.cache<HashCache>('hashes'),
      tasks: app.module.get(Tasks),
    };
  };
  return { ...database, ...(await node()), node, title, rename };
}

describe.each(['multilayer', 'redis', 'memory'])('a value that no loader made, on %s', (provider) => {
  it('from @CachePut does not outlive its row for @Cached, in any process', async () => {
    const { tasks, items, rename, node } = await start(provider);
    await tasks.rename('put');
    await rename('later');
    expect([await (await node()).tasks.find(), await tasks.find()]).toEqual(['later', 'later']);
    await tasks.rename('put');
    await rename('last');
    expect(await tasks.find()).toBe('last');
    // The other process reads the same change from the log, and may invalidate the row once more.
    await eventually(async () => {
      const { loads } = items.stats();
      expect([await tasks.find(), items.stats().loads]).toEqual(['last', loads]);
    });
  });

  it('from set gives way to the row in a batch, a hash and a transaction, and to its absence', async () => {
    const { items, hashes, factory, title } = await start(provider);
    await items.setMany([1, 2, 9].map((id) => [id, 'old']));
    await hashes.set(1, { title: 'old' });
    const batch = await items.getOrAddMany([1], async () => new Map([[1, await title()]]));
    expect([...batch.values()]).toEqual(['a']);
    expect(await hashes.getOrAdd(1, async () => ({ title: await title() }))).toEqual({ title: 'a' });
    expect(await factory.transaction(() => items.getOrAdd(2, () => title(2)))).toBe('b');
    expect(await items.getOrAdd(9, () => title(9))).toBeUndefined();
  });

  it('stays if the loader does not read the database', async () => {
    const { items, factory, rename } = await start(provider);
    for (let turn = 0; turn < 3; turn++) await items.set('n', ((await items.getOrAdd('n', () => 0)) as number) + 1);
    await rename('later');
    expect(await factory.transaction(() => items.getOrAdd('n', () => 0))).toBe(3);
    await items.set('m', 4, { tags: ['red'] });
    expect(await items.getOrAdd('m', () => Promise.reject(new Error('away')))).toBe(4);
    expect(await items.getOrAdd('page', () => items.getOrAdd('m', () => 0))).toBe(4);
    const { loads } = items.stats();
    expect([await items.getOrAdd('m', () => 0), await items.get('n')]).toEqual([4, 3]);
    if (provider !== 'redis') expect(items.stats().loads).toBe(loads);
    await items.invalidateTag('red');
    expect(await items.has('page')).toBe(false);
  });

  it('is not what a merge or a refresh makes of a loaded one', async () => {
    const { items, hashes, title, rename } = await start(provider);
    await items.getOrAdd(1, () => title());
    await hashes.getOrAdd(1, async () => ({ title: await title() }));
    await items.refresh(1);
    await hashes.set(1, { seen: true }, { mode: 'merge' });
    await rename('later');
    expect([await items.get(1), await hashes.get(1)]).toEqual([undefined, undefined]);
  });

  it('gets into no stored page when its loader cannot get a connection', async () => {
    const { items, pages, url, title, rename } = await start(provider);
    const pool = openPool(url, 1);
    pool.options.connectionTimeoutMillis = 1000;
    const find = async () => (await pool.query('SELECT title FROM tasks WHERE id = 1')).rows[0].title;
    const page = () => pages.getOrAdd(1, () => items.getOrAdd(1, find));
    await items.set(1, await title());
    await rename('later');
    const busy = await pool.connect();
    await page().finally(() => busy.release());
    expect(await page()).toBe('later');
  });

  it('stays if its loader reads only a cache, and that changes meanwhile', async () => {
    const { items, pages } = await start(provider);
    await items.set('count', 3);
    const changed = gate();
    const reading = items.getOrAdd('count', async () => (await pages.get('x'), await changed.wait(), 0));
    await changed.reached;
    await pages.remove('x');
    changed.open();
    expect(await reading).toBe(3);
  });
});

it('a written value does not reach a caller that joins its loader past the staleness bound', async () => {
  const { name, url, redis, items: theirs } = await start();
  const [proxy, time, held] = [await startProxy(redis.port), new FakeTimeProvider(), gate()];
  const { cache, factory } = await startApp({
    options: { appName: name, redis: proxy.url, shutdownTimeout: 1, sources: [postgres({ url })] },
    caches: ['items'],
    time,
  });
  const items = cache('items');
  await eventually(() => items.set('k', 'old'));
  proxy.cut();
  await eventually(() => factory.health().redis === 'down');
  await theirs.remove('k');
  time.advance(4000);
  const early = items.getOrAdd('k', held.wait);
  await held.reached;
  time.advance(4000);
  const late = items.getOrAdd('k', () => 'new');
  held.open();
  expect([await early, await late]).toEqual(['old', 'new']);
});

describe("cache-manager's wrap", () => {
  async function startManager() {
    const app = await start();
    return { ...app, manager: app.module.get('manager') };
  }

  it.each(['cold', 'warm'])('is a source of each loader that calls it at the same time (%s)', async (state) => {
    const { manager, pages, title, rename } = await startManager();
    if (state === 'warm') await manager.wrap('k', title);
    const readPages = () => Promise.all([1, 2].map((id) => pages.getOrAdd(id, () => manager.wrap('k', title))));
    await readPages();
    expect(await pages.getMany([1, 2])).toEqual(['a', 'a']);
    await rename('later');
    expect(await pages.getMany([1, 2])).toEqual([undefined, undefined]);
  });

  it('answers each loader under a key that the cache refuses', async () => {
    const { manager, pages, title } = await startManager();
    const page = (id) => pages.getOrAdd(id, () => manager.wrap('k'.repeat(2 ** 20 + 1), title));
    expect(await Promise.all([page(1), page(2)])).toEqual(['a', 'a']);
  });

  it('is a source of each wrap that calls it at the same time', async () => {
    const { manager, title, rename } = await startManager();
    const page = (id) => manager.wrap(id, () => manager.wrap('k', title));
    await Promise.all([page('one'), page('two')]);
    await rename('later');
    expect([await page('one'), await page('two')]).toEqual(['later', 'later']);
  });

  it('keeps a loader from being stored that joins it and gets the old row', async () => {
    const { manager, pages, title, rename } = await startManager();
    const [held, joined] = [gate(), gate()];
    const first = manager.wrap('k', () => title().finally(held.wait));
    await held.reached;
    await rename('later');
    const page = pages.getOrAdd(1, () => (void joined.wait(), manager.wrap('k', title)));
    await joined.reached;
    held.open();
    await Promise.all([first, page]);
    expect(await pages.getOrAdd(1, title.bind(null, 1))).toBe('later');
  });

  it('follows the rows that its function read, and no others', async () => {
    const { manager, title, rename, sql } = await startManager();
    await manager.wrap('k', title);
    await sql(`UPDATE tasks SET title = 'other' WHERE id = 2`);
    expect(await manager.get('k')).toBe('a');
    await rename('later');
    expect(await manager.wrap('k', title)).toBe('later');
  });

  it('stores nothing if the row changes while its function runs', async () => {
    const { manager, title, rename } = await startManager();
    const renamed = gate();
    const slow = manager.wrap('k', () => title().finally(renamed.wait));
    await renamed.reached;
    await rename('later');
    renamed.open();
    expect([await slow, await manager.wrap('k', title)]).toEqual(['a', 'later']);
  });

  it('does so inside another, and inside a loader', async () => {
    const { manager, items, title, rename } = await startManager();
    const inner = () => manager.wrap('inner', title);
    const page = () => items.getOrAdd('page', () => manager.wrap('outer', inner));
    await page();
    const stored = () => Promise.all([items.get('page'), manager.get('outer'), manager.get('inner')]);
    expect(await stored()).toEqual(['a', 'a', 'a']);
    await rename('later');
    expect([await stored(), await page()]).toEqual([[undefined, undefined, undefined], 'later']);
  });

  it('leaves no value without sources after a refresh', async () => {
    const { manager, title, rename } = await startManager();
    await manager.wrap('k', title, 60_000);
    let isRefreshed = false;
    manager.on('refresh', () => (isRefreshed = true));
    await manager.wrap('k', title, 60_000, 120_000);
    await eventually(() => isRefreshed);
    await rename('later');
    expect(await manager.wrap('k', title, 60_000)).toBe('later');
  });
});
