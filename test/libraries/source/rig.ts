import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { closeAll, closeScope, eventually, openScope, startApp, startRedis } from '../../rig/index.js';
import { openPool, startPostgres } from '../postgres.js';

export const TRACKER = `
CREATE TABLE users (id serial PRIMARY KEY, email text UNIQUE, name text, deleted_at timestamptz);
CREATE TABLE projects (id serial PRIMARY KEY, name text);
CREATE TABLE tasks (
  id serial PRIMARY KEY, project_id int NOT NULL REFERENCES projects ON DELETE CASCADE,
  assignee_id int REFERENCES users, title text
);
INSERT INTO users (email, name) VALUES ('ann@shop.test', 'Ann'), ('bob@shop.test', 'Bob');
INSERT INTO projects (name) VALUES ('one'), ('two');
INSERT INTO tasks (project_id, assignee_id, title) VALUES (1, 1, 'a'), (1, NULL, 'b'), (2, 2, 'c');`;

/** One PostgreSQL and one Redis for the file, and a new database and app name for each test. */
export function useDatabases() {
  const servers = { postgres: '', redis: undefined as Awaited<ReturnType<typeof startRedis>> | undefined };
  let count = 0;
  beforeAll(async () => {
    [servers.postgres, servers.redis] = await Promise.all([startPostgres(), startRedis()]);
  });
  beforeEach(openScope);
  afterEach(closeScope);
  afterAll(closeAll);

  return async (schema: string = TRACKER) => {
    const name = `db${++count}`;
    await openPool(servers.postgres, 1).query(`CREATE DATABASE ${name}`);
    const url = servers.postgres.replace(/\w+$/, name);
    const pool = openPool(url);
    await pool.query(schema);
    const sql = async (text: string, values?: unknown[]) => (await pool.query(text, values)).rows;

    /** A writer that no app in this process sees at the driver, as if it were psql. */
    const outside = (text: string) => pool.query({ text, [Symbol.for('nestjs-coherent-cache:own-query')]: true });

    /** An app whose clock stands still, so that it polls only when the test says. */
    async function node({ source = {}, policy = {}, ...options }: Record<string, any> = {}) {
      const time = new FakeTimeProvider();
      const sources = [postgres({ url, install: true, ...source })];
      const app = await startApp({
        options: { appName: name, redis: servers.redis!.url, timeout: 5000, sources, ...options },
        caches: [{ name: 'items', policy }],
        time,
      });
      const items = app.cache('items');
      /** The rows of a query, cached under its text and values. */
      const cached = (text: string, values: unknown[] = []) => items.getOrAdd([text, values], () => sql(text, values));
      /** Whether `cached` has to load now. */
      const loads = async (text: string, values?: unknown[]) => {
        const before = items.stats().loads;
        await cached(text, values);
        return items.stats().loads > before;
      };
      /** Lets the clock run until the check passes. */
      const until = (check: () => unknown) => eventually(() => (time.advance(250), check()));
      const complaints = () => app.logs.filter(({ level }) => level !== 'log').map(({ message }) => message);
      return { ...app, time, items, cached, loads, until, complaints };
    }
    return { name, url, pool, sql, outside, node, redis: servers.redis! };
  };
}
