import { execFileSync } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';
import { postgresProgram } from '../../rig/postgres.js';
import { healthOf, openSession, RETITLE, sees, TITLES, titlesIn } from './log-rig.js';
import { TRACKER, useDatabases } from './rig.js';

const openDatabase = useDatabases();
const LOG = 'SELECT relation, keys FROM coherent_cache.log';

describe('the log', () => {
  it('sees COPY, upserts, TRUNCATE and writers with odd settings', async () => {
    const { url, outside, node } = await openDatabase();
    const a = await node();
    await titlesIn(a);
    execFileSync(postgresProgram('psql'), [url, '-c', 'COPY tasks (project_id, title) FROM STDIN'], {
      input: '1\td\n',
    });
    await sees(a, 'a,b,d');
    for (const [change, titles] of [
      [`INSERT INTO tasks VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET title = 'up'`, 'up,b,d'],
      ['SET LOCAL session_replication_role = replica; DELETE FROM tasks WHERE id = 4', 'up,b'],
      [`SET LOCAL search_path = ''; UPDATE public.tasks SET project_id = 2 WHERE id = 2`, 'up'],
      [`SET LOCAL quote_all_identifiers = on; ${RETITLE}`, 'new'],
      ['TRUNCATE projects CASCADE', ''],
    ]) {
      await outside(change);
      await sees(a, titles);
    }
  });

  it('names only the table for a bulk statement, and nothing for one that changed no row', async () => {
    const { sql, node } = await openDatabase();
    const a = await node();
    await titlesIn(a, 2);
    await sql('DELETE FROM tasks WHERE false; INSERT INTO tasks (project_id) SELECT 1 FROM generate_series(1, 1001)');
    expect([await sql(LOG), await a.loads(TITLES, [2])]).toEqual([[{ relation: 'public.tasks', keys: null }], true]);
  });

  it('has the hash of a key that is no integer, and no other value', async () => {
    const { sql, node, redis } = await openDatabase();
    const a = await node();
    const byEmail = () => a.items.getOrAdd(1, () => sql('SELECT id FROM users WHERE email = $1', ['zoë@shop.test']));
    await byEmail();
    await sql(`INSERT INTO users (email, name) VALUES ('zoë@shop.test', 'Zoe')`);
    expect([await byEmail(), (await sql(LOG))[0].keys]).toEqual([
      [{ id: 3 }],
      expect.stringMatching(/^id=3 email=[\da-f]{16}$/),
    ]);
    expect((await redis.client.keys('*')).join()).not.toContain('shop.test');
  });
});

describe('a change of schema', () => {
  it.each([
    'ALTER TABLE tasks RENAME assignee_id TO owner_id',
    'ALTER TABLE tasks DROP assignee_id',
    'ALTER TABLE tasks DROP CONSTRAINT tasks_assignee_id_fkey, ALTER assignee_id TYPE text',
    'ALTER TABLE tasks ALTER assignee_id TYPE bigint',
    'DROP TABLE coherent_cache.log, coherent_cache.state',
    'DROP SCHEMA coherent_cache CASCADE',
  ])('fails no write, and caching goes on: %s', async (change) => {
    const { pool, node } = await openDatabase();
    const [a, writer] = [await node(), await openSession(pool)];
    // Its connection now has plans for the old table.
    await writer(`UPDATE tasks SET title = title`);
    await titlesIn(a);
    await writer(change);
    await writer(RETITLE);
    await sees(a, 'new,b');
    await a.until(async () => !(await a.loads(TITLES, [1])));
    await writer('DELETE FROM tasks WHERE id = 2');
    await sees(a, 'new');
  });

  it('is noticed where a trigger was off for a moment, and spares other tables', async () => {
    const { outside, node } = await openDatabase();
    const a = await node();
    await Promise.all([titlesIn(a), a.cached('SELECT * FROM users')]);
    await outside(`ALTER TABLE tasks DISABLE TRIGGER coherent_cache_update; ${RETITLE};
      ALTER TABLE tasks ENABLE ALWAYS TRIGGER coherent_cache_update`);
    await sees(a, 'new,b');
    expect(await a.loads('SELECT * FROM users')).toBe(false);
  });

  it('gives a new table its trigger', async () => {
    const { outside, node } = await openDatabase();
    const a = await node();
    const ALL = `SELECT * FROM "Odd 'one'"`;
    await outside(`CREATE TABLE "Odd 'one'" ("$body$ %s" text PRIMARY KEY, changed int UNIQUE)`);
    await a.until(async () => !(await a.loads(ALL)));
    await outside(`INSERT INTO "Odd 'one'" VALUES ('x', 1)`);
    await a.until(async () => (await a.cached(ALL)).length === 1);
  });
});

describe('installing', () => {
  it('works from many apps at once', async () => {
    const tables = Array.from({ length: 20 }, (_, n) => `CREATE TABLE t${n} (id${n} int PRIMARY KEY);`);
    const { node } = await openDatabase(TRACKER + tables.join(''));
    const nodes = await Promise.all([1, 2, 3, 4, 5].map((n) => node({ appName: `many${n}` })));
    expect(nodes.flatMap((each) => [...healthOf(each).unwatched, ...each.complaints()])).toEqual([]);
  });

  it('gives way on a busy table, which is not cached until it has its trigger', async () => {
    const { pool, outside, node } = await openDatabase();
    const busy = await openSession(pool);
    await busy(`BEGIN; ${RETITLE}`);
    let a;
    const starting = node().then((started) => (a = started));
    while (!a) await outside(`UPDATE tasks SET title = 'c' WHERE id = 3; SELECT pg_sleep(0.05)`);
    await starting;
    expect([healthOf(a).unwatched, await a.loads(TITLES, [1]), await a.loads(TITLES, [1])]).toEqual([
      ['public.tasks'],
      true,
      true,
    ]);
    await busy('COMMIT');
    await a.until(async () => !(await a.loads(TITLES, [1])));
  });

  it('does not wait for a writer that has used the log', async () => {
    const { pool, outside, node } = await openDatabase();
    await (await node()).close();
    const busy = await openSession(pool);
    await busy(`BEGIN; ${RETITLE}`);
    // As a restore without privileges leaves it.
    await outside('REVOKE USAGE ON SCHEMA coherent_cache FROM PUBLIC');
    expect(healthOf(await node()).unwatched).toEqual([]);
  });

  it("lets an app start under a migration's lock", async () => {
    const { pool, node } = await openDatabase(`${TRACKER} CREATE VIEW names AS SELECT name FROM users`);
    const migration = await openSession(pool);
    await migration('BEGIN; LOCK users');
    const a = await node();
    expect([await titlesIn(a), healthOf(a).up]).toEqual(['a,b', false]);
    await migration('COMMIT');
    await a.until(async () => !(await a.loads(TITLES, [1])));
  });
});
