import { hash } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { ObjectId } from 'bson';
import { Decimal } from 'decimal.js';
import fc from 'fast-check';
import { CacheArgumentError } from 'nestjs-coherent-cache';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { closeAll, eventually, startApp, startRedis } from './rig/index.js';

// Few and awkward characters, so that generated keys often look like each other's escaped forms.
const unit = fc.constantFrom(...'~["],\\:a1{}* \n\0\u001f'.split(''), '\ud800', '\udc00', '\ufffd');
const text = fc.string({ unit, maxLength: 5 });
const part = fc.oneof(text, fc.integer({ min: -1, max: 11 }), fc.bigInt({ min: 0n, max: 11n }));
const scalar = fc.oneof(
  part,
  fc.constantFrom(true, false, 'true', 'null', 'Date(1)', '1970-01-01T00:00:00.001Z', new Date(1), new Date(2)),
);
const { inner } = fc.letrec((tie) => ({
  inner: fc.oneof(
    { maxDepth: 2 },
    scalar,
    fc.constant(null),
    fc.array(tie('inner'), { maxLength: 2 }),
    fc.dictionary(text, tie('inner'), { maxKeys: 2 }),
  ),
}));
const anyKey = inner.filter((key) => key !== null && !(Array.isArray(key) && key.length === 0));

function contentOf(key) {
  if (key === null || typeof key === 'boolean') return key;
  if (typeof key !== 'object') return String(key);
  if (key instanceof Date) return key.getTime();
  if (Array.isArray(key)) return key.map(contentOf);
  return {
    fields: Object.keys(key)
      .sort()
      .map((name) => [name, contentOf(key[name])]),
  };
}
const identity = (key) => JSON.stringify(contentOf(key));

class PageQuery {
  constructor(
    readonly sort,
    readonly page,
    readonly filter = undefined,
  ) {}
}
class UserId {
  constructor(readonly value) {}
  toString() {
    return this.value;
  }
}
class OrderId extends UserId {}
class Token {
  #text = 'secret';
  toJSON() {
    return this.#text.length;
  }
}
const HEX = '0123456789abcdef01234567';
const SQL = `select ${'column,\n'.repeat(700)}`;
const cycle = {};
cycle.self = cycle;

const LOOKALIKES = [
  ['Ab', 'ab', ' ab', 'ab ', '\u00e9', 'e\u0301', '{x}', '*', '__proto__', '1', '01', '1.0'],
  ['a', ['a'], '~["a"]', '["a"]', '~"a"', '~', '~"~"', ['~'], [''], ['', ''], ['a', ''], ['', 'a']],
  [['a:b', 'c'], ['a', 'b:c'], ['a","b'], ['a', 'b'], 'a,b'],
  ['\ud800', '\ud801', '\ufffd', '~"\\ud800"', '\n', '\\n', '~"\\n"', 'a\0b'],
  ['', '~""', true, 'true', '~true', ['list', true], ['list', 'true'], [null], ['null'], [[]], [['a']], {}, '{}', [{}]],
  [{ page: 1, sort: 'name' }, { page: 1 }, { page: null }, { page: [1] }, { 'page":"1","sort': 'name' }, { 0: 'a' }],
  [new Date(1), 'Date(1)', '~Date(1)', new Date(2), new ObjectId(HEX), new ObjectId('f'.repeat(24)), Buffer.from('a')],
  [
    new UserId('1'),
    new OrderId('1'),
    { value: '1' },
    new Decimal('1.5'),
    new Decimal('1.6'),
    new URL('https://a.test'),
  ],
  [SQL, `${SQL} `, [SQL], `~#${hash('sha256', 'k'.repeat(5000), 'base64url')}`, 'k'.repeat(5000)],
].flat();

let redis;
let writer;
let reader;

beforeAll(async () => {
  redis = await startRedis();
  const node = () =>
    startApp({
      options: { appName: 'shop', redis: redis.url },
      caches: ['things', { name: 'hashes', kind: 'hash' }],
    });
  [writer, reader] = [await node(), await node()];
});
afterAll(closeAll);

