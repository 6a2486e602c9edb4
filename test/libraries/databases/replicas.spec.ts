import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { readReplicas } from '@prisma/extension-read-replicas';
import { eq } from 'drizzle-orm';
import { Cache as DrizzleCache } from 'drizzle-orm/cache/core';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable, withReplicas } from 'drizzle-orm/pg-core';
import { DataTypes, Sequelize } from 'sequelize';
import * as typeOrm1 from 'typeorm';
import * as typeOrm03 from 'typeorm-0.3';
import { closeAll, closeScope, eventually, onCleanup, openScope } from '../../rig/index.js';
import { openPool, startStandby } from '../postgres.js';
import { ORMS } from './orms/index.js';
import { dataSourceOptions } from './orms/typeorm.js';
import { NEW, OLD, startNode, startShop } from './shop.js';

// The standby has replayed the row's old price, and is paused before its new one.
let shop;
let standby;
let id;
let node;
beforeAll(async () => {
  shop = await startShop();
  id = await shop.addProduct();
  standby = await startStandby(shop.url);
  const pool = openPool(standby);
  await pool.query('select pg_wal_replay_pause()');
  await eventually(async () => (await pool.query('select pg_get_wal_replay_pause_state() s')).rows[0].s === 'paused');
  await shop.setPrice(id, NEW);
}, 120_000);
afterAll(closeAll);
beforeEach(async () => {
  openScope();
  node = await startNode(shop.redis);
  await node.cache.clear();
});
afterEach(closeScope);

const priceOf = async (rows) => [await rows].flat()[0].price;

async function expectPrimaryInLoader(read) {
  expect(await priceOf(read())).toBe(OLD);
  expect(await node.cache.getOrAdd(id, () => priceOf(read()))).toBe(NEW);
  expect(await node.cache.get(id)).toBe(NEW);
  expect(await priceOf(read())).toBe(OLD);
}

async function expectRefusal(read) {
  for (const key of [id, 'other']) expect(await node.cache.getOrAdd(key, () => priceOf(read()))).toBe(OLD);
  expect(await node.cache.get(id)).toBeUndefined();
  expect(node.app.logs.filter(({ message }) => message.includes('replica'))).toHaveLength(1);
}

describe.each([
  ['TypeORM', typeOrm1],
  ['TypeORM 0.3', typeOrm03],
])('%s', (_, version) => {
  async function connect(options) {
    const client = await new version.DataSource({
      ...dataSourceOptions(shop.url, 2, version),
      ...options,
    }).initialize();
    onCleanup(() => client.destroy());
    node.app.factory.followTransactions(client);
    return client;
  }
  const replicated = () =>
    connect({ url: undefined, replication: { master: { url: shop.url }, slaves: [{ url: standby }] } });
  const sql = () => `select price from product where id = ${id}`;

  it('reads from the primary in a loader', async () => {
    const client = await replicated();
    await expectPrimaryInLoader(() => client.manager.findOneBy('product', { id }));
  });

  it('gives a loader that asks for a slave the primary', async () => {
    const client = await replicated();
    await expectPrimaryInLoader(() => {
      const runner = client.createQueryRunner('slave');
      return runner.query(sql()).finally(() => runner.release());
    });
  });

  it('caches nothing from a slave runner that was made outside the loader', async () => {
    const runner = (await replicated()).createQueryRunner('slave');
    onCleanup(() => runner.release());
    await expectRefusal(() => runner.query(sql()));
  });

  it('caches from such a runner where there is no replication', async () => {
    const runner = (await connect({})).createQueryRunner('slave');
    onCleanup(() => runner.release());
    await node.cache.getOrAdd(id, () => priceOf(runner.query(sql())));
    expect(await node.cache.get(id)).toBe(NEW);
  });

  it('answers no loader from its query cache', async () => {
    const client = await connect({ cache: { duration: 3_600_000 } });
    const runner = client.createQueryRunner();
    await client.queryResultCache.synchronize(runner).finally(() => runner.release());
    await expectOwnCacheBypassed((id) => client.manager.findOne('product', { where: { id }, cache: true }));
  });
});

