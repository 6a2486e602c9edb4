import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { createNamespace, destroyNamespace } from 'cls-hooked';
import { BetterSQLiteSession } from 'drizzle-orm/better-sqlite3/session';
import { BaseSQLiteDatabase, SQLiteSyncDialect } from 'drizzle-orm/sqlite-core';
import Database from 'libsql';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { closeAll, closeScope, eventually, gate, onCleanup, openScope, startProcess } from '../../rig/index.js';
import { ORMS } from './orms/index.js';
import { dataSourceOptions, startRunner } from './orms/typeorm.js';
import { elsewhere, NEW, OLD, startNode, startShop, startWriter } from './shop.js';

const failure = new Error('Out of stock.');

let shop;
let writer;
let id;
beforeAll(async () => (shop = await startShop()), 60_000);
afterAll(closeAll);
beforeEach(async () => {
  openScope();
  id = await shop.addProduct();
});
afterEach(closeScope);

const useWriter = (name) => beforeEach(async () => (writer = await startWriter(ORMS[name], shop.postgres, shop.redis)));
const price = () => shop.agreedPrice(id, writer);

/** What a hook does while another request reads the row. */
async function evict() {
  await writer.cache.remove(id);
  expect(await shop.read(id, writer)).toBe(OLD);
}

async function expectToBeOutside() {
  const key = ['outside', id];
  await writer.cache.getOrAdd(key, () => OLD);
  expect(await shop.cached(key, writer)).toBe(OLD);
}

describe('TypeORM', () => {
  useWriter('TypeORM');

  it('follows a subscriber in the transaction of save', async () => {
    writer.client.subscribers.push({ afterUpdate: evict });
    await writer.client.manager.save('product', { id, price: NEW });
    expect(await price()).toBe(NEW);
  });

  it('follows a subscriber in the transaction of remove', async () => {
    writer.client.subscribers.push({ afterRemove: evict });
    await writer.client.getRepository('product').remove({ id });
    expect(await shop.cached(id, writer)).toBeUndefined();
  });

  it('stays inside when a subscriber vetoes the commit', async () => {
    writer.client.subscribers.push({ beforeTransactionCommit: () => Promise.reject(failure) });
    const runner = await startRunner(writer.client);
    await runner.manager.update('product', id, { price: NEW });
    await expect(runner.commitTransaction()).rejects.toBe(failure);
    await writer.cache.getOrAdd(id, async () => (await runner.manager.findOneBy('product', { id })).price);
    await runner.rollbackTransaction();
    await runner.release();
    expect(await price()).toBe(OLD);
  });

  it('follows code that is handed the manager of a transaction', async () => {
    const runner = await elsewhere(() => startRunner(writer.client));
    const manager = elsewhere(() => runner.manager);
    await elsewhere(async () => {
      await manager.getRepository('product').update(id, { price: NEW });
      await evict();
    });
    await runner.commitTransaction();
    await runner.release();
    expect(await price()).toBe(NEW);
  });

  it('stores nothing of a loader that is the first of its caller to use a runner', async () => {
    const runner = await elsewhere(() => startRunner(writer.client));
    await elsewhere(() => runner.manager.update('product', id, { price: NEW }));
    const load = async () => (await runner.manager.findOneBy('product', { id })).price;
    expect(await elsewhere(() => writer.cache.getOrAdd(id, load))).toBe(NEW);
    await runner.rollbackTransaction();
    await runner.release();
    expect(await price()).toBe(OLD);
  });

  it('follows a @CacheEvict method that is handed a runner which its caller has not used', async () => {
    const runner = await elsewhere(() => startRunner(writer.client));
    const setPrice = () => runner.manager.update('product', id, { price: NEW });
    await elsewhere(() => writer.prices.change(id, NEW, { setPrice }));
    expect(await shop.read(id, writer)).toBe(OLD);
    await runner.commitTransaction();
    await runner.release();
    expect(await price()).toBe(NEW);
  });

  it.each([
    [0, 1],
    [1, 0],
  ])('follows a caller that has two runners open, and changes a row in runner %i', async (changing, other) => {
    const runners = [await startRunner(writer.client), await startRunner(writer.client)];
    await runners[other].query('select 1');
    await runners[changing].manager.update('product', id, { price: NEW });
    await runners[other].query('select 1');
    await writer.cache.remove(id);
    for (const index of [other, changing]) {
      expect(await shop.read(id, writer)).toBe(OLD);
      await runners[index].commitTransaction();
      await runners[index].release();
    }
    expect(await price()).toBe(NEW);
  });

  it('follows one transaction after another on a runner, and stays outside between them', async () => {
    const runner = writer.client.createQueryRunner();
    await runner.startTransaction();
    await runner.rollbackTransaction();
    await expectToBeOutside();
    await runner.startTransaction();
    await runner.manager.update('product', id, { price: NEW });
    await evict();
    await runner.commitTransaction();
    await runner.release();
    expect(await price()).toBe(NEW);
  });

  it('ends a transaction whose connection died when its runner is released', async () => {
    const runner = await startRunner(writer.client);
    const [{ pid }] = await runner.query('select pg_backend_pid() as pid');
    await writer.cache.set(id, NEW);
    await shop.pool.query('select pg_terminate_backend($1)', [pid]);
    await eventually(() => runner.isReleased);
    await runner.release();
    expect(await price()).toBe(OLD);
    await expectToBeOutside();
  });

  it.each([['BEGIN; select 1; COMMIT;'], ['begin; select 1; end'], ['BEGIN NONSENSE']])(
    'leaves the caller outside after %s',
    async (sql) => {
      const runner = writer.client.createQueryRunner();
      onCleanup(() => runner.release());
      await runner.query(sql).catch(() => {});
      await expectToBeOutside();
    },
  );

  it('does not take the END of a function for a commit', async () => {
    const runner = writer.client.createQueryRunner();
    onCleanup(() => runner.release());
    await runner.query('begin');
    await writer.cache.set(id, NEW);
    await runner.query('create function one() returns int begin atomic select 1; end');
    await runner.query('rollback');
    expect(await price()).toBe(OLD);
  });

  it('leaves the caller outside when a transaction fails to start', async () => {
    await expect(writer.client.createQueryRunner().startTransaction('NO SUCH LEVEL')).rejects.toThrow('NO SUCH LEVEL');
    await expectToBeOutside();
  });

  it('leaves outside a caller that does not await its transaction', async () => {
    const held = gate();
    const transaction = writer.client.transaction(held.wait);
    await expectToBeOutside().finally(held.open);
    await transaction;
  });

  it('follows the one runner of SQLite, which other callers release', async () => {
    const options = { ...dataSourceOptions('', 1), type: 'better-sqlite3', driver: Database, database: ':memory:' };
    const sqlite = await new DataSource(options).initialize();
    onCleanup(() => sqlite.destroy());
    const stop = writer.app.factory.followTransactions(sqlite);
    await sqlite.transaction(async () => {
      await elsewhere(() => sqlite.query('select 1'));
      await writer.cache.set(id, NEW);
      expect(await shop.cached(id, writer)).toBeUndefined();
    });
    expect(await shop.cached(id, writer)).toBe(NEW);
    stop();
    expect(Object.hasOwn(sqlite.createQueryRunner(), 'startTransaction')).toBe(false);
  });
});

