import 'reflect-metadata';
import { PrismaLibSql } from '@prisma/adapter-libsql';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Cached, CacheEvict, CachePut } from 'nestjs-coherent-cache';
import { closeAll, onCleanup, scratchFolder, startApp, startRedis } from '../rig/index.js';
import { PrismaClient } from './samples/prisma.js';

afterEach(closeAll);

describe.each(['plain', 'extended'])('a decorated method in a batch of a Prisma client that is %s', (form) => {
  async function start() {
    const client = new PrismaClient({ adapter: new PrismaLibSql({ url: `file:${await scratchFolder()}/shop.db` }) });
    onCleanup(() => client.$disconnect());
    await client.$executeRaw`create table Product (id integer primary key, name text)`;
    await client.$executeRaw`insert into Product values (1, 'old'), (2, 'old')`;
    const prisma =
      form === 'plain' ? client : client.$extends({ query: { $allOperations: ({ args, query }) => query(args) } });
    const select = { name: true };
    const rename = (id, name) => prisma.product.update({ where: { id }, data: { name }, select });
    const entry = { cache: 'products', key: (id) => id };
    class Products {
      @Cached(entry)
      find(id) {
        return prisma.product.findUnique({ where: { id }, select });
      }
      @Cached(entry)
      load(id, name) {
        return rename(id, name);
      }
      @CacheEvict(entry)
      evict(id, name) {
        return rename(id, name);
      }
      @CacheEvict({ tags: ['lists'] })
      @CachePut(entry)
      put(id, name) {
        return rename(id, name);
      }
      @CacheEvict({ tags: ['lists'] })
      @Cached(entry)
      both(id, name) {
        return rename(id, name);
      }
      @CacheEvict(entry)
      other(_id) {
        return Promise.resolve();
      }
    }
    const options = { appName: 'shop', redis: (await startRedis()).url };
    const app = await startApp({ options, caches: ['products'], providers: [Products] });
    const names = async () => (await client.product.findMany({ select })).map(({ name }) => name);
    return { prisma, rename, names, products: app.module.get(Products), cache: app.cache('products') };
  }

  it('commits with the batch, and then removes the entries', async () => {
    const { prisma, products, cache, names } = await start();
    for (const name of ['first', 'second']) {
      await cache.setMany([
        [1, { name: 'cached' }],
        [2, { name: 'cached' }],
      ]);
      const batch = [products.evict(1, name), products.put(2, name), products.find(1)];
      expect(await prisma.$transaction(batch)).toEqual([{ name }, { name }, { name }]);
      expect([await names(), await cache.getMany([1, 2])]).toEqual([
        [name, name],
        [undefined, undefined],
      ]);
    }
  });

  it.each(['evict', 'put', 'load', 'both'])('is rolled back with the batch: %s', async (method) => {
    const { prisma, products, cache, names, rename } = await start();
    for (let call = 0; call < 2; call++) {
      await expect(prisma.$transaction([products[method](1, 'new'), rename(9, 'new')])).rejects.toMatchObject({
        code: 'P2025',
      });
      expect([await names(), await cache.get(1)]).toEqual([['old', 'old'], undefined]);
    }
  });

  it('waits for a batch that is sent later, and still works alone', async () => {
    const { prisma, products, cache, names } = await start();
    await products.find(1);
    const update = products.evict(1, 'new');
    while (await cache.has(1)) await new Promise(setImmediate);
    expect(await products.find(1)).toEqual({ name: 'old' });
    await prisma.$transaction([update]);
    await products.evict(2, 'alone');
    expect([await products.find(1), await names()]).toEqual([{ name: 'new' }, ['new', 'alone']]);
  });

  it('names a writer that a hit has kept from running, and commits nothing', async () => {
    const { prisma, products, names, rename } = await start();
    await products.find(1);
    await expect(prisma.$transaction([rename(2, 'new'), products.both(1, 'new')])).rejects.toThrow(
      /Products.both .*@Cached/,
    );
    expect(await names()).toEqual(['old', 'old']);
  });

  it('names a method that gives no Prisma promise, and commits nothing', async () => {
    const { prisma, products, names, rename } = await start();
    await expect(prisma.$transaction([rename(1, 'new'), products.other(1)])).rejects.toThrow(
      /Products.other returned no Prisma/,
    );
    expect(await names()).toEqual(['old', 'old']);
  });
});
