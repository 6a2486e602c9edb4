import { execFileSync } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';
import { DataSource, EntitySchema } from 'typeorm';
import { eventually, onCleanup } from '../../rig/index.js';
import { postgresProgram, restartPostgres, startPostgres } from '../../rig/postgres.js';
import { openPool } from '../postgres.js';
import { asRole, healthOf, openSession, RETITLE, sees, TITLES, titlesIn } from './log-rig.js';
import { TRACKER, useDatabases } from './rig.js';

const openDatabase = useDatabases();
const dump = (url, ...args) => execFileSync(postgresProgram('pg_dump'), ['-Fc', '-d', url, ...args]);
const restore = (url, input, ...args) =>
  execFileSync(postgresProgram('pg_restore'), ['--exit-on-error', '-d', url, ...args], { input });

describe('pg_dump', () => {
  it.each([
    ['the database', [], ['--clean'], ''],
    ['one table', ['-t', 'tasks'], ['--clean'], ''],
    ['the data alone', ['--data-only'], ['--disable-triggers'], 'TRUNCATE users, projects, tasks'],
  ])('restores %s under a running app', async (_, dumping, restoring, before) => {
    const { url, sql, outside, node } = await openDatabase();
    const a = await node();
    const backup = dump(url, ...dumping);
    await sql(RETITLE);
    await titlesIn(a);
    await outside(before);
    restore(url, backup, ...restoring);
    await sees(a, 'a,b');
    await a.until(async () => !(await a.loads(TITLES, [1])));
    await outside(RETITLE);
    await sees(a, 'new,b');
  });

  it('makes a copy that is a source of its own', async () => {
    const [original, copy] = [await openDatabase(), await openDatabase('')];
    await original.node();
    restore(copy.url, dump(original.url));
    const a = await copy.node({ source: { install: false } });
    await titlesIn(a);
    await copy.outside(RETITLE);
    await sees(a, 'new,b');
  });
});

it("TypeORM's synchronize finds nothing to change, and changes what it is told to", async () => {
  const { url, node } = await openDatabase('');
  const open = async (columns, options = {}) => {
    const id = { type: 'int', primary: true } as const;
    const entities = [new EntitySchema({ name: 'note', columns: { id, ...columns } })];
    const source = await new DataSource({
      type: 'postgres',
      url,
      entities,
      synchronize: true,
      ...options,
    }).initialize();
    onCleanup(() => source.destroy());
    return source;
  };
  const first = await open({ slug: { type: 'text', unique: true } });
  const a = await node();
  expect((await first.driver.createSchemaBuilder().log()).upQueries).toEqual([]);
  for (const options of [{}, { dropSchema: true }]) {
    const next = await open({ code: { type: 'int', unique: true } }, options);
    await a.until(async () => !(await a.loads('SELECT * FROM note')));
    await next.getRepository('note').insert({ id: 1, code: 7 });
    expect(await a.cached('SELECT * FROM note')).toEqual([{ id: 1, code: 7 }]);
  }
});

// Its schema engine is a download, so these are statements of the kind that it writes.
it("the SQL of Prisma's migrate deploy and migrate reset works", async () => {
  const { outside, node } = await openDatabase();
  const a = await node();
  await titlesIn(a);
  await outside(`SELECT pg_advisory_xact_lock(72707369);
    ALTER TABLE "tasks" DROP CONSTRAINT "tasks_assignee_id_fkey";
    ALTER TABLE "tasks" DROP COLUMN "assignee_id", ADD COLUMN "slug" TEXT, ALTER COLUMN "id" SET DATA TYPE BIGINT;
    CREATE UNIQUE INDEX "tasks_slug_key" ON "tasks"("slug"); ${RETITLE}`);
  await sees(a, 'new,b');
  await outside(`DROP SCHEMA "public" CASCADE; CREATE SCHEMA "public"; ${TRACKER}`);
  await sees(a, 'a,b');
  await a.until(async () => !(await a.loads(TITLES, [1])));
});

