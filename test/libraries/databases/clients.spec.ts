import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { getDataSourceToken, TypeOrmModule } from '@nestjs/typeorm';
import { drizzle as synchronousDrizzle } from 'drizzle-orm/sql-js';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { withReplicas } from 'drizzle-orm/pg-core';
import { CacheConfigurationError, CacheFactory } from 'nestjs-coherent-cache';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { Sequelize } from 'sequelize';
import { closeAll, closeScope, onCleanup, openScope } from '../../rig/index.js';
import { openPool } from '../postgres.js';
import { ORMS } from './orms/index.js';
import { PrismaService } from './orms/prisma.js';
import { dataSourceOptions } from './orms/typeorm.js';
import { NEW, OLD, startNode, startShop } from './shop.js';

let shop;
beforeAll(async () => (shop = await startShop()), 60_000);
afterAll(closeAll);
beforeEach(openScope);
afterEach(closeScope);

/** A write that waits for the commit shows that the node knows of the transaction. */
async function follows(node, transact) {
  const id = await shop.addProduct();
  const before = await transact(async () => (await node.cache.set(id, NEW), shop.cached(id, node)));
  expect(await shop.cached(id, node)).toBe(NEW);
  return before === undefined;
}

describe('the providers of an app', () => {
  it('include the data sources of @nestjs/typeorm, named ones too', async () => {
    const names = ['default', 'reports'];
    const imports = names.map((name) => TypeOrmModule.forRoot({ ...dataSourceOptions(shop.postgres, 1), name }));
    const node = await startNode(shop.redis, { imports });
    for (const name of names) {
      const dataSource = node.app.module.get(getDataSourceToken(name));
      expect(await follows(node, (work) => dataSource.transaction(work))).toBe(true);
    }
  });

  it.each([
    ['an extended Prisma client', (client) => client.$extends({})],
    ['a service that keeps its Prisma client in a field', (client) => ({ client })],
  ])('include %s', async (_, provide) => {
    const client = new PrismaService(shop.postgres);
    onCleanup(() => client.$disconnect());
    const node = await startNode(shop.redis, {
      providers: [{ provide: 'prisma', useFactory: () => provide(client) }],
    });
    expect(await follows(node, (work) => client.$transaction(work))).toBe(true);
  });

  describe.each(['Knex', 'Drizzle', 'Sequelize'])('include a client of %s', (name) => {
    it.each([
      ['itself', (client) => client],
      ['in a field', (client) => ({ client })],
    ])('%s, so that a row that is rolled back is not cached', async (_, provide) => {
      const { client, close } = await ORMS[name].connect(shop.postgres, 2);
      if (close) onCleanup(close);
      const node = await startNode(shop.redis, { providers: [{ provide: 'db', useFactory: () => provide(client) }] });
      const id = await shop.addProduct();
      const work = async (transaction) => {
        await transaction.setPrice(id, NEW);
        expect(await node.cache.getOrAdd(id, () => transaction.price(id))).toBe(NEW);
        throw new Error('Declined');
      };
      await expect(Object.values(ORMS[name].forms)[0](client, work, 'READ COMMITTED')).rejects.toThrow('Declined');
      expect([await shop.read(id, node), await shop.read(id)]).toEqual([OLD, OLD]);
    });
  });

  it.each([
    ['itself', (db) => db],
    ['in a field', (db) => ({ db })],
  ])("include the database of Drizzle's withReplicas, %s", async (_, provide) => {
    const named = (name) => drizzle(openPool(`${shop.postgres}?application_name=${name}`, 1));
    const db = withReplicas(named('primary'), [named('replica')]);
    const node = await startNode(shop.redis, { providers: [{ provide: 'db', useValue: provide(db) }] });
    const load = () => db.select({ name: sql`current_setting('application_name')` }).from(sql`(select 1) as one`);
    expect(await node.cache.getOrAdd(await shop.addProduct(), load)).toEqual([{ name: 'primary' }]);
    expect(await follows(node, (work) => db.transaction(work))).toBe(true);
  });

  it('may include a Sequelize whose methods a test has stubbed', async () => {
    const sequelize = new Sequelize({ dialect: 'postgres' });
    const User = sequelize.define('User', {});
    jest.spyOn(sequelize, 'transaction').mockImplementation((work) => work());
    jest.spyOn(User, 'findAll').mockResolvedValue([]);
    await startNode(shop.redis, { providers: [{ provide: 'db', useValue: sequelize }] });
    expect(await sequelize.transaction(() => User.findAll())).toEqual([]);
    expect(User.findAll).toHaveBeenCalledTimes(1);
  });

  it('may include a synchronous Drizzle database and its queries, which are left alone', async () => {
    const db = synchronousDrizzle();
    const { transaction } = db.session;
    const providers = [{ provide: 'db', useValue: { db, query: db.select({ one: sql`1` }).from(sql`rows`) } }];
    const node = await startNode(shop.redis, { providers });
    expect(db.session.transaction).toBe(transaction);
    expect(() => node.app.factory.followTransactions(db)).toThrow('synchronous');
  });

  it('are followed by the time that their own onModuleInit runs', async () => {
    const client = new PrismaService(shop.postgres);
    onCleanup(() => client.$disconnect());
    let isFollowed;
    const seeder = (factory) => ({
      client,
      async onModuleInit() {
        isFollowed = await follows({ cache: factory.get('prices') }, (work) => client.$transaction(work));
      },
    });
    await startNode(shop.redis, { providers: [{ provide: 'seeder', inject: [CacheFactory], useFactory: seeder }] });
    expect(isFollowed).toBe(true);
  });

  it.each(['onModuleInit', 'onApplicationBootstrap'])('include a client that %s assigns', async (hook) => {
    const client = new PrismaService(shop.postgres);
    onCleanup(() => client.$disconnect());
    class Database {
      async [hook]() {
        await client.$connect();
        this.client = client;
      }
    }
    let isFollowed;
    const seeder = (factory) => ({
      async [hook]() {
        isFollowed = await follows({ cache: factory.get('prices') }, (work) => client.$transaction(work));
      },
    });
    const node = await startNode(shop.redis, {
      imports: [{ module: class DatabaseModule {}, providers: [Database] }],
      providers: [{ provide: 'seeder', inject: [CacheFactory], useFactory: seeder }],
    });
    expect(isFollowed).toBe(true);
    expect(Object.getOwnPropertyNames(node.app.module.get(Database))).toEqual(['client']);
  });
});

