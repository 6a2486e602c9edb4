import 'reflect-metadata';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { ObjectId } from 'bson';
import { Exclude, instanceToPlain } from 'class-transformer';
import { Decimal } from 'decimal.js';
import { CacheValueError } from 'nestjs-coherent-cache';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { closeAll, startApp, startRedis } from './rig/index.js';

afterEach(closeAll);
jest.setTimeout(120_000);

class Order {
  @Exclude() margin = 3;
  total = new Decimal('0.1');
  madeAt = new Date(0);
  items = [new Item(this)];
}

class Item {
  constructor(readonly order) {}
}

describe.each(['memory', 'redis', 'multilayer'])('an instance of an unlisted class, on %s', (provider) => {
  async function startCache(kind = 'value') {
    const options = { appName: 'shop', redis: (await startRedis()).url };
    return (await startApp({ options, caches: [{ name: 'rows', kind, policy: { provider } }] })).cache('rows');
  }

  it('is loaded once, keeps its cycle and @Exclude(), and is private to each caller', async () => {
    const cache = await startCache();
    const load = jest.fn(() => ({ orders: [new Order()], page: { number: 1 } }));
    const together = await Promise.all([cache.getOrAdd(1, load), cache.getOrAdd(1, load)]);
    for (let call = 0; call < 4; call++) {
      const result = together[call] ?? (await cache.getOrAdd(1, load));
      const [order] = result.orders;
      expect(result).toStrictEqual({ orders: [new Order()], page: { number: 1 } });
      expect(order.items.pop().order).toBe(order);
      order.total = order.madeAt.setTime(result.page.number++);
      expect(instanceToPlain(order)).not.toHaveProperty('margin');
    }
    expect(load).toHaveBeenCalledTimes(1);
  });

  it('is learned at its first set', async () => {
    class Invoice {
      total = provider.length;
    }
    const cache = await startCache();
    await cache.set(1, new Invoice());
    expect([await cache.get(1), ...(await cache.getMany([1]))]).toStrictEqual([new Invoice(), new Invoice()]);
  });

  it('may be a field or the metadata of a hash, and is private to each caller there too', async () => {
    const cache = await startCache('hash');
    await cache.set(1, { set: new Order() }, { metadata: { order: new Order() } });
    await cache.set(1, { merged: new Order() }, { mode: 'merge' });
    const load = jest.fn(() => ({ loaded: new Order() }));
    for (let call = 0; call < 3; call++) {
      const orders = [
        ...Object.values(await cache.get(1)),
        await cache.getField(1, 'merged'),
        (await cache.getFields(1, ['set'])).set,
        (await cache.getMetadata(1)).order,
        (await cache.getOrAdd(2, load)).loaded,
      ];
      expect(orders).toStrictEqual(Array.from({ length: 6 }, () => new Order()));
      for (const order of orders) order.items.pop();
    }
    expect(load).toHaveBeenCalledTimes(1);
  });

  it('is not mixed up with a class of the same name and code', async () => {
    const cache = await startCache();
    const twins = [1, 2, 3].map(() => class Twin {});
    for (const [index, Twin] of twins.entries()) await cache.set(index, new Twin());
    expect((await cache.getMany([0, 1, 2])).map((twin) => twins.indexOf(twin.constructor))).toEqual([0, 1, 2]);
  });
});

describe('a learned class', () => {
  it('keeps __proto__ and constructor as data, and runs no setter', async () => {
    class Form {
      set name(_) {
        throw new Error('The setter ran.');
      }
    }
    const data = JSON.parse('{"__proto__":{"admin":true},"constructor":{"prototype":{"admin":true}},"name":{}}');
    const cache = createTestCache();
    await cache.set('key', Object.setPrototypeOf({ ...data }, Form.prototype));
    for (const read of [await cache.get('key'), await cache.get('key')]) {
      expect([read instanceof Form, read.admin, {}.admin]).toEqual([true, undefined, undefined]);
      expect(Object.entries(read)).toEqual(Object.entries(data));
    }
  });

  it('may be an error', async () => {
    const cache = createTestCache();
    const error = new NotFoundException('No such order');
    await cache.set('key', error);
    const read = await cache.get('key');
    expect([read instanceof NotFoundException, read.getStatus(), read.message]).toEqual([true, 404, error.message]);
    expect([read.stack, Object.keys(read)]).toEqual([error.stack, Object.keys(error)]);
  });

  it('has to be listed for a set, whose other readers have no load to learn it from', async () => {
    const id = new ObjectId();
    await expect(createTestCache({ kind: 'set' }).add('key', id)).rejects.toThrow('Add ObjectId to `classes`');
    const cache = createTestCache({ kind: 'set', classes: [ObjectId, Decimal] });
    expect(await cache.addMany('key', [id, new ObjectId(id), new Decimal(1), new Decimal('1.0')])).toBe(2);
    expect(await cache.members('key')).toEqual(expect.arrayContaining([id, new Decimal(1)]));
  });
});

describe('an instance with state that the cache cannot see', () => {
  const secrets = new WeakMap();
  const put = (owner, secret) => secrets.set(owner, secret);
  const take = (owner) => secrets.get(owner);

  class Direct {
    id = 1;
    constructor() {
      secrets.set(this, 'hunter2');
    }
  }
  class Indirect {
    id = 1;
    constructor() {
      put(this, 'hunter2');
    }
    toJSON() {
      return take(this);
    }
  }
  class Hollow {
    constructor() {
      put(this, 'hunter2');
    }
    get secret() {
      return take(this);
    }
  }
  class Closure {
    constructor(secret = 'hunter2') {
      this.reveal = () => secret;
    }
  }
  class Marked {
    constructor() {
      this[Symbol('secret')] = 'hunter2';
    }
  }
  class Proxied {
    constructor() {
      return new Proxy(this, { get: (target, name) => (name === 'secret' ? 'hunter2' : target[name]) });
    }
  }

  it.each([Direct, Indirect, Hollow, Closure, Marked, Proxied])(
    'is refused, with advice that works: %p',
    async (type) => {
      const cache = createTestCache();
      const value = { rows: [new type()] };
      await cache.set('key', 'old');
      const error = await cache.set('key', value).catch((error) => error);
      expect(error).toBeInstanceOf(CacheValueError);
      expect(error.message).toContain(`value.rows[0]: this ${type.name} `);
      expect(error.message).toContain(`{ type: ${type.name}, encode, decode }`);
      expect(await cache.has('key')).toBe(false);

      const advised = createTestCache({ classes: [{ type, encode: () => 1, decode: () => new type() }] });
      await advised.set('key', value);
      expect((await advised.get('key')).rows[0]).toBeInstanceOf(type);
    },
  );
});

describe('a hot reload', () => {
  it.each([
    [
      'whose code is edited',
      () =>
        class Reloaded {
          id = 1;
          edited() {}
        },
    ],
    [
      'whose code is the same',
      () =>
        class Reloaded {
          id = 1;
        },
    ],
  ])('gives the new class, %s, and shares its entries', async (_, reload) => {
    const redis = await startRedis();
    const start = () => startApp({ options: { appName: 'shop', redis: redis.url }, caches: ['rows'] });
    for (const type of [
      class Reloaded {
        id = 1;
      },
      reload(),
    ]) {
      const app = await start();
      for (let call = 0; call < 2; call++)
        expect(await app.cache('rows').getOrAdd(1, () => new type())).toBeInstanceOf(type);
      expect(await redis.client.get('shop:{0}:@rows:e:1')).toMatch(/"Reloaded:[^:]+:/);
      await app.close();
    }
  });
});
