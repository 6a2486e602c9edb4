import { beforeAll, describe, expect, it } from '@jest/globals';
import { onCleanup } from '../../rig/index.js';
import { TRACKER, useDatabases } from './rig.js';

const openDatabase = useDatabases();
const SECRET = 'hunter2';
const COUNTS = `LANGUAGE sql STABLE AS 'SELECT count(*)::int FROM public.tasks'`;

describe('a result that no trigger vouches for is not stored, and the log says why once', () => {
  let database, app;
  beforeAll(async () => {
    database = await openDatabase(`${TRACKER}
      CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM tasks;
      CREATE MATERIALIZED VIEW hidden AS SELECT 1;
      CREATE VIEW over_hidden AS SELECT * FROM hidden;
      CREATE FOREIGN DATA WRAPPER nowhere;
      CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
      CREATE TABLE spread (id int) PARTITION BY LIST (id);
      CREATE TABLE near PARTITION OF spread FOR VALUES IN (1);
      CREATE FOREIGN TABLE far PARTITION OF spread FOR VALUES IN (2) SERVER nowhere;
      CREATE FUNCTION tally() RETURNS int ${COUNTS};
      CREATE FUNCTION workload(users) RETURNS int ${COUNTS};
      CREATE FUNCTION backlog(int) RETURNS int ${COUNTS};
      CREATE FUNCTION both_sides(int, int) RETURNS int ${COUNTS};
      CREATE OPERATOR <+> (LEFTARG = int, RIGHTARG = int, FUNCTION = both_sides);
      CREATE AGGREGATE gather(int) (SFUNC = both_sides, STYPE = int);
      CREATE TYPE summary AS (tasks int);
      CREATE FUNCTION summarize(int) RETURNS summary ${COUNTS};
      CREATE CAST (int AS summary) WITH FUNCTION summarize;`);
    app = await database.node({ source: { except: ['near'] } });
    await database.outside('CREATE TABLE newcomer (id int)');
  });

  it.each([
    ['SELECT * FROM newcomer', '"newcomer", which is new'],
    ['SELECT count(*) FROM pg_class', '"pg_class"'],
    ['SELECT * FROM totals', 'public.totals, a materialized view'],
    ['SELECT * FROM over_hidden', 'public.hidden, a materialized view'],
    ['SELECT * FROM spread WHERE id = 1', 'public.far, a foreign table'],
    ['SELECT last_value FROM tasks_id_seq', 'public.tasks_id_seq, a sequence'],
    [`SELECT nextval('users_id_seq')`, 'It called nextval'],
    [`SELECT query_to_xml('TABLE tasks', true, true, '')`, 'It called query_to_xml'],
    ['SELECT tally()', 'It called tally'],
    ['SELECT u.workload FROM users u', 'It called workload'],
    ['SELECT (id).backlog FROM users', 'It called backlog'],
    ['SELECT 1 <+> 2', 'It called <+>'],
    ['SELECT gather(1)', 'It called gather'],
    ['SELECT 1::summary', 'It called summary'],
    [`SELECT information_schema._pg_char_max_length(25, -1)`, 'It called _pg_char_max_length'],
    ['SELECT id FROM tasks FOR UPDATE SKIP LOCKED', 'It skips locked rows'],
    [`SELECT 1 /* ${'long '.repeat(60_000)} */`, 'It ran a query of over'],
  ])('%#', async (query, reason) => {
    const text = `SELECT $1::text, '${SECRET}' FROM (${query}) q`;
    const earlier = app.complaints().length;
    const loads = [await app.loads(text, [SECRET]), await app.loads(text, [SECRET]), await app.loads(text, ['other'])];
    expect([loads, app.complaints().slice(earlier)]).toEqual([[true, true, true], [expect.stringContaining(reason)]]);
    expect(JSON.stringify(app.logs)).not.toContain(SECRET);
  });

  it('for a text that only the server can parse', async () => {
    const client = await database.pool.connect();
    onCleanup(async () => client.release(true));
    await client.query('SET standard_conforming_strings = off');
    await app.items.getOrAdd('k', async () => (await client.query(`SELECT '${SECRET}\\''`)).rows);
    expect([await app.items.has('k'), app.complaints().at(-1)]).toEqual([
      false,
      expect.stringContaining('not be parsed'),
    ]);
    expect(JSON.stringify(app.logs)).not.toContain(SECRET);
  });

  it('and other queries are still understood after very deep ones', async () => {
    for (let round = 0; round < 12; round++) await app.cached(`SELECT ${round}${' + 1'.repeat(3500)} AS n`);
    await app.cached('SELECT * FROM tasks');
    expect(await app.loads('SELECT * FROM tasks')).toBe(false);
  });
});