describe('Prisma', () => {
  useWriter('Prisma');

  const evicting = (after) =>
    writer.client.plain.$extends({ query: { product: { update: ({ args, query }) => query(args).finally(after) } } });
  const update = (client) => client.product.update({ where: { id }, data: { price: NEW } });

  it('follows a query extension inside a transaction', async () => {
    await evicting(evict).$transaction(update);
    expect(await price()).toBe(NEW);
  });

  it('finishes a batch before its query extensions go on', async () => {
    const client = evicting(() => writer.cache.remove(id).then(() => shop.read(id, writer)));
    await client.$transaction([update(client), client.$executeRaw`select pg_sleep(0.05)`]);
    expect(await price()).toBe(NEW);
  });

  it('sees a savepoint that is written as a template', async () => {
    await writer.client.plain.$transaction(async (client) => {
      await client.$executeRaw`savepoint mine`;
      await writer.cache.set(id, (await update(client)).price);
      await client.$executeRaw`rollback to savepoint mine`;
    });
    expect(await price()).toBe(OLD);
  });
});

describe('Knex', () => {
  useWriter('Knex');

  const write = (trx) =>
    trx('product')
      .where({ id })
      .update({ price: NEW })
      .then(() => writer.cache.set(id, NEW));

  it('stores nothing of a callback that rolls back and resolves', async () => {
    await writer.client.transaction((trx) => write(trx).then(() => trx.rollback()));
    expect(await price()).toBe(OLD);
  });

  it('stores nothing of a savepoint that rolls back and resolves', async () => {
    await writer.client.transaction((trx) => trx.transaction((inner) => write(inner).then(() => inner.rollback())));
    expect(await price()).toBe(OLD);
  });

  it('stores nothing when COMMIT fails, though commit resolves', async () => {
    const trx = await writer.client.transaction();
    await write(trx);
    await trx.raw('create table twins (id int unique initially deferred); insert into twins values (1), (1)');
    await trx.commit();
    await expect(trx.executionPromise).rejects.toThrow('duplicate key');
    expect(await price()).toBe(OLD);
  });

  it('follows each user of a transaction provider', async () => {
    const provide = writer.client.transactionProvider();
    await elsewhere(provide);
    const trx = await provide();
    await writer.client('product').transacting(trx).where({ id }).update({ price: NEW });
    await evict();
    await trx.commit();
    expect(await price()).toBe(NEW);
  });

  it('leaves outside a caller that was waiting when another began a transaction', async () => {
    const program = ['scripts/run.js', 'test/libraries/databases/bystander.ts', shop.postgres, shop.redis];
    const { ready } = await startProcess(process.execPath, program, { ready: /stored (.+)\n/ });
    expect(ready[1]).toBe(`${NEW}`);
  }, 120_000);

  it('still returns an emitter, and still throws on a wrong option', async () => {
    const sent = [];
    await writer.client.transaction((trx) => trx.raw('select 1')).on('query', ({ sql }) => sent.push(sql));
    expect(sent).toEqual(['BEGIN;', 'select 1', 'COMMIT;']);
    expect(() => writer.client.transaction(() => {}, { isolationLevel: 'none' })).toThrow('Invalid isolationLevel');
  });
});

