import { afterEach, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cached } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { record } from '../faults/fleet.js';
import { closeAll, startApp } from '../rig/index.js';
import { finishChecks, idle } from './support.js';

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
  @Cached({ cache: 'items', key: (query) => query.page })
  list(query) {
    return fetchLater(query);
  }
}

async function start(policy) {
  const time = new FakeTimeProvider();
  const app = await startApp({ options: { defaultPolicy: policy }, caches: ['items'], providers: [Tasks], time });
  const events = record(app.factory.events$);
  const mismatches = () => events.filter(({ type }) => type === 'mismatch');
  return { time, items: app.cache('items'), tasks: app.module.get(Tasks), mismatches };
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

  it('has no page rehydrated with another', async () => {
    const app = await start({ ttl: '40m', rehydrate: true });
    await readAll(app);
    app.time.advance('35m');
    await readAll(app);
    await idle(app);
    expect(app.items.stats().loads).toBe(6);
    expect(await Promise.all(PAGES.map((page) => read(app, { page })))).toEqual(PAGES.map(fetchPage));
  });
});
