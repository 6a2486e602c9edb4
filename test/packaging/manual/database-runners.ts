import assert from 'node:assert/strict';
import { AsyncResource } from 'node:async_hooks';
import { resolve } from 'node:path';
import { TypeOrmModule } from '@nestjs/typeorm';
import { PrismaPg } from '@prisma/adapter-pg';
import knex from 'knex';
import pg from 'pg';
import { onCleanup } from '../../rig/index.js';
import { becomes, database, databaseUrl, type Runners, shop, sql, twice } from './kit.js';

const typeOrm = (...entities: Function[]) => TypeOrmModule.forRoot({ type: 'postgres', url: databaseUrl, entities });

/**
 * The race that the page is about: `reprice` removes the product in a transaction, and another process loads the old row
 * before the commit. The new price has to show all the same.
 */
async function assertSurvivesRace(products: any, reprice: () => Promise<unknown>): Promise<void> {
  const other = (await shop(['products'])).cache('products');
  const [price, remove] = [() => other.getOrAdd(7, () => database.price(7)), products.remove.bind(products)];
  // Bound here, so that the other process is not in the transaction's async context.
  const loadMeanwhile = AsyncResource.bind(async () => {
    assert.deepEqual([await price(), await other.get(7)], [100, 100]);
  });
  products.remove = (id: number) => remove(id).finally(loadMeanwhile);
  await reprice();
  delete products.remove;
  assert.equal(database.reads, 1);
  await becomes(price, 250);
}

async function connect(): Promise<pg.Client> {
  const connection = new pg.Client(databaseUrl);
  await connection.connect();
  onCleanup(() => connection.end());
  return connection;
}

export const databaseRunners: Runners = {
  async 'databases-1'({ load }) {
    const { Product, ProductsModule, ProductsService } = await load();
    const app = await shop([], { imports: [typeOrm(Product), ProductsModule] });
    const service = app.get(ProductsService);
    await assertSurvivesRace(app.cache('products'), () => service.reprice(7, 250));
    await app.cache('products').remove(7);
    const product = Object.assign(new Product(), { id: 7, price: 250 });
    assert.deepEqual(await service.find(7), product);
    await database.reprice(7, 300);
    assert.deepEqual(await service.find(7), product);
  },

  async 'databases-2'({ load }) {
    const { PrismaClient } = await import(resolve('test/libraries/.cache/prisma-postgres/index.js'));
    class PrismaService extends PrismaClient {
      constructor() {
        super({ adapter: new PrismaPg({ connectionString: databaseUrl }), transactionOptions: { timeout: 60_000 } });
      }
    }
    const { PricesService } = await load({ PrismaService });
    const app = await shop(['products'], { providers: [PrismaService, PricesService] });
    onCleanup(() => app.get(PrismaService).$disconnect());
    await assertSurvivesRace(app.cache('products'), () => app.get(PricesService).reprice(7, 250));
  },

  async 'databases-3'({ load }) {
    const client = knex({ client: 'pg', connection: databaseUrl });
    onCleanup(() => client.destroy());
    const imports = [{ module: (await load()).DatabaseModule, providers: [{ provide: 'KNEX', useValue: client }] }];
    const products = (await shop(['products'], { imports })).cache('products');
    await assertSurvivesRace(products, () =>
      client.transaction(async (trx) => {
        await trx('product').update({ price: 250 });
        await products.remove(7);
      }),
    );
  },

  async 'databases-4'({ load }) {
    const [{ caches, cache }, connection] = [await shop(['products']), await connect()];
    await assertSurvivesRace(cache('products'), () => load({ caches, products: cache('products'), connection }));
  },

  async 'databases-5'({ load }) {
    const [{ caches, cache }, connection] = [await shop(['products']), await connect()];
    const [begin, commit, rollBack] = ['BEGIN', 'COMMIT', 'ROLLBACK'].map((text) => () => connection.query(text));
    const reprice = (...values: number[]) => connection.query('UPDATE product SET price = $2 WHERE id = $1', values);
    const standIns = { caches, products: cache('products'), unitOfWork: { begin, commit, rollBack }, reprice };
    await assertSurvivesRace(cache('products'), () => load(standIns));
  },

  async 'databases-6'({ load, code }) {
    await sql(/CREATE TABLE.*/.exec(code)![0]);
    const { PricesService } = await load();
    const [a, b] = await twice(() => shop(['products'], { imports: [typeOrm()], providers: [PricesService] }));
    await a.get(PricesService).reprice(7, 250);
    // As if that removal had been lost.
    await b.cache('products').set(7, 100);
    await b.get(PricesService).deliver();
    assert.deepEqual([await b.cache('products').get(7), await database.price(7)], [undefined, 250]);
    assert.deepEqual(await sql('SELECT * FROM cache_outbox'), []);
  },
};