it('a result goes once the function that it called turns out to be new', async () => {
  const { outside, node } = await openDatabase();
  const app = await node();
  await outside(`CREATE FUNCTION tally() RETURNS int ${COUNTS}`);
  await app.cached('SELECT tally()');
  await outside('DELETE FROM tasks');
  await app.until(() => app.loads('SELECT tally()'));
  expect(await app.cached('SELECT tally()')).toEqual([{ tally: 0 }]);
});

it('a result goes if its schema had another name for a moment', async () => {
  const { outside, node } = await openDatabase();
  const app = await node();
  await app.cached('SELECT * FROM tasks');
  await outside('ALTER SCHEMA public RENAME TO away; DELETE FROM away.tasks; ALTER SCHEMA away RENAME TO public');
  await app.until(() => app.loads('SELECT * FROM tasks'));
  expect(await app.cached('SELECT * FROM tasks')).toEqual([]);
});

it('an immutable function, a table in except, untracked and the time of day are no sources', async () => {
  const { sql, node } = await openDatabase(`${TRACKER}
    CREATE TABLE jobs (id int);
    CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM tasks;
    CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 2';
    CREATE FUNCTION later(uuid, uuid) RETURNS uuid LANGUAGE sql IMMUTABLE AS 'SELECT greatest($1, $2)';
    CREATE AGGREGATE max(uuid) (SFUNC = later, STYPE = uuid);`);
  const app = await node({ source: { except: ['jobs'] }, policy: { provider: 'memory', ttl: 60_000 } });
  const query = 'SELECT twice(id), now(), (SELECT max(id) FROM jobs) FROM users WHERE id = 1';
  const unseen = () => app.items.getOrAdd('k', () => app.factory.untracked(() => sql('SELECT * FROM tasks, totals')));
  await Promise.all([app.cached(query), unseen()]);
  await sql('INSERT INTO jobs VALUES (1); DELETE FROM tasks');
  expect([await app.loads(query), (await unseen()).length, app.complaints()]).toEqual([false, 3, []]);
  expect(await sql(`SELECT FROM pg_trigger WHERE tgrelid = 'jobs'::regclass`)).toEqual([]);
  await sql(`UPDATE users SET name = 'new' WHERE id = 1`);
  expect([await app.loads(query), await app.loads(query)]).toEqual([true, false]);
  await app.until(() => (app.time.advance(30_000), app.loads(query)));
});

describe('a result that depends on the connection', () => {
  const GUARDED = `${TRACKER}
    CREATE TABLE members (project_id int, user_id int);
    INSERT INTO members VALUES (1, 1);
    ALTER TABLE projects ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON projects USING (id IN (SELECT project_id FROM members WHERE user_id = current_setting('app.id')::int));
    CREATE VIEW whoami AS SELECT session_user;`;
  const QUERIES = [
    ['SELECT * FROM projects', 'the row-level security of public.projects'],
    [`SELECT current_setting('app.id', true)`, 'current_setting'],
    ['SELECT current_user', 'its role or schema'],
    ['SHOW work_mem', 'SHOW'],
  ] as const;

  it('is not stored, and the log names scopedKeys once', async () => {
    const app = await (await openDatabase(GUARDED)).node();
    for (const query of [...QUERIES.map(([query]) => query), 'TABLE whoami'])
      expect([await app.loads(query), await app.loads(query)]).toEqual([true, true]);
    expect(app.complaints()).toEqual(QUERIES.map(([, cause]) => expect.stringMatching(`by ${cause}.*scopedKeys`)));
  });

  it('is stored under scopedKeys, and depends on what the policies read', async () => {
    const { name, pool, sql, node } = await openDatabase(GUARDED);
    await sql(`CREATE ROLE ${name}; GRANT SELECT ON tasks, projects, members TO ${name}`);
    const app = await node({ policy: { scopedKeys: true } });
    for (const [query] of QUERIES) expect([await app.loads(query), await app.loads(query)]).toEqual([true, false]);
    const client = await pool.connect();
    onCleanup(async () => client.release(true));
    await client.query(`SET ROLE ${name}; SET app.id = 1`);
    const query = 'SELECT t.id FROM tasks t JOIN projects p ON p.id = t.project_id';
    const count = () => app.items.getOrAdd('ann', async () => (await client.query(query)).rows.length);
    expect([await count(), await app.items.has('ann')]).toEqual([2, true]);
    await sql('INSERT INTO members VALUES (2, 1)');
    expect(await count()).toBe(3);
    await sql('ALTER POLICY own ON projects USING (name IS NULL)');
    expect(await count()).toBe(0);
    await sql('UPDATE projects SET name = NULL WHERE id = 2');
    expect([await count(), app.complaints()]).toEqual([1, []]);
  });
});