describe('Drizzle', () => {
  it('refuses a synchronous driver', async () => {
    const dialect = new SQLiteSyncDialect();
    const db = new BaseSQLiteDatabase('sync', dialect, new BetterSQLiteSession(new Database(':memory:'), dialect));
    const { app } = await startNode(shop.redis);
    expect(() => app.factory.followTransactions(db)).toThrow('synchronous Drizzle driver');
  });
});

describe('Sequelize', () => {
  useWriter('Sequelize');

  it('follows a hook in the transaction of findOrCreate', async () => {
    const { product } = writer.client.models;
    let cachedInside;
    product.afterCreate(async (row) => {
      await writer.cache.set(row.id, row.price);
      cachedInside = await shop.cached(row.id, writer);
    });
    await product.findOrCreate({ where: { id: -id }, defaults: { price: NEW } });
    expect([cachedInside, await shop.cached(-id, writer)]).toEqual([undefined, NEW]);
  });

  it.each([
    ['a model', ({ product }, transaction) => product.update({ price: NEW }, { where: { id }, transaction })],
    ['a scope', ({ product }, transaction) => product.unscoped().increment('price', { where: { id }, transaction })],
    [
      'a row',
      ({ product }, transaction) =>
        product.build({ id }, { isNewRecord: false }).set({ price: NEW }).save({ transaction }),
    ],
    [
      'a model that is defined later',
      (_, transaction) =>
        writer.client
          .define('late', { price: 'int' }, { tableName: 'product', timestamps: false })
          .update({ price: NEW }, { where: { id }, transaction }),
    ],
    [
      'SQL',
      (_, transaction) => writer.client.query(`update product set price = ${NEW} where id = ${id}`, { transaction }),
    ],
  ])('follows code that is handed a transaction, and uses it with %s', async (_, change) => {
    const transaction = await elsewhere(() => writer.client.transaction());
    await elsewhere(async () => {
      await change(writer.client.models, transaction);
      await evict();
    }).finally(() => transaction.commit());
    expect(await price()).toBe(NEW);
  });

  it('stores nothing of a loader that reads through a transaction which was begun elsewhere', async () => {
    const { product } = writer.client.models;
    const transaction = await elsewhere(() => writer.client.transaction());
    await elsewhere(() => product.update({ price: NEW }, { where: { id }, transaction }));
    const load = async () => (await product.findByPk(id, { transaction })).price;
    expect(await elsewhere(() => writer.cache.getOrAdd(id, load))).toBe(NEW);
    await transaction.rollback();
    expect(await price()).toBe(OLD);
  });

  it('sees a statement fail in the transaction that useCLS supplies', async () => {
    Sequelize.useCLS(createNamespace('sequelize'));
    onCleanup(() => (delete Sequelize._cls, destroyNamespace('sequelize')));
    await writer.client.transaction(async () => {
      await writer.client.models.product.update({ price: NEW }, { where: { id } });
      await writer.cache.set(id, NEW);
      await writer.client.query('select 1 / 0').catch(() => {});
    });
    expect(await price()).toBe(OLD);
  });
});

describe('MikroORM', () => {
  useWriter('MikroORM');

  it('follows a subscriber in the transaction of flush', async () => {
    const em = writer.client.em.fork();
    em.getEventManager().registerSubscriber({ afterUpdate: evict });
    (await em.findOne('product', id)).price = NEW;
    await em.flush();
    expect(await price()).toBe(NEW);
  });
});

describe('pg, inside CacheFactory.transaction', () => {
  it('gives the new row after the commit', async () => {
    writer = await startNode(shop.redis);
    const connection = await shop.pool.connect();
    onCleanup(() => connection.release());
    await writer.app.factory.transaction(async () => {
      await connection.query('begin');
      await connection.query('update product set price = $2 where id = $1', [id, NEW]);
      await evict();
      await connection.query('commit');
    });
    expect(await price()).toBe(NEW);
  });
});
