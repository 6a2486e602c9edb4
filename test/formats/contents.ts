// What the fixtures hold. A fixture is never captured again, so add to this file and change nothing in it.
import type { CacheKey } from 'nestjs-coherent-cache';
import { startApp, type TestApp } from '../rig/app.js';

export class Order {
  id: number = 7;
  placedAt: Date = new Date(5);
}

export class Renamed {
  label: string = 'kept';
}

/** Not listed, so it is learned. Its code is part of the name that entries know it by. */
export class Parcel {
  sentAt: Date = new Date(5);
}

export class Money {
  readonly #cents: bigint;

  constructor(cents: bigint) {
    this.#cents = cents;
  }

  get cents(): bigint {
    return this.#cents;
  }
}

const classes = [
  Order,
  { type: Renamed, name: 'FormerName' },
  { type: Money, encode: (money: Money) => money.cents, decode: (cents: bigint) => new Money(cents) },
];

export const VALUES: Record<string, unknown> = {
  json: { id: 1, price: -1.5e-7, labels: ['a'], nested: { on: true, off: null } },
  null: null,
  zero: 0,
  false: false,
  empty: '',
  text: '~ é 😀 "\\ \n \x1e \x1f \ud800',
  proto: JSON.parse('{"__proto__":{"own":true}}'),
  numbers: [NaN, Infinity, -Infinity, -0],
  bigints: [-255n, 2n ** 70n],
  undefined: { inside: undefined, list: [undefined] },
  date: new Date('2020-02-29T12:00:00.123Z'),
  map: new Map<unknown, unknown>([
    ['z', 1],
    [{ id: 2 }, new Date(5)],
  ]),
  set: new Set(['z', 1n]),
  buffer: Buffer.from([0, 255, 104, 105]),
  bytes: new Uint8Array([0, 255]),
  bare: Object.assign(Object.create(null), { id: 1 }),
  lookalike: [['~date', 5], 1n],
  instances: [new Order(), new Renamed()],
};

/** Each is stored with its position as the value. */
export const KEYS: CacheKey[] = [42, 2n ** 70n, 'user:{7} é*', '~tilde', 'a\nb', '\ud800', ['a:b', 7], ['search', '']];

export const FIELDS: Record<string, unknown> = { name: 'Ada', born: new Date(5), '': 0, '\x1f': null };
export const METADATA: Record<string, unknown> = { etag: 'v1', checkedAt: new Date(5) };
export const MEMBERS: unknown[] = ['a', 1, new Date(5), { b: new Set([2, 1]), a: 1n, 10: 0, 9: 0 }];
export const EVENTS: unknown[] = [{ id: 1, at: new Date(5) }, 'two\nlines', new Order()];

export const LARGE: unknown = { at: new Date(5), text: 'é 😀 compressible '.repeat(1000) };

/** Each is stored with its position as the value. The first two differ only in the order of their fields. */
export const FILTERS: CacheKey[] = [
  { order: { price: 'ASC', weight: 'DESC' } },
  { order: { weight: 'DESC', price: 'ASC' } },
  { sort: { weight: -1, price: 1 } },
  { name: /^a/i, ids: new Set([2, 1]), stock: new Map([['north', 1]]) },
];

export function startShop(redis: string, version: string = 'v2'): Promise<TestApp> {
  return startApp({
    options: {
      appName: 'shop',
      redis: { url: redis, keyPrefix: 'prod:' },
      timeout: '5s',
      defaultPolicy: { ttl: '1h' },
      topics: { orders: { consumerGroup: 'billing' } },
    },
    caches: [
      { name: 'values', classes },
      { name: 'keys' },
      { name: 'lives' },
      { name: 'tagged' },
      { name: 'versioned', version },
      { name: 'graceful', policy: { staleIfError: '30m', rehydrate: true } },
      { name: 'odd: {name}', policy: { topic: 'odd: {topic}' } },
      { name: 'hashes', kind: 'hash', policy: { nullTtl: '1h' } },
      { name: 'sets', kind: 'set' },
      { name: 'sources' },
      { name: 'pages', policy: { topic: 'pages' } },
      { name: 'learned' },
      { name: 'compressed', policy: { compress: true } },
      { name: 'compressedFields', kind: 'hash', policy: { compress: true } },
      { name: 'filters' },
      { name: 'intended' },
      { name: 'intendedFields', kind: 'hash' },
      { name: 'orders', kind: 'topic', classes },
    ],
  });
}
