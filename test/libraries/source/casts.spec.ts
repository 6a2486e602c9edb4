import { beforeAll, describe, expect, it } from '@jest/globals';
import { TRACKER, useDatabases } from './rig.js';

const openDatabase = useDatabases();
const counting = (volatility: string = 'STABLE') =>
  `LANGUAGE sql ${volatility} AS 'SELECT count(*)::int FROM public.tasks'`;
const GRADES = `${TRACKER}
  CREATE TYPE grade AS ENUM ('low');
  CREATE TABLE marks (grade grade);
  INSERT INTO marks VALUES ('low');`;

describe('a result that a cast may have read tables for is not stored', () => {
  let app;
  beforeAll(async () => {
    const database = await openDatabase(`${GRADES}
      CREATE FUNCTION weigh(grade) RETURNS int ${counting()};
      CREATE CAST (grade AS int) WITH FUNCTION weigh AS IMPLICIT;
      CREATE DOMAIN wrapped AS grade;
      CREATE TYPE pair AS (grade grade);
      CREATE TABLE lists (grades grade[]);
      CREATE TABLE pairs (pair pair);
      INSERT INTO lists VALUES ('{low}');
      INSERT INTO pairs VALUES (ROW('low'));
      CREATE VIEW weights AS SELECT grade + 0 AS weight FROM marks;
      CREATE FUNCTION lowest() RETURNS grade LANGUAGE sql IMMUTABLE AS $$SELECT 'low'::grade$$;
      CREATE FUNCTION workload(users) RETURNS int ${counting()};
      CREATE CAST (users AS int) WITH FUNCTION workload;`);
    app = await database.node();
  });

  it.each([
    'SELECT grade + 0 FROM marks',
    'SELECT grade::int FROM marks',
    `SELECT 'low'::grade + 0`,
    `SELECT 'low'::wrapped + 0`,
    'SELECT grades[1] + 0 FROM lists',
    'SELECT (pair).grade + 0 FROM pairs',
    'SELECT weight FROM weights',
    'SELECT lowest() + 0',
    'SELECT u::int FROM users u',
    `SELECT x.g + 0 FROM json_to_record('{"g":"low"}') AS x(g grade)`,
    `SELECT x.g + 0 FROM ROWS FROM (json_to_record('{"g":"low"}') AS (g grade)) x`,
  ])('%s', async (query) => {
    expect([await app.loads(query), await app.loads(query)]).toEqual([true, true]);
    expect(app.complaints().join()).toMatch(/may read tables.*IMMUTABLE/);
  });

  it('and one that has nothing of its types is', async () => {
    const query = 'SELECT title::text, id::int FROM tasks';
    expect([await app.loads(query), await app.loads(query)]).toEqual([true, false]);
  });
});

it('a cast between built-in types may be in any query', async () => {
  const { node } = await openDatabase(`${TRACKER}
    CREATE FUNCTION weigh(uuid) RETURNS int ${counting()};
    CREATE CAST (uuid AS int) WITH FUNCTION weigh AS IMPLICIT;`);
  const { loads } = await node();
  const query = `SELECT '00000000-0000-0000-0000-000000000000'::uuid + 0`;
  expect([await loads(query), await loads(query)]).toEqual([true, true]);
});

it('a result goes once its cast is no longer immutable', async () => {
  const { node, sql } = await openDatabase(`${GRADES}
    CREATE FUNCTION weigh(grade) RETURNS int ${counting('IMMUTABLE')};
    CREATE CAST (grade AS int) WITH FUNCTION weigh AS IMPLICIT;`);
  const { loads } = await node();
  const queries = ['SELECT grade + 0 FROM marks', `SELECT 'low'::grade + 0`];
  for (const query of queries) expect([await loads(query), await loads(query)]).toEqual([true, false]);
  await sql('ALTER FUNCTION weigh STABLE');
  for (const query of queries) expect(await loads(query)).toBe(true);
});
