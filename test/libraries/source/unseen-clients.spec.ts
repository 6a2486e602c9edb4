import { describe, expect, it } from '@jest/globals';
import { sql as raw } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/postgres-js';
import Sqlite from 'libsql';
import connect from 'postgres';
import { DataSource } from 'typeorm';
import { eventually, onCleanup } from '../../rig/index.js';
import { TRACKERS } from './clients.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();
const RENAME = `UPDATE tasks SET title = 'new' WHERE id = 1`;
const UNSEEN = /cannot see the queries of a Drizzle client/;

function openPostgresJs(url: string) {
  const connection = connect(url);
  onCleanup(() => connection.end());
  const client = drizzle(connection);
  return { client, title: async () => (await client.execute(raw`SELECT title FROM tasks WHERE id = 1`))[0]!.title };
}

describe('Drizzle on postgres.js', () => {
  it('stops start-up', async () => {
    const { url, node } = await openDatabase();
    await expect(node({ clients: [openPostgresJs(url).client] })).rejects.toThrow(UNSEEN);
  });

  it.each(['multilayer', 'memory'])('that is followed later leaves nothing stale on %s', async (provider) => {
    const { url, node, sql } = await openDatabase();
    const { factory, items, complaints } = await node({ policy: { provider } });
    const { client, title } = openPostgresJs(url);
    await items.getOrAdd('before', title);
    const unfollow = factory.followTransactions(client);
    await eventually(() => expect(complaints().join()).toMatch(UNSEEN));
    await items.getOrAdd('after', title);
    await sql(RENAME);
    expect([await items.getOrAdd('before', title), await items.getOrAdd('after', title)]).toEqual(['new', 'new']);
    unfollow();
    await items.getOrAdd('other', () => 1);
    expect(await items.has('other')).toBe(true);
  });
});

it('a client that could not connect at start-up is tried until it can', async () => {
  const client = new DataSource({ type: 'better-sqlite3', driver: Sqlite, database: ':memory:' });
  const { items, until, complaints } = await (await openDatabase()).node({ clients: [client] });
  await client.initialize();
  onCleanup(() => client.destroy());
  await items.getOrAdd('k', () => client.query('SELECT 2'));
  await until(() => complaints().join().includes('cannot see the queries of a TypeORM client'));
  expect(await items.has('k')).toBe(false);
});

describe.each(['Prisma', 'Prisma 6', 'MikroORM'])('%s that is not followed', (library) => {
  it('leaves nothing stale until it is, and the log says so', async () => {
    const { url, node, sql } = await openDatabase();
    const tracker = await TRACKERS[library]!(url);
    const { factory, items, complaints } = await node();
    // The load joins the batch of the bystander, or finds its row in the identity map.
    const load = async () => {
      const bystander = () => Promise.resolve(tracker.byId(1));
      let release;
      const together = new Promise((resolve) => (release = resolve));
      const first = together.then(bystander);
      if (library === 'MikroORM') await bystander();
      await items.getOrAdd('k', () => (release(), together.then(bystander)));
      await first;
    };
    await load();
    await sql(RENAME);
    expect(await items.get('k')).toBeUndefined();
    expect(complaints()).toEqual([expect.stringMatching(/not followed.*"clients"/)]);
    factory.followTransactions(tracker.client);
    await load();
    expect(await items.get('k')).toBe('new');
  });
});
