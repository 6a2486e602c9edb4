// What the runners share. This runs under plain Node, beside the unpacked tarball.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { INestApplication, ModuleMetadata } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CacheFactory, type CacheDefinition, CachingModule, getCacheToken } from 'nestjs-coherent-cache';
import pg from 'pg';
import { eventually, onCleanup, startProcess, startRedis } from '../../rig/index.js';
import { startPostgres } from '../../rig/postgres.js';
import { EXAMPLES } from './examples.js';

type Replacements = Record<string, string>;

export const folder = fileURLToPath(new URL('../../..', import.meta.url));
export const [redis, databaseUrl] = await Promise.all([startRedis(), startPostgres()]);
// `end` does not wait for the sockets to close, so the server's shutdown may still reach one.
const pool = new pg.Pool({ connectionString: databaseUrl }).on('error', () => {});
onCleanup(() => pool.end());

export const sql = async (text: string, ...values: unknown[]) => (await pool.query(text, values)).rows;

/** Stands in for the app's own database code. */
export const database = {
  reads: 0,
  find: async (id: unknown) => (database.reads++, (await sql('SELECT name FROM users WHERE id = $1', id))[0]),
  rename: async (id: unknown, name: string) =>
    (await sql('UPDATE users SET name = $2 WHERE id = $1 RETURNING name', id, name))[0],
  delete: (id: unknown) => sql('DELETE FROM users WHERE id = $1', id),
  price: async (id: number) => (database.reads++, (await sql('SELECT price FROM product WHERE id = $1', id))[0].price),
  reprice: (id: number, price: number) => sql('UPDATE product SET price = $2 WHERE id = $1', id, price),
};

export async function reset(): Promise<void> {
  await redis.client.flushall();
  await sql(`DROP TABLE IF EXISTS users, product, cache_outbox;
    CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'Grace'), (2, 'Alan');
    CREATE TABLE product (id int PRIMARY KEY, price int); INSERT INTO product VALUES (7, 100)`);
  database.reads = 0;
  setEnv({ REDIS_URL: redis.url });
}

export function setEnv(variables: Replacements): void {
  Object.assign(process.env, variables);
  onCleanup(() => Object.keys(variables).forEach((name) => delete process.env[name]));
}

/** Waits until `read` gives this. */
export const becomes = (read: () => unknown, expected: unknown) =>
  eventually(async () => (assert.deepEqual(await read(), expected), true));

/** Points an example at the servers of the test, and refuses one that would still reach an address of the manual. */
function redirect(code: string, replacements: Replacements): string {
  for (const [named, real] of Object.entries(replacements)) {
    assert.ok(code.includes(named), `The example has no ${named}`);
    code = code.replaceAll(named, () => real);
  }
  assert.doesNotMatch(code, /:(2?6379|6380|300[01])\b/);
  return code;
}

/** What a runner is given, for the example with this ID. */
export function exampleOf(id: string) {
  const { code } = EXAMPLES.get(id)!;
  return {
    code,

    /** Runs the compiled example, and gives its exports. A `declare` compiles to nothing, so its stand-in is a global. */
    async load(standIns: object = {}, replacements: Replacements = {}, epilogue = ''): Promise<any> {
      Object.assign(globalThis, standIns);
      onCleanup(() => Object.keys(standIns).forEach((name) => Reflect.deleteProperty(globalThis, name)));
      const copy = `${folder}examples/${id}.${randomUUID()}.js`;
      await writeFile(copy, redirect(await readFile(`${folder}examples/${id}.js`, 'utf8'), replacements) + epilogue);
      return import(copy);
    },

    /** A function for each command, which gives its output. It rejects unless the command exits with 0. */
    commands(replacements: Replacements = {}, env: NodeJS.ProcessEnv = {}): (() => Promise<string>)[] {
      const lines = redirect(code, replacements).split('\n').filter(Boolean);
      const exports = lines.filter((line) => line.startsWith('export '));
      // npx is to find the command here, and never in a registry.
      const prelude = [`cd '${folder}'`, 'export npm_config_offline=true npm_config_yes=false', ...exports].join('\n');
      return lines.slice(exports.length).map((line) => async () => {
        if (!line.endsWith('&')) return shell(`${prelude}\n${line}`, env);
        const script = `${prelude}\nexec env ${line.slice(0, -1)}`;
        return (await startProcess('sh', ['-c', script], { ready: /Listening/, env })).output();
      });
    },
  };
}

export async function shell(script: string, env: NodeJS.ProcessEnv = {}): Promise<string> {
  const options = { env: { ...process.env, no_proxy: '127.0.0.1', ...env } };
  return (await promisify(execFile)('sh', ['-ec', script], options)).stdout;
}

/** Starts a Nest app of just these parts, on a free port. */
export async function boot(metadata: ModuleMetadata, prepare?: (app: INestApplication) => unknown) {
  const app = (await Test.createTestingModule(metadata).compile()).createNestApplication({ logger: false });
  const close = onCleanup(() => app.close());
  prepare?.(app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  return {
    close,
    get: (token: any): any => app.get(token),
    caches: app.get(CacheFactory),
    cache: (name: string): any => app.get(getCacheToken(name)),
    fetch: (path: string, init?: RequestInit) => fetch(url + path, init),
  };
}

/** One process of the app `shop`, for an example that has no `forRoot` of its own. */
export function shop(
  caches: (string | CacheDefinition)[],
  metadata: ModuleMetadata = {},
  prepare?: Parameters<typeof boot>[1],
) {
  const root = CachingModule.forRoot({ appName: 'shop', redis: redis.url, timeout: '10s' });
  return boot(
    { ...metadata, imports: [root, CachingModule.forFeature(...caches), ...(metadata.imports ?? [])] },
    prepare,
  );
}

export const twice = <T>(start: () => Promise<T>) => Promise.all([start(), start()]);

/** Two processes on this root module share a loaded value, and its removal. */
export async function assertShared(root: any): Promise<void> {
  const [a, b] = await twice(() => boot({ imports: [root, CachingModule.forFeature('shared')] }));
  await becomes(() => [a, b].map(({ caches }) => caches.health().redis), ['up', 'up']);
  await a.cache('shared').getOrAdd('k', () => 'first', { tags: ['t'] });
  await becomes(() => b.cache('shared').get('k'), 'first');
  assert.equal(await a.cache('shared').remove('k'), true);
  await becomes(() => b.cache('shared').get('k'), undefined);
}

export async function assertLifetime(cache: any, key: unknown, minutes: number): Promise<void> {
  assert.equal(Math.ceil((await cache.timeToLive(key)) / 60_000), minutes);
}

export type Runners = Record<string, (example: ReturnType<typeof exampleOf>) => Promise<unknown>>;