it('a publisher FOR ALL TABLES keeps its subscriber going', async () => {
  const { url, sql, outside, node } = await openDatabase();
  await outside('ALTER SYSTEM SET wal_level = logical');
  await restartPostgres(url);
  await outside('CREATE PUBLICATION everything FOR ALL TABLES');
  await node();
  const subscriber = openPool(await startPostgres());
  await subscriber.query(`${TRACKER} TRUNCATE users, projects, tasks`);
  await subscriber.query(`CREATE SUBSCRIPTION everything CONNECTION '${url}' PUBLICATION everything`);
  await sql(RETITLE);
  await eventually(async () => (await subscriber.query(TITLES, [1])).rows[0]?.title === 'new');
});

it.each(['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'])(
  'writers at %s do not meet in the log, even as it is trimmed',
  async (level) => {
    const { pool, sql, outside, node } = await openDatabase();
    const [a, one, other] = [await node(), await openSession(pool), await openSession(pool)];
    await titlesIn(a);
    await outside(`UPDATE projects SET name = 'old'`);
    await one(`BEGIN ISOLATION LEVEL ${level}; ${RETITLE}`);
    await other(`BEGIN ISOLATION LEVEL ${level}; UPDATE users SET name = 'x'`);
    await a.until(async () => {
      await outside(`SELECT setval('coherent_cache.used', last_value + 20000) FROM coherent_cache.used`);
      return (await sql('SELECT FROM coherent_cache.log')).length === 0;
    });
    await other(`UPDATE users SET name = 'y'; COMMIT`);
    await one(`UPDATE tasks SET title = 'too' WHERE id = 2; COMMIT`);
    await sees(a, 'new,too');
  },
);

it('an owner who is no superuser installs, and a writer needs no right but its own', async () => {
  const { name, url, outside, node } = await openDatabase('CREATE ROLE keeper LOGIN; CREATE ROLE clerk LOGIN');
  await outside(`GRANT CREATE ON DATABASE ${name} TO keeper; GRANT CREATE ON SCHEMA public TO keeper`);
  await openPool(asRole(url, 'keeper')).query(`${TRACKER} GRANT UPDATE (title) ON tasks TO clerk;
    ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC`);
  const a = await node({ source: { url: asRole(url, 'keeper') } });
  await titlesIn(a);
  const clerk = await openSession(openPool(asRole(url, 'clerk')));
  await clerk(`UPDATE tasks SET title = 'x'`);
  await sees(a, 'x,x');
  await expect(clerk('SELECT * FROM coherent_cache.log')).rejects.toThrow('permission denied');
});

it('lastval() is still that of the writer', async () => {
  const { pool, node } = await openDatabase();
  await node();
  const writer = await openSession(pool);
  await writer(`INSERT INTO projects (name) VALUES ('three')`);
  expect((await writer('SELECT lastval()::int')).rows).toEqual([{ lastval: 3 }]);
});

it('a table with a foreign partition can still be written', async () => {
  const { name, url, sql, node } = await openDatabase();
  await sql(`CREATE EXTENSION postgres_fdw;
    CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
      OPTIONS (host '127.0.0.1', port '${new URL(url).port}', dbname '${name}');
    CREATE USER MAPPING FOR postgres SERVER self OPTIONS (user 'postgres');
    CREATE TABLE archive (year int); CREATE TABLE events (year int) PARTITION BY LIST (year);
    CREATE FOREIGN TABLE old_events PARTITION OF events DEFAULT SERVER self OPTIONS (table_name 'archive')`);
  const a = await node();
  await sql('INSERT INTO events VALUES (1999); UPDATE events SET year = 1998');
  expect([await sql('SELECT * FROM archive'), healthOf(a).unwatched]).toEqual([[{ year: 1998 }], []]);
});