async function expectOwnCacheBypassed(read) {
  const id = await shop.addProduct();
  await read(id);
  await shop.setPrice(id, NEW);
  expect(await priceOf(read(id))).toBe(OLD);
  expect(await node.cache.getOrAdd(id, () => priceOf(read(id)))).toBe(NEW);
}

describe('Sequelize', () => {
  it.each([
    ['a query', (client) => client.models.product.findByPk(id)],
    [
      'a read-only transaction',
      (client) =>
        client.transaction({ readOnly: true }, (transaction) => client.models.product.findByPk(id, { transaction })),
    ],
  ])('sends %s of a loader to the primary', async (_, read) => {
    const at = (url) => ({ host: '127.0.0.1', port: new URL(url).port });
    const replication = { write: at(shop.url), read: [at(standby)] };
    const client = new Sequelize('postgres', 'postgres', '', { dialect: 'postgres', logging: false, replication });
    onCleanup(() => client.close());
    client.define('product', { price: DataTypes.INTEGER }, { timestamps: false, freezeTableName: true });
    node.app.factory.followTransactions(client);
    await expectPrimaryInLoader(() => read(client));
  });
});

describe('Drizzle', () => {
  const product = pgTable('product', { id: integer().primaryKey(), price: integer() });
  const select = (db, key = id) => db.select().from(product).where(eq(product.id, key));
  let db;
  beforeEach(() => {
    const [primary, replica] = [shop.url, standby].map((url) => drizzle(openPool(url), { schema: { product } }));
    db = withReplicas(primary, [replica]);
    for (const client of [primary, db]) node.app.factory.followTransactions(client);
  });

  it.each([
    ['select', () => select(db)],
    ['a relational query', () => db.query.product.findFirst({ where: eq(product.id, id) })],
    ['a query of the replica itself', () => select(db.$replicas[0])],
  ])('sends %s of a loader to the primary', (_, read) => expectPrimaryInLoader(read));

  it('caches nothing from a statement that was prepared on a replica', async () => {
    const statement = select(db).prepare('price');
    await expectRefusal(() => statement.execute());
  });

  it('caches nothing from a transaction on a replica', () => expectRefusal(() => db.$replicas[0].transaction(select)));

  it('answers no loader from its query cache', async () => {
    const rows = new Map();
    const cache = Object.assign(new DrizzleCache(), {
      strategy: () => 'all',
      get: async (key) => rows.get(key),
      put: async (key, value) => void rows.set(key, value),
    });
    const client = drizzle(openPool(shop.url), { cache });
    node.app.factory.followTransactions(client);
    await expectOwnCacheBypassed((id) => select(client, id));
  });
});

describe.each(['Prisma', 'Prisma 6'])('%s', (name) => {
  let client;
  beforeEach(async () => {
    const [primary, replica] = [await ORMS[name].connect(shop.url, 2), await ORMS[name].connect(standby, 2)];
    for (const { close } of [primary, replica]) onCleanup(close);
    const service = primary.client.plain;
    client = service.replicated = service.$extends(readReplicas({ replicas: [replica.client.plain] }));
    node = await startNode(shop.redis, primary.module);
  });

  it('reads from the primary in a loader', () =>
    expectPrimaryInLoader(() => client.product.findUnique({ where: { id } })));

  it('keeps the other extensions', async () => {
    const doubled = { needs: { price: true }, compute: ({ price }) => price * 2 };
    const extended = client.$extends({ result: { product: { doubled } } });
    const load = async () => (await extended.product.findFirst({ where: { id } })).doubled;
    expect(await node.cache.getOrAdd(id, load)).toBe(NEW * 2);
  });

  it('caches nothing from $replica()', () =>
    expectRefusal(() => client.$replica().product.findMany({ where: { id } })));
});
