// The app whose entries in the fixtures are built on PostgreSQL. Add to this file, and change nothing in it.
import { postgres } from 'nestjs-coherent-cache/postgres';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import pg from 'pg';
import { onCleanup } from '../rig/cleanup.js';
import { startPostgres } from '../rig/postgres.js';

/** One for each kind of mark. */
const QUERIES = {
  byInteger: 'SELECT title FROM tasks WHERE project = 7',
  byText: "SELECT title FROM tasks WHERE owner = 'grace'",
  byPair: "SELECT title FROM tasks WHERE project = 9 AND state = 'open'",
  wholeTable: "SELECT title FROM tasks WHERE title LIKE 'W%'",
};

export const LISTS = { byInteger: ['Write'], byText: ['Test'], byPair: ['Ship'], wholeTable: ['Write'] };

export const TABLE = `
  CREATE TABLE tasks (id int PRIMARY KEY, project int, state text, owner text, title text);
  CREATE INDEX ON tasks (project, state);
  CREATE INDEX ON tasks (owner);
  INSERT INTO tasks VALUES (1, 7, 'open', 'ada', 'Write'), (2, 8, 'open', 'grace', 'Test'), (3, 9, 'open', 'ada', 'Ship')`;

export async function query(url: string, sql: string): Promise<any[]> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

export async function startDatabase(): Promise<string> {
  const url = await startPostgres();
  await query(url, TABLE);
  return url;
}

export async function startTracker(redis: string, url: string) {
  const caching = createCaching({
    appName: 'tracker',
    redis,
    timeout: '5s',
    sources: [postgres({ url, install: true })],
  });
  const pool = new pg.Pool({ connectionString: url });
  const close = onCleanup(() => caching.close().finally(() => pool.end()));
  await caching.ready();
  const cache = caching.get('lists');

  return {
    close,
    /** Gives every list, and the names of those that had to be loaded. */
    async lists() {
      const [lists, loaded] = [{} as Record<string, unknown>, [] as string[]];
      for (const [name, sql] of Object.entries(QUERIES)) {
        lists[name] = await cache.getOrAdd(name, async () => {
          loaded.push(name);
          return (await pool.query(sql)).rows.map(({ title }) => title);
        });
      }
      return { lists, loaded };
    },
  };
}