describe.each([
  ['TypeORM', (client) => [client, client.manager]],
  ['Prisma', ({ plain }) => [plain._originalClient]],
  ['Prisma 6', ({ plain }) => [plain._originalClient]],
  ['Knex', (client) => [client, client.context]],
  ['Drizzle', (client) => [client, client.session]],
  ['Sequelize', (client) => [client]],
  ['MikroORM', (client) => [client.em, client.em.getConnection()]],
])('a client of %s', (name, partsOf) => {
  let client;
  let transact;
  const follow = (node) => node.app.factory.followTransactions(client.extended ?? client);
  const methods = () =>
    partsOf(client).flatMap((part) =>
      Object.entries(Object.getOwnPropertyDescriptors(part)).filter(([, { value }]) => typeof value === 'function'),
    );

  beforeEach(async () => {
    const connection = await ORMS[name].connect(shop.postgres, 2);
    if (connection.close) onCleanup(connection.close);
    client = connection.client;
    transact = (work) => Object.values(ORMS[name].forms)[0](client, work, 'READ COMMITTED');
  });

  it('is followed by two apps, twice by one, and is left as it was found', async () => {
    const found = methods();
    const [first, second] = [await startNode(shop.redis), await startNode(shop.redis)];
    for (const node of [first, first, second]) follow(node);
    expect(methods()).not.toEqual(found);
    expect([await follows(first, transact), await follows(second, transact)]).toEqual([true, true]);
    await first.app.close();
    expect(await follows(second, transact)).toBe(true);
    await second.app.close();
    expect(methods()).toEqual(found);
    expect(await transact(async () => 'done')).toBe('done');
  });

  it('is followed in an app and in a worker whose options name it', async () => {
    const clients = [client.extended ?? client];
    const worker = createCaching({ appName: 'shop', redis: shop.redis, clients });
    onCleanup(worker.close);
    const app = await startNode(shop.redis, { options: { clients, followTransactions: false } });
    expect([await follows({ cache: worker.get('prices') }, transact), await follows(app, transact)]).toEqual([
      true,
      true,
    ]);
  });

  it('is followed until it is let go, and can be followed again', async () => {
    const node = await startNode(shop.redis);
    const stop = follow(node);
    stop();
    expect(await follows(node, transact)).toBe(false);
    follow(node);
    stop();
    expect(await follows(node, transact)).toBe(true);
  });
});

it.each([
  [
    'TypeORM',
    'isTransactionActive',
    (client) => {
      const create = client.driver.createQueryRunner.bind(client.driver);
      client.driver.createQueryRunner = () => Object.assign(create(), { isTransactionActive: undefined });
    },
  ],
  ['Prisma', '_createItxClient', ({ plain }) => (plain._originalClient._createItxClient = undefined)],
  ['Prisma', '_originalClient', ({ plain }) => delete plain._originalClient._originalClient],
  ['Prisma 6', '_request', ({ plain }) => (plain._originalClient._request = undefined)],
  ['Sequelize', 'addModel', (client) => (client.modelManager.addModel = undefined)],
])('does not start with a version of %s that has no %s', async (name, missing, remove) => {
  const { client, module, close } = await ORMS[name].connect(shop.postgres, 1);
  onCleanup(close);
  remove(client);
  const starting = startNode(shop.redis, module ?? { options: { clients: [client] } });
  await expect(starting).rejects.toThrow(CacheConfigurationError);
  await expect(starting).rejects.toThrow(`has no "${missing}"`);
  await expect(starting).rejects.toThrow(name.split(' ')[0]);
});

it('refuses a pool of pg, and says what to do instead', () => {
  const follow = () => shop.reader.app.factory.followTransactions(shop.pool);
  expect(follow).toThrow(CacheConfigurationError);
  expect(follow).toThrow('CacheFactory.transaction');
  expect(() => createCaching({ clients: [shop.pool] })).toThrow('CacheFactory.transaction');
});