describe.each([
  ['in memory', () => Array(2).fill(createTestCache())],
  ['across two apps', () => [writer.cache('things'), reader.cache('things')]],
])('keys %s', (_, open) => {
  it('keeps look-alikes apart', async () => {
    const [a, b] = open();
    await a.setMany(LOOKALIKES.map((key, index) => [key, index]));
    // The second pass reads from L1.
    for (let pass = 0; pass < 2; pass++) {
      expect(await Promise.all(LOOKALIKES.map((key) => b.get(key)))).toEqual([...LOOKALIKES.keys()]);
    }
  });

  it('never answers with the entry of another key', async () => {
    const [a, b] = open();
    await a.clear();
    // The reader has copies from the test before, and hears of the clear a moment later.
    await eventually(async () => expect(await b.get(LOOKALIKES[0])).toBeUndefined());
    const keys = fc.sample(anyKey, { seed: 1, numRuns: 3000 });
    await a.setMany(keys.map((key) => [key, identity(key)]));
    expect(await b.getMany(keys)).toEqual(keys.map(identity));
    expect(await Promise.all(keys.map((key) => b.get(key)))).toEqual(keys.map(identity));
  });

  it('takes a number, its bigint and its digits as one key, within arrays too', async () => {
    const [a, b] = open();
    await a.set(4242, 'plain');
    await a.set(['user', 4242], 'composite');
    expect(await b.getMany(['4242', 4242n])).toEqual(['plain', 'plain']);
    expect(await b.get(['user', '4242'])).toBe('composite');
    expect(await b.get(['user', 4242n])).toBe('composite');
  });

  it('takes an object by its content, and an ObjectId as its text', async () => {
    const [a, b] = open();
    await a.set({ page: 7, sort: 'name' }, 'query');
    await a.set(['user', new ObjectId(HEX)], 'user');
    const queries = [{ sort: 'name', page: '7', filter: undefined }, new PageQuery('name', 7)];
    expect(await b.getMany([...queries, ['user', HEX]])).toEqual(['query', 'query', 'user']);
  });

  it('takes a key of 1 MiB, counted in bytes', async () => {
    const [a, b] = open();
    for (const key of ['k'.repeat(2 ** 20), 'é'.repeat(2 ** 19)]) {
      await a.set(key, 'fits');
      expect(await b.get(key)).toBe('fits');
      await expect(a.set(`${key}k`, 'too long')).rejects.toThrow(/1 MiB/);
    }
  });
});

describe('a key that is not valid', () => {
  it.each([
    [undefined, /key: it is undefined/],
    [null, /key: it is null/],
    [NaN, /it is NaN/],
    [Infinity, /it is Infinity/],
    [Symbol('id'), /a symbol/],
    [[], /empty array/],
    [['user', undefined], /key\[1\]: it is undefined/],
    [{ ids: [undefined] }, /key\.ids\[0\]: it is undefined/],
    [{ at: new Date(NaN) }, /key\.at: .*invalid date/],
    [{ age: { [Symbol('gt')]: 1 } }, /key\.age: .*symbol/],
    [{ run() {} }, /key\.run: .*function/],
    [{ token: new Token() }, /key\.token: this Token .*#private/],
    [new WeakMap(), /this WeakMap/],
    [Promise.resolve(1), /this Promise/],
    [cycle, /key\.self\.self.*cycle/],
    [1n << 100_000n, /4,096 digits/],
  ])('is refused, with the cause (%#)', async (key, cause) => {
    const cache = createTestCache();
    await cache.setMany(['undefined', 'null', 'NaN', 'Infinity', 'true', '[object Object]'].map((name) => [name, 1]));
    for (const call of [cache.get(key), cache.set(key, 1), cache.getOrAdd(key, () => 1), cache.remove(key)]) {
      await expect(call).rejects.toThrow(CacheArgumentError);
      await expect(call).rejects.toThrow(cause);
    }
  });

  it('is refused when too long, and is not shown', async () => {
    const cache = createTestCache();
    const multiplying = Array.from({ length: 30 }).reduce((part) => [part, part], 'secret');
    for (const key of ['secret'.repeat(1e6), Array(1e6).fill('secret'), multiplying]) {
      const error = await cache.get(key).catch((error) => error);
      expect(error.message).toMatch(/1 MiB/);
      expect(error.message).not.toContain('secret');
    }
  });
});

describe('names in Redis', () => {
  it('start with the app and end with a plain key, whose braces are hidden', async () => {
    await writer.cache('things').set('user:7 {é}', 1);
    expect(await redis.client.keys('shop*user:7 \x01é\x02')).toHaveLength(1);
  });

  it('hold a key of 4 KiB as it is, and a longer one as its digest', async () => {
    await writer.cache('things').setMany([
      ['q'.repeat(4096), 1],
      ['q'.repeat(4097), 2],
    ]);
    expect(await redis.client.keys('shop*qqqqqqqq')).toEqual([expect.stringMatching(/[^q]q{4096}$/)]);
    expect(await redis.client.keys(`shop*~#${hash('sha256', 'q'.repeat(4097), 'base64url')}`)).toHaveLength(1);
  });

  it('carry any string as a field of a hash', async () => {
    const names = LOOKALIKES.filter((key) => typeof key === 'string');
    const fields = Object.fromEntries(names.map((name, index) => [name, index]));
    await writer.cache('hashes').set('key', fields);
    for (const [index, name] of names.entries()) expect(await reader.cache('hashes').getField('key', name)).toBe(index);
    expect(new Map(Object.entries(await reader.cache('hashes').get('key')))).toEqual(new Map(Object.entries(fields)));
  });
});
