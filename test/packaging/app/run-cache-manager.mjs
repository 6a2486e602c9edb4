// Takes the names under which versions of @nestjs/cache-manager are installed.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { NestFactory } from '@nestjs/core';
import { Keyv } from 'keyv';
import { createKeyv } from 'nestjs-coherent-cache/keyv';
import { createTestCache } from 'nestjs-coherent-cache/testing';

for (const name of process.argv.slice(2)) {
  const { CACHE_MANAGER, CacheModule } = await import(name);
  const keyv = createKeyv(createTestCache());
  const app = await NestFactory.createApplicationContext(CacheModule.register({ stores: [keyv] }));
  const manager = app.get(CACHE_MANAGER);
  assert.ok(keyv instanceof Keyv && manager.stores[0] === keyv, `${name} has wrapped the Keyv.`);
  await manager.wrap('at', () => new Date(5));
  assert.deepEqual(await manager.get('at'), new Date(5));
  await app.close();
}
console.log('Each version takes the Keyv as it is.');
