import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { Injectable } from '@nestjs/common';
import { CacheEvict } from 'nestjs-coherent-cache';
import { type AppOptions, eventually, onCleanup, startApp, startRedis } from '../../rig/index.js';
import { openMariaDbPool, startMariaDb } from '../mariadb.js';
import { openPool, startPostgres } from '../postgres.js';
import type { Isolation, Orm, Transaction } from './orms/orm.js';

export const OLD = 1;
export const NEW = 2;

const outside = AsyncLocalStorage.snapshot();

/** Runs `work` as another request would: in a context of its own, outside whatever transaction the caller is in. */
export const elsewhere = <T>(work: () => T): T => outside(() => new AsyncResource('Request').runInAsyncScope(work));

@Injectable()
class Prices {
  /** It does not know whether its caller has opened a transaction. */
  @CacheEvict({ cache: 'prices', key: (id: number) => id })
  async change(id: number, price: number, database: Pick<Transaction, 'setPrice'>) {
    await database.setPrice(id, price);
  }
}

export async function startNode(redis: string, { options, providers = [], imports }: AppOptions = {}) {
  const app = await startApp({
    options: { appName: 'shop', redis, ...options },
    caches: ['prices'],
    providers: [Prices, ...providers],
    imports,
  });
  return { app, cache: app.cache('prices'), prices: app.module.get(Prices) };
}

/** A node that writes through an ORM. */
export async function startWriter(orm: Orm, url: string, redis: string, { poolSize = 8, follow = true } = {}) {
  const { client, module, close } = await orm.connect(url, poolSize);
  if (close) onCleanup(close);
  const node = await startNode(redis, { ...module, options: follow ? {} : { followTransactions: false } });
  if (follow && !module) node.app.factory.followTransactions(client);
  const transact = async (form: string, work: (transaction: Transaction) => Promise<unknown>, isolation?: Isolation) =>
    orm.forms[form](client, work, isolation ?? 'READ COMMITTED', node.app);
  return { ...node, client, transact };
}

const SERVERS = {
  PostgreSQL: { start: startPostgres, open: openPool, id: 'serial' },
  MariaDB: { start: startMariaDb, open: openMariaDbPool, id: 'int auto_increment' },
};

/** A database with a table of products, Redis, and a node that only reads committed rows. */
export async function startShop(database: keyof typeof SERVERS = 'PostgreSQL') {
  const server = SERVERS[database];
  const [url, { url: redis }] = await Promise.all([server.start(), startRedis()]);
  const pool = server.open(url);
  await pool.query(`create table product (id ${server.id} primary key, price int not null)`);
  const reader = await startNode(redis);
  const committedPrice = async (id) =>
    (await pool.query('select price from product where id = $1', [id])).rows[0].price;
  const read = (id, node = reader) => elsewhere(() => node.cache.getOrAdd(id, () => committedPrice(id)));
  return {
    url,
    postgres: database === 'PostgreSQL' ? url : undefined,
    redis,
    pool,
    reader,
    read,
    committedPrice,
    addProduct: async () =>
      (await pool.query('insert into product (price) values ($1) returning id', [OLD])).rows[0].id,
    setPrice: (id, price) => pool.query('update product set price = $1 where id = $2', [price, id]),
    /** What a node has cached, with no load. */
    cached: (id, node = reader) => elsewhere(() => node.cache.get(id)),
    /** The writer sees a price at once, and the reader once the invalidation has reached it. */
    async agreedPrice(id, writer) {
      const seenByWriter = await read(id, writer);
      await eventually(async () => (await read(id)) === seenByWriter);
      return seenByWriter;
    },
  };
}
