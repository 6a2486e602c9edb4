import { afterEach, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cached } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { lastValueFrom, type Observable, of, toArray } from 'rxjs';
import { record } from '../faults/fleet.js';
import { closeAll, gate, startApp } from '../rig/index.js';
import { finishChecks, idle, mismatchOf } from './support.js';

afterEach(closeAll);

const PAGES = [1, 2, 3];
const fetchPage = (page: number) => ({ rows: [`row of page ${page}`], hasNext: page < PAGES.length });

/** As a loader does that first waits for a connection. */
async function fetchLater(query) {
  await new Promise(setImmediate);
  return fetchPage(query.page);
}

@Injectable()
class Tasks {
  title = 'Old';
  fetch = fetchLater;
  querying = async (): Promise<unknown> => {};
  feed: Observable<unknown> = of('cached');

  @Cached({ cache: 'items', key: (query) => query.page })
  list(query) {
    return this.fetch(query);
  }

  @Cached({ cache: 'items', key: (query) => query })
  async search(query) {
    query.limit ??= 20;
    await this.querying();
    return { title: this.title };
  }

  @Cached({ cache: 'items', key: (query) => query })
  async searchLater(query) {
    await Promise.resolve();
    query.limit ??= 20;
    await this.querying();
    return { title: this.title };
  }

  @Cached({ cache: 'items', key: () => 'feed' })
  watch(): Observable<unknown> {
    return this.feed;
  }
}

async function start(policy) {
  const time = new FakeTimeProvider();
  const app = await startApp({ options: { defaultPolicy: policy }, caches: ['items'], providers: [Tasks], time });
  const events = record(app.factory.events$);
  const mismatches = () => events.filter(({ type }) => type === 'mismatch');
  return { ...app, time, items: app.cache('items'), tasks: app.module.get(Tasks), mismatches };
}

it('finds no mismatch behind a caller that advances its cursor', async () => {
  const app = await start({ audit: 1 });
  for (const _ of ['load', 'hit']) {
    let page = 1;
    while ((await app.items.getOrAdd(page, () => fetchPage(page))).hasNext) page++;
  }
  await finishChecks(app);
  expect(app.items.stats()).toMatchObject({ audits: 3, mismatches: 0 });
});

describe.each([
  ['the argument of a @Cached method', ({ tasks }, query) => tasks.list(query)],
  ['the object that is its key', ({ items }, query) => items.getOrAdd(query, () => fetchLater(query))],
  [
    'an item of a batch',
    async ({ items }, query) =>
      (await items.getOrAddMany([query], async () => new Map([[query, await fetchLater(query)]]))).get(query),
  ],
])('a caller that goes on to change %s', (_, read) => {
  async function readAll(app) {
    const query = { page: 1 };
    while ((await read(app, query)).hasNext) query.page++;
  }

  it('causes no mismatch', async () => {
    const app = await start({ audit: 1 });
    await readAll(app);
    await readAll(app);
    await finishChecks(app);
    expect([app.items.stats().audits, app.mismatches()]).toEqual([3, []]);
  });

  it('has no page stored for another when it awaits its calls together, and is told', async () => {
    const app = await start({});
    const query = {};
    await Promise.all(PAGES.map((page) => read(app, Object.assign(query, { page }))));
    expect(await Promise.all(PAGES.map((page) => read(app, { page })))).toEqual(PAGES.map(fetchPage));
    expect(app.logs.map(({ message }) => message).join()).toContain('what its key is made of');
  });

  it('fails no strict check when it awaits its calls together', async () => {
    const app = await start({ audit: 'strict' });
    await readAll(app);
    const query = {};
    const pages = await Promise.all(PAGES.map((page) => read(app, Object.assign(query, { page }))));
    expect(pages).toEqual(PAGES.map(fetchPage));
  });

  it.each([false, 1])('has no page rehydrated with another (audit: %s)', async (audit) => {
    const app = await start({ ttl: '40m', rehydrate: true, audit });
    await readAll(app);
    app.time.advance('35m');
    await readAll(app);
    await idle(app);
    expect(app.items.stats().loads).toBe(6);
    expect(await Promise.all(PAGES.map((page) => read(app, { page })))).toEqual(PAGES.map(fetchPage));
  });
});

it('stores no other page from a load that outlasts softTimeout', async () => {
  const app = await start({ ttl: '1m', staleIfError: '1h', softTimeout: '200ms' });
  await app.tasks.list({ page: 1 });
  app.time.advance('2m');
  const connected = gate();
  app.tasks.fetch = (query) => connected.wait().then(() => fetchPage(query.page));
  const query = { page: 1 };
  const stale = app.tasks.list(query);
  await connected.reached;
  app.time.advance(200);
  expect(await stale).toEqual(fetchPage(1));
  query.page++;
  connected.open();
  await idle(app);
  expect(await app.tasks.list({ page: 1 })).toEqual(fetchPage(1));
});

describe('a method that gives its own argument a default', () => {
  async function outdate(policy, method = 'search') {
    const app = await start(policy);
    const search = () => app.tasks[method]({ text: 'a' });
    await search();
    app.tasks.title = 'New';
    return { ...app, search };
  }

  it.each(['search', 'searchLater'])('gets a strict check (%s)', async (method) => {
    const { search } = await outdate({ audit: 'strict' }, method);
    expect(await mismatchOf(search())).toMatchObject({ path: 'title' });
  });

  it('keeps no other call with that argument from its strict check', async () => {
    const { items, tasks } = await start({ audit: 'strict' });
    let count = 1;
    const searchNext = (query) => new Promise(setImmediate).then(() => tasks.search(query));
    const both = (query) => Promise.all([items.getOrAdd(['count', query], () => count), searchNext(query)]);
    await both({ text: 'a' });
    count = 2;
    await items.remove({ text: 'a' });
    expect(await mismatchOf(both({ text: 'a' }))).toMatchObject({ cached: 1, fresh: 2 });
  });

  it('gets a sampled check', async () => {
    const app = await outdate({ audit: 1 });
    await app.search();
    await finishChecks(app);
    expect(app.mismatches()).toMatchObject([{ paths: ['title'] }]);
  });

  it('is rehydrated', async () => {
    const app = await outdate({ ttl: '40m', rehydrate: true });
    app.time.advance('35m');
    await app.search();
    await idle(app);
    expect(await app.search()).toEqual({ title: 'New' });
  });

  it.each(['search', 'searchLater'])('is stored after softTimeout (%s)', async (method) => {
    const app = await outdate({ ttl: '1m', staleIfError: '1h', softTimeout: '200ms' }, method);
    app.time.advance('2m');
    const slow = gate();
    app.tasks.querying = slow.wait;
    const stale = app.search();
    await slow.reached;
    app.time.advance(200);
    expect(await stale).toEqual({ title: 'Old' });
    slow.open();
    await idle(app);
    expect(await app.items.get({ text: 'a' })).toEqual({ title: 'New' });
  });
});

it.each([
  ['two values', of('one', 'two')],
  ['none', of()],
])("answers with the hit when a check's observable gives %s", async (_, feed) => {
  const app = await start({ audit: 1 });
  const read = () => lastValueFrom(app.tasks.watch().pipe(toArray()));
  await read();
  app.tasks.feed = feed;
  expect(await read()).toEqual(['cached']);
});
