import { Decimal } from '@prisma/client/runtime/client';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import Big from 'big.js';
import { ObjectId as ObjectId6 } from 'bson6';
import mongoose from 'mongoose';
import type { Cache } from 'nestjs-coherent-cache';
import { Temporal } from 'temporal-polyfill';
import { closeAll, startApp, startRedis } from '../rig/index.js';
import { HEX, Pet } from './samples/mongoose.js';

let cache: Cache<any>;
beforeAll(async () => {
  const options = { appName: 'shop', redis: (await startRedis()).url };
  cache = (await startApp({ options, caches: [{ name: 'rows', policy: { provider: 'redis' } }] })).cache('rows');
});
afterAll(closeAll);

const pet = () => Pet.hydrate({ _id: HEX, name: 'Rex', visits: [{ _id: HEX }] });

describe('a property that the app has assigned', () => {
  it.each<[string, () => object]>([
    ['a Decimal', () => new Decimal('1.5')],
    ['a Big', () => new Big('1.5')],
    ['an ObjectId', () => new mongoose.Types.ObjectId(HEX)],
    ['an ObjectId of bson 6', () => new ObjectId6(HEX)],
    ['a Temporal value', () => Temporal.PlainDate.from('2025-01-02')],
    ['a Mongoose document', pet],
  ])('to %s is kept', async (_, make) => {
    await cache.set('key', Object.assign(make(), { note: 'kept' }));
    const read = await cache.get('key');
    expect([read.note, JSON.stringify(read)]).toEqual(['kept', JSON.stringify(make())]);
  });

  it.each([
    ['a Mongoose subdocument', (document) => document.visits[0]],
    ['an array of a Mongoose document', (document) => document.visits],
  ])('to %s is refused', async (_, partOf) => {
    const document = pet();
    partOf(document).note = 'lost';
    await expect(cache.set('key', document)).rejects.toThrow(/property note/);
  });

  it('to a Mongoose document stays out of Redis if it is private by its name', async () => {
    await cache.set('key', Object.assign(pet(), { _password: 'hunter2' }));
    expect(await cache.get('key')).not.toHaveProperty('_password');
  });
});
