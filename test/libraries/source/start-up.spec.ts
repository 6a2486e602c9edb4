import { AsyncResource } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Req, UseGuards } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import createKnex from 'knex';
import Sqlite from 'libsql';
import { CacheConfigurationError, CacheFactory, CacheResponse } from 'nestjs-coherent-cache';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { DataSource } from 'typeorm';
import { startServer } from '../../http-server.js';
import { eventually, onCleanup, startApp } from '../../rig/index.js';
import { openPool, startStandby } from '../postgres.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();
const TITLE = 'SELECT title FROM tasks WHERE id = 1';
const RENAME = `UPDATE tasks SET title = 'new' WHERE id = 1`;

function openKnex(connection) {
  const knex = createKnex({ client: 'pg', connection });
  onCleanup(() => knex.destroy());
  return knex;
}

async function openSqlite() {
  const sqlite = await new DataSource({ type: 'better-sqlite3', driver: Sqlite, database: ':memory:' }).initialize();
  onCleanup(() => sqlite.destroy());
  return sqlite;
}

async function expectRefusal(starting, message) {
  await expect(starting).rejects.toBeInstanceOf(CacheConfigurationError);
  await expect(starting).rejects.toThrow(message);
}

describe('start-up fails for a followed client', () => {
  it('of another driver', async () => {
    const { node } = await openDatabase();
    await expectRefusal(node({ clients: [await openSqlite()] }), /cannot see the queries of a TypeORM client.*pg/);
  });

  it('that loses the async context', async () => {
    const { url, node } = await openDatabase();
    const knex = openKnex(url);
    knex.client._query = AsyncResource.bind(knex.client._query.bind(knex.client));
    await expectRefusal(node({ clients: [knex] }), /cannot see the queries of a Knex client.*async context/);
  });

  it('of another database', async () => {
    const [{ name, node }, other] = [await openDatabase(), await openDatabase()];
    const message = `Knex client is on another database than the source "postgres:${name}"`;
    await expectRefusal(node({ clients: [openKnex(other.url)] }), message);
  });
});

it('start-up goes on if one client is on the source, or none can connect yet', async () => {
  const [{ url, node }, other] = [await openDatabase(), await openDatabase()];
  const a = await node({ clients: [openKnex(other.url), openKnex(url)] });
  const b = await node({ clients: [new DataSource({ type: 'postgres', url })] });
  expect([a.complaints(), b.complaints()]).toEqual([[], []]);
});

it('a client that is followed later is tried too', async () => {
  const a = await (await openDatabase()).node();
  a.factory.followTransactions(await openSqlite());
  await eventually(() => a.complaints().some((text) => text.includes('cannot see the queries of a TypeORM client')));
});

it('two databases are two sources', async () => {
  const [one, two] = [await openDatabase(), await openDatabase()];
  const { items } = await one.node({ sources: [one, two].map(({ url }) => postgres({ url, install: true })) });
  const both = () => Promise.all([one, two].map(({ name, sql }) => items.getOrAdd(name, () => sql(TITLE))));
  await both();
  await two.sql(RENAME);
  expect([await items.has(one.name), await items.has(two.name)]).toEqual([true, false]);
  expect(await both()).toEqual([[{ title: 'a' }], [{ title: 'new' }]]);
});

it('a read from a database that is no source is not stored unless it is untracked, and is logged once', async () => {
  const [{ node }, other] = [await openDatabase(), await openDatabase()];
  const { items, factory, complaints } = await node();
  for (const key of [1, 2]) await items.getOrAdd(key, () => other.sql(TITLE));
  await items.getOrAdd(3, () => factory.untracked(() => other.sql(TITLE)));
  expect([await items.has(1), await items.has(3)]).toEqual([false, true]);
  expect(complaints()).toEqual([expect.stringContaining(`"${other.name}", which is no source`)]);
});

it('a read from a standby is not stored, in a transaction either', async () => {
  const { name, url, node } = await openDatabase();
  const { items, complaints } = await node();
  const standby = openPool((await startStandby(url)).replace(/\w+$/, name), 1);
  const read = (key) => items.getOrAdd(key, async () => (await standby.query(TITLE)).rows);
  await read(1);
  await standby.query('BEGIN');
  await read(2);
  await standby.query('COMMIT');
  expect([await items.has(1), await items.has(2)]).toEqual([false, false]);
  expect(complaints()).toEqual([expect.stringContaining('replica')]);
});

it.each(['alone', 'in a transaction'])('a cached route follows what its guard read, which writes %s', async (form) => {
  const { url, sql } = await openDatabase();
  const knex = openKnex(url);
  const note = (db) => db('projects').insert({ name: 'visit' });
  const guard = {
    async canActivate(context) {
      context.switchToHttp().getRequest().user = await knex('users').where({ id: 1 }).first();
      await (form === 'alone' ? note(knex) : knex.transaction(note));
      return true;
    },
  };
  @Controller()
  class Pages {
    @Get()
    @UseGuards(guard)
    @CacheResponse({ cache: 'pages', scope: (request: any) => request.user.id })
    async page(@Req() request) {
      return `${request.user.name}: ${(await sql(TITLE))[0].title}`;
    }
  }
  const options = { sources: [postgres({ url, install: true })], clients: [knex], timeout: 5000 };
  const { get, cache } = await startServer(ExpressAdapter, Pages, { options });
  const page = async () => [((await get('/')) as any).body, cache.stats().loads];
  await page();
  await sql(`UPDATE users SET name = 'Rob' WHERE id = 2`);
  expect(await page()).toEqual(['Ann: a', 1]);
  await sql(`UPDATE users SET name = 'Anna' WHERE id = 1`);
  expect(await page()).toEqual(['Anna: a', 2]);
  await sql(RENAME);
  expect(await page()).toEqual(['Anna: new', 3]);
});

it('warns of a transaction that it cannot follow, but not of a migration at start-up', async () => {
  const { name, url, pool, redis } = await openDatabase();
  async function writeForAnother() {
    const client = await pool.connect();
    const outside = new AsyncResource('outside');
    await new Promise(setImmediate).then(() => client.query('BEGIN'));
    await outside.runInAsyncScope(() => client.query(RENAME));
    await client.query('COMMIT');
    client.release();
  }
  const migrate = async (caches) => {
    await caches.get('items').getOrAdd('started', () => 1);
    await writeForAnother();
  };
  const { logs } = await startApp({
    options: { appName: name, redis: redis.url, timeout: 5000, sources: [postgres({ url, install: true })] },
    providers: [{ provide: 'migration', inject: [CacheFactory], useFactory: migrate }],
  });
  const warnings = () => logs.filter(({ message }) => message.includes('cannot tell which code'));
  expect(warnings()).toEqual([]);
  await writeForAnother();
  expect(warnings()).toHaveLength(1);
});
