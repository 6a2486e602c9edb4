import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { TransactionalAdapterPrisma } from '@nestjs-cls/transactional-adapter-prisma';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import { clsForm, clsImports } from './cls.js';
import { type Form, type Orm, savepointAsSql, type Transaction } from './orm.js';

const generated = (name) => createRequire(import.meta.url)(resolve('test/libraries/.cache', name));
const { PrismaClient } = generated('prisma-postgres');
const transactionOptions = { maxWait: 20_000, timeout: 60_000 };

export class PrismaService extends PrismaClient {
  constructor(connectionString: string, max = 2) {
    super({ adapter: new PrismaPg({ connectionString, max }), transactionOptions });
  }
}

const spell = (isolation) => (isolation === 'READ COMMITTED' ? 'ReadCommitted' : 'RepeatableRead');

const wrap = (client): Transaction => ({
  price: async (id) => (await client.product.findUnique({ where: { id } })).price,
  setPrice: (id, price) => client.product.update({ where: { id }, data: { price } }),
  execute: (sql) => client.$executeRawUnsafe(sql),
  // Prisma 6 has no nested transactions.
  savepoint: (work) => client.$transaction?.((inner) => work(wrap(inner))) ?? savepointAsSql(wrap(client), work),
});

const interactive: Form = (client, work, isolation) =>
  client.$transaction((inner) => work(wrap(inner)), { isolationLevel: spell(isolation) });

const passThrough = { query: { $allOperations: ({ args, query }) => query(args) } };

const ormOf = (open: (url: string, poolSize: number) => any, sqlFlavor = 'postgresql'): Orm => ({
  async connect(url, poolSize) {
    const client = open(url, poolSize);
    const extended = client.$extends(passThrough).$extends({ name: 'second' });
    const adapter = new TransactionalAdapterPrisma({ prismaInjectionToken: 'database', sqlFlavor });
    const module = { imports: clsImports('database', client, adapter) };
    return { client: { plain: client, extended }, module, close: () => client.$disconnect() };
  },
  forms: {
    'a callback': ({ plain }, ...rest) => interactive(plain, ...rest),
    'an extended client': ({ extended }, ...rest) => interactive(extended, ...rest),
    'nestjs-cls': clsForm(wrap, spell),
  },
});

export const prisma = ormOf((url, max) => new PrismaService(url, max));

export const prisma6 = ormOf((connectionString, max) => {
  const require6 = createRequire(resolve('test/libraries/prisma-6/package.json'));
  const adapter = new (require6('@prisma/adapter-pg').PrismaPg)({ connectionString, max });
  return new (require6('./.cache/client').PrismaClient)({ adapter, transactionOptions });
});

export const prismaOnMariaDb = ormOf((url, max) => {
  const adapter = new PrismaMariaDb(`${url}?connectionLimit=${max}`);
  return new (generated('prisma-mariadb').PrismaClient)({ adapter, transactionOptions });
}, 'mysql');
