import { beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { useDatabases } from './rig.js';

const SCHEMA = `
CREATE TYPE state AS ENUM ('open', 'done');
CREATE TABLE users (id int PRIMARY KEY, token uuid UNIQUE, email text UNIQUE, name text);
CREATE TABLE projects (id int PRIMARY KEY, name text);
CREATE TABLE tasks (
  id int PRIMARY KEY, project_id int NOT NULL REFERENCES projects, assignee_id int REFERENCES users, state state, title text
);
CREATE INDEX ON tasks (state);
CREATE INDEX ON tasks (project_id, title);
CREATE VIEW first_tasks AS SELECT id, title FROM tasks WHERE project_id = 1;
CREATE TABLE events (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF events DEFAULT;
CREATE TABLE animals (id int PRIMARY KEY, name text);
CREATE TABLE dogs () INHERITS (animals);
CREATE SCHEMA other;
CREATE TABLE other.twins (id int PRIMARY KEY);
CREATE TABLE twins (id int PRIMARY KEY);`;

const TOKEN = 'abcdef01-0000-4000-8000-00000000000a';
const ROWS = `
DELETE FROM tasks; DELETE FROM users; DELETE FROM projects; DELETE FROM events; DELETE FROM animals; DELETE FROM twins;
INSERT INTO users VALUES (1, '${TOKEN}', 'ann', 'Ann'), (2, NULL, '7', 'Bob'), (3, NULL, 'cy', 'Cy');
INSERT INTO projects VALUES (1, 'one'), (2, 'two'), (3, 'three');
INSERT INTO tasks VALUES (1, 1, 1, 'open', 'a'), (2, 1, NULL, 'open', 'b'), (3, 2, 2, 'done', 'c');
INSERT INTO events VALUES (1, 'a'), (11, 'b');`;

const task = (id) => `UPDATE tasks SET title = 'new' WHERE id = ${id}`;
const user = (id) => `UPDATE users SET name = 'new' WHERE id = ${id}`;
const project = (id) => `UPDATE projects SET name = 'new' WHERE id = ${id}`;
const event = (table, id) => `UPDATE ${table} SET note = 'new' WHERE id = ${id}`;
const ASSIGNED = 'tasks t LEFT JOIN users u ON u.id = t.assignee_id';
const REPEATED = 'projects p LEFT JOIN tasks t ON t.project_id = p.id';
const PAIRED = 'projects p LEFT JOIN tasks t ON t.id = p.id';
const ASSIGN = 'UPDATE tasks SET assignee_id = 1 WHERE id = 2';

/** A query, a write that leaves it cached, one that changes its result, and its values. */
type Case = [query: string, spared: string, seen: string, values?: unknown[]];

const CASES: Record<string, Case[]> = {
  'a query that binds a key column depends on rows that have or had those values': [
    ['SELECT * FROM tasks WHERE id = $1', task(2), task(1), [1]],
    ['SELECT * FROM tasks WHERE 1 = project_id', task(3), 'UPDATE tasks SET project_id = 2 WHERE id = 1'],
    ['SELECT * FROM tasks WHERE project_id = 1', task(3), 'UPDATE tasks SET project_id = 1 WHERE id = 3'],
    ['SELECT * FROM tasks WHERE id IN (1, $1)', task(3), task(2), [' +02']],
    ['SELECT * FROM tasks WHERE id = ANY ($1)', task(3), task(2), [[1n, '2', null]]],
    ['SELECT * FROM tasks WHERE id = 1 OR project_id = 2', task(2), task(3)],
    ['SELECT * FROM tasks WHERE state = CAST($1::text AS state)', task(1), task(3), ['done']],
    [
      `SELECT * FROM tasks WHERE state = 'open' AND project_id = 1`,
      `UPDATE tasks SET state = 'open' WHERE id = 3`,
      task(1),
    ],
    ['SELECT * FROM users WHERE token = $1', user(2), user(1), [`{${TOKEN.toUpperCase()}}`]],
    ['SELECT * FROM users WHERE email = $1::text', user(2), user(1), ['ann']],
    [`SELECT * FROM users WHERE email = 'dee '`, user(1), `UPDATE users SET email = 'dee ' WHERE id = 3`],
    ['SELECT * FROM projects WHERE id = -4', project(1), `INSERT INTO projects VALUES (-4, '')`],
    ['SELECT count(*) FROM tasks WHERE project_id = 1', task(3), 'DELETE FROM tasks WHERE id = 1'],
    ['SELECT title FROM projects p JOIN tasks t ON t.project_id = p.id WHERE p.id = 1', task(3), task(1)],
    ['SELECT p.name FROM projects p, tasks t WHERE t.project_id = p.id AND t.project_id = 1', project(2), project(1)],
    ['SELECT t.title FROM users u JOIN tasks t USING (id) WHERE u.id = 1', task(3), task(1)],
    ['SELECT title FROM users LEFT JOIN tasks USING (id) WHERE id = 1', `${task(3)}; ${user(3)}`, task(1)],
    ['SELECT (SELECT max(title) FROM tasks WHERE project_id = p.id) FROM projects p WHERE id = 1', task(3), task(1)],
    ['WITH tasks AS (SELECT * FROM tasks WHERE id = 1) SELECT * FROM tasks', task(2), task(1)],
    [
      'SELECT title FROM tasks WHERE id = 1 UNION SELECT name FROM users WHERE id = 2',
      `${task(2)}; ${user(1)}`,
      user(2),
    ],
    ['SELECT title FROM projects p LEFT JOIN tasks t ON t.id = 1', task(2), task(1)],
  ],
  'a query that binds the first two columns of an index depends on rows that have or had both values': [
    [`SELECT * FROM tasks WHERE project_id = $1 AND title = $2`, task(2), task(1), [1, 'a']],
    [`SELECT * FROM tasks WHERE title IN ('new', 'c') AND project_id = 1`, `${ASSIGN}; ${task(3)}`, task(1)],
    [`SELECT * FROM tasks WHERE project_id = 1 AND (title = 'a' OR assignee_id IS NULL)`, task(3), task(2)],
    [`SELECT * FROM tasks WHERE project_id = 1 AND title = $1`, task(3), task(1), [Buffer.from('a')]],
  ],
  'a table that is joined only to be shown counts with the rows that the result refers to': [
    [`SELECT t.assignee_id, u.name FROM ${ASSIGNED} WHERE t.project_id = 1`, user(2), user(1)],
    [`SELECT t.assignee_id, u.name FROM ${ASSIGNED} AND u.name = 'new' ORDER BY t.id LIMIT 1`, user(2), user(1)],
    ['SELECT p.id, p.name FROM tasks t JOIN projects p ON p.id = t.project_id WHERE t.id = 1', project(2), project(1)],
    [`SELECT t.title FROM ${ASSIGNED}`, user(1), task(1)],
  ],
  'a table that is read in any other way counts as a whole': [
    [`SELECT * FROM tasks WHERE title = 'new'`, user(1), task(3)],
    [`SELECT * FROM tasks WHERE id = 1 OR title = 'new'`, user(1), task(3)],
    ['SELECT p.name FROM projects p LEFT JOIN tasks t ON p.id = 1 AND t.project_id = p.id', user(1), project(2)],
    ['SELECT t.title FROM projects p FULL JOIN tasks t ON t.id = 1 AND t.project_id = p.id', user(1), task(3)],
    [`SELECT u.name FROM ${ASSIGNED} AND u.name = 'new'`, project(1), user(1)],
    [
      `SELECT t.assignee_id FROM ${ASSIGNED} ORDER BY u.name DESC NULLS LAST LIMIT 1`,
      project(1),
      `UPDATE users SET name = 'Zoe' WHERE id = 1`,
    ],
    [`SELECT u.id FROM tasks t JOIN users u ON u.id = t.assignee_id AND u.name = 'new'`, project(1), user(1)],
    ['SELECT u.id FROM tasks t JOIN users u ON u.id = t.id + 1', project(1), 'INSERT INTO users VALUES (4)'],
    [
      'SELECT p.id FROM projects p LEFT JOIN tasks t ON t.project_id = p.id ORDER BY p.id OFFSET 2',
      user(1),
      'DELETE FROM tasks WHERE id = 1',
    ],
    ['SELECT * FROM tasks WHERE id = ANY ($1)', user(1), task(3), [Array.from({ length: 300 }, (_, at) => at)]],
    ['SELECT * FROM tasks WHERE id = ANY ($1)', user(1), task(3), ['{3}']],
    [`SELECT * FROM users WHERE email = ANY (ARRAY['{ann}'::text[]])`, task(1), user(1)],
    ['SELECT * FROM users WHERE id = $1 OR email = $1::text', task(1), user(2), ['007']],
    [
      `SELECT s.id, u.name FROM tasks t LEFT JOIN LATERAL (SELECT t.assignee_id AS id WHERE false) s ON true
       LEFT JOIN users u ON u.id = t.assignee_id`,
      project(1),
      user(1),
    ],
    [
      `SELECT t.assignee_id, u.name FROM ${ASSIGNED} ORDER BY name DESC NULLS LAST LIMIT 1`,
      project(1),
      `UPDATE users SET name = 'Zoe' WHERE id = 1`,
    ],
    [`SELECT id FROM (SELECT p.id FROM ${REPEATED}) s ORDER BY id OFFSET 2`, user(1), 'DELETE FROM tasks WHERE id = 1'],
    [
      `SELECT p.id, count(*) OVER () FROM ${REPEATED} ORDER BY p.id DESC LIMIT 1`,
      user(1),
      'DELETE FROM tasks WHERE id = 1',
    ],
    [`SELECT p.id FROM ${PAIRED} JOIN users u ON u.id = t.assignee_id ORDER BY 1`, user(1), ASSIGN],
    [
      `SELECT u.name FROM ${PAIRED} LEFT JOIN users u ON u.id = t.assignee_id ORDER BY p.id`,
      event('events', 1),
      ASSIGN,
    ],
    [
      `WITH c AS (SELECT 3 AS project_id)
       SELECT (SELECT p.name FROM projects p, c WHERE p.id = project_id) FROM tasks WHERE project_id = 1`,
      user(1),
      project(3),
    ],
    ['SELECT * FROM twins WHERE id = 1', user(1), 'INSERT INTO twins VALUES (1)'],
  ],
  'a view, a partitioned table and a parent depend on what lies beneath': [
    ['SELECT * FROM first_tasks', task(3), task(1)],
    ['SELECT * FROM events WHERE id = 11', event('early', 1), event('late', 11)],
    ['SELECT * FROM late WHERE id = 11', event('events', 1), 'UPDATE events SET id = 2 WHERE id = 11'],
    ['SELECT * FROM animals WHERE id = 1', user(1), 'INSERT INTO dogs VALUES (1)'],
  ],
};

const openDatabase = useDatabases();
let sql, app;

beforeAll(async () => {
  const database = await openDatabase(SCHEMA);
  [sql, app] = [database.sql, await database.node()];
});
beforeEach(() => sql(ROWS));

describe.each(Object.entries(CASES))('%s', (_, cases) => {
  it.each(cases.map((each) => [each[0], each] as const))('%s', async (_, [query, spared, seen, values]) => {
    const before = await app.cached(query, values);
    await sql(spared);
    expect(await app.loads(query, values)).toBe(false);
    await sql(seen);
    const fresh = await sql(query, values);
    expect(fresh).not.toEqual(before);
    expect([await app.cached(query, values), app.complaints()]).toEqual([fresh, []]);
  });
});

it.each([`board_id = 1 AND status = 'open'`, `status = 'open' AND board_id = 1`])(
  'without statistics, a foreign key is taken to be narrower than a text column in %s',
  async (where) => {
    const { sql, node } = await openDatabase(`
      CREATE TABLE boards (id int PRIMARY KEY); INSERT INTO boards VALUES (1), (2);
      CREATE TABLE adverts (board_id int REFERENCES boards, status text); CREATE INDEX ON adverts (status)`);
    const app = await node();
    await app.cached(`SELECT * FROM adverts WHERE ${where}`);
    await sql(`INSERT INTO adverts VALUES (2, 'open')`);
    expect(await app.loads(`SELECT * FROM adverts WHERE ${where}`)).toBe(false);
  },
);

it.each([
  ['by their statistics', 'user_id = 1 AND org_id = 1', 'ANALYZE cards'],
  ['as the later, without statistics', 'org_id = 1 AND user_id = 1', ''],
])('the narrower of two key columns is found %s', async (_, where, analyze) => {
  const { sql, node } = await openDatabase(`
    CREATE TABLE cards (org_id int, user_id int, title text) WITH (autovacuum_enabled = off);
    INSERT INTO cards SELECT n % 2, n % 20 FROM generate_series(1, 40) n;
    CREATE INDEX ON cards (org_id); CREATE INDEX ON cards (user_id); ${analyze}`);
  const app = await node();
  await app.cached(`SELECT * FROM cards WHERE ${where}`);
  await sql(`UPDATE cards SET title = 'new' WHERE user_id = 3`);
  expect(await app.loads(`SELECT * FROM cards WHERE ${where}`)).toBe(false);
});
