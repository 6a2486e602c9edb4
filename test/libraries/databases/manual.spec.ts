import { readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { afterAll, expect, it } from '@jest/globals';
import { TypeOrmModule } from '@nestjs/typeorm';
import { closeAll, startApp } from '../../rig/index.js';
import { dataSourceOptions } from './orms/typeorm.js';
import { NEW, startShop } from './shop.js';

afterAll(closeAll);

it("runs the manual's TypeORM example ten at once on a pool of two", async () => {
  const example = resolve('test/libraries/.cache/manual-typeorm.ts');
  writeFileSync(example, /```ts\n(.*?)```/s.exec(readFileSync('docs/databases.md', 'utf8'))[1]);
  const { Product, ProductsModule, ProductsService } = await import(example);
  const shop = await startShop();
  const { module } = await startApp({
    options: { appName: 'shop', redis: shop.redis },
    imports: [TypeOrmModule.forRoot({ ...dataSourceOptions(shop.url, 2), entities: [Product] }), ProductsModule],
  });
  const service = module.get(ProductsService);
  const ids = await Promise.all(Array.from({ length: 10 }, shop.addProduct));
  await Promise.all(ids.map((id) => service.find(id)));

  const repriced = ids.map((id) => ({ id, price: NEW }));
  expect(await Promise.all(ids.map((id) => service.reprice(id, NEW)))).toEqual(repriced);
  expect(await Promise.all(ids.map((id) => service.find(id)))).toEqual(repriced);
}, 60_000);
