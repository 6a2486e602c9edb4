import { describe, expect, it } from '@jest/globals';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { gate, onCleanup, startApp } from '../../rig/index.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();
const TITLES = 'SELECT title FROM tasks WHERE project_id = $1 ORDER BY id';
const WITH_NAMES = `SELECT t.title, t.assignee_id, u.name FROM tasks t
  LEFT JOIN users u ON u.id = t.assignee_id AND u.deleted_at IS NULL WHERE t.project_id = $1 ORDER BY t.id`;
const titlesOf = (rows) => rows.map(({ title }) => title).join();

describe.each(['multilayer', 'redis', 'memory'])('on %s', (provider) => {
  it('a write resolves after its invalidation, and spares other rows', async () => {
    const { sql, node } = await openDatabase();
    const a = await node({ policy: { provider } });
    await Promise.all([a.cached(TITLES, [1]), a.cached(TITLES, [2])]);
    expect(await a.loads(TITLES, [1])).toBe(false);
    await sql(`UPDATE tasks SET title = 'new' WHERE id = 1`);
    expect(titlesOf(await a.cached(TITLES, [1]))).toBe('new,b');
    expect([await a.loads(TITLES, [1]), await a.loads(TITLES, [2]), a.complaints()]).toEqual([false, false, []]);
  });

  it("every process sees another writer's cascade", async () => {
    const { outside, node } = await openDatabase();
    const nodes = [await node({ policy: { provider } }), await node({ policy: { provider } })];
    for (const each of nodes) await each.cached(TITLES, [1]);
    await outside('DELETE FROM projects WHERE id = 1');
    for (const each of nodes) await each.until(async () => (await each.cached(TITLES, [1])).length === 0);
    expect(await nodes[0].loads(TITLES, [1])).toBe(false);
  });

  it('a load that a write has overtaken is not stored', async () => {
    const { sql, node } = await openDatabase();
    const a = await node({ policy: { provider } });
    const read = gate();
    const slow = a.items.getOrAdd('k', () => sql(TITLES, [1]).then((rows) => read.wait().then(() => rows)));
    await read.reached;
    await sql(`UPDATE tasks SET title = 'new' WHERE id = 1`);
    read.open();
    expect([titlesOf(await slow), await a.items.get('k')]).toEqual(['a,b', undefined]);
  });
});

it('a joined table counts only with the rows that the result refers to, found or not', async () => {
  const { sql, node } = await openDatabase();
  const a = await node();
  await sql('UPDATE users SET deleted_at = now() WHERE id = 1');
  await a.cached(WITH_NAMES, [1]);
  await sql(`UPDATE users SET name = 'Rob' WHERE id = 2`);
  expect(await a.loads(WITH_NAMES, [1])).toBe(false);
  await sql('UPDATE users SET deleted_at = NULL WHERE id = 1');
  expect((await a.cached(WITH_NAMES, [1]))[0].name).toBe('Ann');
});

it('a deploy keeps what is cached, but for what has changed meanwhile', async () => {
  const { outside, node } = await openDatabase();
  const old = await node();
  await Promise.all([old.cached(TITLES, [1]), old.cached(TITLES, [2])]);
  await old.close();
  await outside(`UPDATE tasks SET title = 'new' WHERE id = 1`);
  const next = await node();
  expect([titlesOf(await next.cached(TITLES, [1])), await next.loads(TITLES, [2])]).toEqual(['new,b', false]);
});

it('an entry that was loaded without the source is a miss, and one that was set stays', async () => {
  const { name, redis, node } = await openDatabase();
  const before = await startApp({ options: { appName: name, redis: redis.url }, caches: ['items'] });
  await before.cache('items').getOrAdd('loaded', () => 1);
  await before.cache('items').set('set', 2);
  const { items } = await node();
  expect([await items.get('loaded'), await items.get('set')]).toEqual([undefined, 2]);
});

it('works in a script without Redis, from its first call', async () => {
  const { url, sql } = await openDatabase();
  const logger = { log() {}, warn() {}, error() {} };
  const caching = createCaching({ sources: [postgres({ url, install: true })] }, { logger });
  onCleanup(caching.close);
  const items = caching.get('items');
  const titles = async () => titlesOf(await items.getOrAdd(1, () => sql(TITLES, [1])));
  await titles();
  await titles();
  await sql(`UPDATE tasks SET title = 'new' WHERE id = 1`);
  expect([await titles(), items.stats().loads]).toEqual(['new,b', 2]);
});

describe('a transaction that a raw BEGIN has opened', () => {
  async function begin(statement = 'BEGIN') {
    const database = await openDatabase();
    const a = await database.node();
    const client = await database.pool.connect();
    onCleanup(async () => client.release(true));
    const titles = async () =>
      titlesOf(await a.items.getOrAdd('k', async () => (await client.query(TITLES, [1])).rows));
    const inside = (work, end) =>
      (async () => {
        await Promise.resolve();
        await client.query(statement);
        return work().finally(() => client.query(end));
      })();
    return { ...database, a, client, titles, inside };
  }

  it('stores its loads while it has only read, and after a write is served and stores nothing', async () => {
    const { a, client, titles, inside } = await begin();
    const seen = await inside(async () => {
      const before = [await titles(), await titles(), a.items.stats().loads];
      await client.query(`UPDATE tasks SET title = 'uncommitted' WHERE id = 1`);
      return [...before, await titles()];
    }, 'ROLLBACK');
    expect([...seen, await titles(), a.items.stats().loads]).toEqual(['a,b', 'a,b', 1, 'uncommitted,b', 'a,b', 2]);
  });

  it('invalidates as it commits', async () => {
    const { client, titles, inside } = await begin();
    await titles();
    await inside(() => client.query(`UPDATE tasks SET title = 'new' WHERE id = 1`), 'COMMIT');
    expect(await titles()).toBe('new,b');
  });

  it('stores nothing from a snapshot', async () => {
    const { a, titles, inside } = await begin('BEGIN ISOLATION LEVEL REPEATABLE READ');
    await inside(titles, 'COMMIT');
    expect(await a.items.has('k')).toBe(false);
  });
});

it('no process waits for the load of a transaction', async () => {
  const { pool, sql, node } = await openDatabase();
  const policy = { lock: { wait: '1m', expiry: '1m' } };
  const [a, b] = [await node({ policy }), await node({ policy })];
  const [client, held] = [await pool.connect(), gate()];
  onCleanup(async () => client.release(true));
  const inside = Promise.resolve().then(async () => {
    await client.query('BEGIN');
    await a.items.getOrAdd('k', () => client.query(TITLES, [1]).then(({ rows }) => held.wait().then(() => rows)));
    await client.query('COMMIT');
  });
  await held.reached;
  const others = await Promise.all([a, b].map(({ items }) => items.getOrAdd('k', () => sql(TITLES, [1]))));
  held.open();
  await inside;
  expect(others.map(titlesOf)).toEqual(['a,b', 'a,b']);
}, 15_000);
