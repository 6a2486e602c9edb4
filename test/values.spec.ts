import assert from 'node:assert/strict';
import { runInNewContext } from 'node:vm';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { CacheValueError } from 'nestjs-coherent-cache';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { closeAll, startApp, startRedis } from './rig/index.js';

const awkward = fc.constantFrom('~', '~date', '~undefined', '~array', '__proto__', 'toJSON', '\ud800', '\0\n', '');
const text = fc.oneof(fc.string({ unit: 'binary', maxLength: 4 }), awkward);
const leaf = fc.oneof(
  text,
  fc.double(),
  fc.bigInt(),
  fc.date({ noInvalidDate: true }),
  fc.constantFrom(null, undefined, true, false, 0, -0, NaN, Infinity, -Infinity),
  fc.uint8Array({ maxLength: 5 }),
  fc.uint8Array({ maxLength: 5 }).map((bytes) => Buffer.from(bytes)),
);
const anyValue = fc
  .letrec((tie) => {
    const few = (item) => fc.array(item, { maxLength: 3 });
    const fields = few(fc.tuple(text, tie('value')));
    return {
      value: fc.oneof(
        { maxDepth: 4 },
        leaf,
        few(tie('value')),
        fields.map((entries) => Object.fromEntries(entries)),
        fields.map((entries) => Object.setPrototypeOf(Object.fromEntries(entries), null)),
        few(tie('value')).map((members) => new Set(members)),
        few(fc.tuple(tie('value'), tie('value'))).map((entries) => new Map(entries)),
      ),
    };
  })
  .value.filter((value) => value !== undefined);

const nested = (levels) => Array.from({ length: levels }).reduce((inner) => [inner], 1);

class Node {}
const NODES = {
  object: () => ({}),
  bare: () => Object.create(null),
  array: () => ['~'],
  map: () => new Map(),
  set: () => new Set(),
  instance: () => new Node(),
  date: () => new Date(0),
  bytes: () => Buffer.from('x'),
};
const isLeaf = (node) => node instanceof Date || Buffer.isBuffer(node);

function link(from, to) {
  if (from instanceof Map) from.set(to, to);
  else if (from instanceof Set) from.add(to);
  else if (!isLeaf(from)) from[Object.keys(from).length] = to;
}

/** Each node's class, and the positions of the nodes that it holds. */
function shapeOf(nodes) {
  const partsOf = (node) =>
    node instanceof Map || node instanceof Set ? [...node.entries()].flat() : Object.values(node);
  return nodes.map((node) => [node.constructor, isLeaf(node) ? [] : partsOf(node).map((part) => nodes.indexOf(part))]);
}

async function roundTrip(value, definition = {}) {
  const cache = createTestCache(definition);
  await cache.set('key', value);
  return cache.get('key');
}

describe('a value on every tier', () => {
  let redis;
  let apps;

  const caches = ['frozen', { name: 'copy', policy: { values: 'copy' } }];
  const startNode = () => startApp({ options: { appName: 'shop', redis: redis.url }, caches });

  beforeAll(async () => {
    redis = await startRedis();
    apps = [await startNode(), await startNode()];
  });
  afterAll(closeAll);

  it.each(['frozen', 'copy'])('is the same on a miss, from L1 and from Redis, with values: %s', async (name) => {
    const a = apps[0].cache(name);
    const values = fc.sample(anyValue, { seed: 1, numRuns: 300 }).map((value) => value ?? [null]);
    for (const [index, value] of values.entries()) {
      assert.deepEqual(await a.getOrAdd(['loaded', index], () => value), value);
      await a.set(['written', index], value);
    }
    // Started after the writes, so that no invalidation keeps a read out of its L1.
    const b = (await startNode()).cache(name);
    for (const cache of [a, b, b]) {
      for (const [index, value] of values.entries()) {
        for (const how of ['loaded', 'written']) assert.deepEqual(await cache.get([how, index]), value);
      }
    }
    expect(b.stats()).toMatchObject({ redisHits: 600, localHits: 600 });
  });

  it('can be cached again after it was read', async () => {
    const property = fc.asyncProperty(anyValue, async (value) => {
      assert.deepEqual(await roundTrip(await roundTrip(value)), value);
    });
    await fc.assert(property, { seed: 2, numRuns: 300 });
  });

  it.each(['frozen', 'copy'])('keeps its cycles and shared references, with values: %s', async (name) => {
    const edges = fc.array(fc.tuple(fc.nat(7), fc.nat(7)), { maxLength: 16 });
    const kinds = fc.array(fc.constantFrom(...Object.keys(NODES)), { minLength: 8, maxLength: 8 });
    for (const [index, graph] of fc.sample(fc.tuple(kinds, edges), { seed: 3, numRuns: 150 }).entries()) {
      const nodes = graph[0].map((kind) => NODES[kind]());
      for (const [from, to] of graph[1]) link(nodes[from], nodes[to]);
      const loaded = await apps[0].cache(name).getOrAdd(['graph', index], () => nodes);
      for (const read of [
        loaded,
        await apps[0].cache(name).get(['graph', index]),
        await apps[1].cache(name).get(['graph', index]),
      ]) {
        expect(read).not.toBe(nodes);
        expect(shapeOf(read)).toEqual(shapeOf(nodes));
      }
    }
  });

  it('may be any built-in that structuredClone keeps, or a URL', async () => {
    const numbers = [Int8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array, Float32Array];
    const failure = Object.assign(new RangeError('too far', { cause: new Error('why') }), { code: 'E_FAR' });
    const value = {
      views: [...numbers.map((type) => type.of(1, 2, 3).subarray(1)), Float64Array.of(NaN, -0), BigInt64Array.of(-1n)],
      buffers: [Uint8Array.of(1, 2).buffer, new DataView(Uint8Array.of(1, 2, 3).buffer, 1)],
      boxes: [Object(1), Object('a'), Object(false), Object(2n)],
      pattern: Object.assign(/a+/giu, { lastIndex: 2 }),
      errors: [failure, new AggregateError([new TypeError('one')], 'all')],
      url: new URL('https://shop.test/a?b=1#c'),
      query: new URLSearchParams('a=1&a=2'),
    };
    await apps[0].cache('frozen').set('built-ins', value);
    for (const app of [...apps, ...apps]) {
      const read = await app.cache('frozen').get('built-ins');
      assert.deepEqual(read, value);
      expect(read.errors[0]).toMatchObject({ stack: failure.stack, cause: failure.cause, code: 'E_FAR' });
      expect([read.url.href, String(read.query)]).toEqual([value.url.href, 'a=1&a=2']);
      read.views[0].fill(9);
      read.url.hash = 'changed';
    }
  });

  it('is stored as documented', async () => {
    const cases = [
      [{ id: 1, labels: ['a'] }, '{"id":1,"labels":["a"]}'],
      [{ at: new Date(5), total: -255n }, '~{"at":["~date",5],"total":["~bigint","-ff"]}'],
      [new Map([[NaN, new Set([undefined])]]), '~["~map",[[["~number","NaN"],["~set",[["~undefined"]]]]]]'],
      [Array(2).fill({}), '~[["~shared",0,{}],["~reference",0]]'],
      [/a/g, '~["~builtin","RegExp",["a","g",0]]'],
      [['~date', Buffer.from('hi')], '~["~array",["~date",["~buffer","aGk="]]]'],
    ];
    for (const [value, stored] of cases) {
      await apps[0].cache('frozen').set('documented', value);
      const [name] = await redis.client.keys('shop*documented');
      expect((await redis.client.get(name)).slice(-stored.length)).toBe(stored);
    }
  });

  it.each([
    '{"id":',
    '~["~undefined"]',
    '~["~unheard-of",1]',
    '~["~date","yesterday"]',
    '~["~number","1"]',
    '~["~bigint",""]',
    '~["~map",[[1]]]',
    '~["~buffer","!!!!"]',
    '~["~bare",[]]',
    '~["~instance","Object",{}]',
    '~["~learned","Object::x",{}]',
    '~["~learned",{"prototype":null},{}]',
    '~["~builtin","Function","return 1"]',
    '~["~builtin","constructor",1]',
    '~[["~reference",0]]',
  ])('is a miss when its stored text is %s', async (stored) => {
    const key = Buffer.from(stored).toString('hex');
    await apps[0].cache('frozen').set(key, 'sound');
    const [name] = await redis.client.keys(`shop*${key}`);
    await redis.client.set(name, (await redis.client.get(name)).replace('"sound"', stored), 'KEEPTTL');
    expect(await apps[1].cache('frozen').getOrAdd(key, () => 'reloaded')).toBe('reloaded');
  });
});

describe('an unusual value', () => {
  it('keeps an invalid Date, and reads holes as undefined', async () => {
    const [date, holes] = await roundTrip([new Date(NaN), Array(2)]);
    expect(date.getTime()).toBeNaN();
    expect(holes).toStrictEqual([undefined, undefined]);
  });

  it('keeps __proto__ as a property, and pollutes nothing', async () => {
    for (const inner of [true, new Date(0), Buffer.from('x')]) {
      const read = await roundTrip({ ['__proto__']: { admin: inner } });
      expect(Object.entries(read)).toEqual([['__proto__', { admin: inner }]]);
      expect([read.admin, {}.admin]).toEqual([undefined, undefined]);
    }
  });

  it('may come from another realm', async () => {
    const source = '({ list: [new Date(1)], map: new Map([[1, new Set([2])]]), bytes: new Uint8Array([3]) })';
    const expected = { list: [new Date(1)], map: new Map([[1, new Set([2])]]), bytes: new Uint8Array([3]) };
    expect(await roundTrip(runInNewContext(source))).toStrictEqual(expected);
    expect(await roundTrip(structuredClone(expected))).toStrictEqual(expected);
  });

  it('may refer to one part many times', async () => {
    const part = { at: new Date(0), text: 'x'.repeat(5000) };
    expect(await roundTrip(Array(200).fill(part))).toStrictEqual(Array(200).fill(part));
  });

  it('may have references that would multiply without end if they were written out', async () => {
    const value = Array.from({ length: 80 }).reduce((part) => [part, part], {});
    const [left, right] = await roundTrip(value);
    expect(left === right && Object.isFrozen(left)).toBe(true);
    await expect(createTestCache({ kind: 'set' }).add('key', value)).rejects.toThrow(/32 MiB/);
  });

  it('is one member of a set whether or not its parts are shared, and no member with a cycle', async () => {
    const cache = createTestCache({ kind: 'set' });
    const [part, cycle] = [{ n: 1 }, { child: {} }];
    cycle.child.parent = cycle;
    expect(
      await cache.addMany('key', [
        [part, part],
        [{ n: 1 }, { n: 1 }],
      ]),
    ).toBe(1);
    await expect(cache.add('key', cycle)).rejects.toThrow(/value\.child\.parent: .*cycle/);
  });

  it('is one member of a set, whatever the order of its parts', async () => {
    const cache = createTestCache({ kind: 'set' });
    const member = (order) => ({
      ...Object.fromEntries(order.map((name) => [name, 1])),
      set: new Set(order.map((name) => ({ name }))),
      map: new Map(order.map((name) => [name, 1n])),
    });
    expect(await cache.addMany('key', [member(['a', 'b']), member(['b', 'a']), member(['a', 'c'])])).toBe(2);
    expect(await cache.members('key')).toContainEqual(member(['a', 'b']));
  });
});

describe('a value that cannot be stored faithfully', () => {
  class Secret {
    #text = 'hunter2';
    reveal() {
      return this.#text;
    }
  }
  class List extends Array {
    #cursor = 1;
    next() {
      return this.#cursor;
    }
  }
  class Folder {
    constructor(readonly content) {}
  }

  it.each([
    ['a function', { a: [{ run() {} }] }, /value\.a\[0\]\.run: it is a function/],
    ['a symbol', { 'odd name': Symbol('s') }, /value\["odd name"\]: it is a symbol/],
    ['a symbol key', { [Symbol('s')]: 1 }, /named by Symbol\(s\)/],
    ['hidden state', { owner: new Secret() }, /value\.owner: this Secret .*#private.*`classes`/],
    ['hidden state in a Map', new Map([['k', new Secret()]]), /value\.entries\(\)\[0\]: .*Secret/],
    ['hidden state in a subclass of Array', List.of(1), /this List .*#private/],
    ['a WeakMap', new WeakMap(), /built-in WeakMap/],
    ['an iterator', [1].values(), /belongs to no class/],
    ['a Blob', new Blob(['x']), /this Blob/],
    ['a Response', new Response('x'), /this Response/],
    ['Headers', new Headers({ a: 'b' }), /this Headers/],
    ['an instance that is too deep', new Folder(nested(200)), /value\.content\[0\].* \(inside Folder\): .*200 levels/],
    [
      'an instance that is too large',
      [new Folder('x'.repeat(2 ** 25))],
      /value\[0\]\.content \(inside Folder\): .*32 MiB/,
    ],
    ['a hidden toJSON', Object.defineProperty({}, 'toJSON', { value: () => 1 }), /toJSON/],
    ['a promise', { owner: Promise.resolve() }, /value\.owner: .*Await it/],
    ['201 levels', nested(201), /200 levels/],
    ['a long string', 'x'.repeat(2 ** 25), /32 MiB/],
    ['a string that is long in bytes', '€'.repeat(2 ** 24), /32 MiB/],
    ['a huge sparse array', Array(2 ** 32 - 1), /32 MiB/],
  ])('is refused by set, which removes the key: %s', async (_, value, message) => {
    const cache = createTestCache();
    await cache.set('key', 'old');
    const error = await cache.set('key', value).catch((error) => error);
    expect(error).toBeInstanceOf(CacheValueError);
    expect(error.message).toMatch(message);
    expect(await cache.has('key')).toBe(false);
  });

  it('does not include one at the limits', async () => {
    expect(await roundTrip(nested(200))).toEqual(nested(200));
    expect((await roundTrip('x'.repeat(2 ** 25 - 2))).length).toBe(2 ** 25 - 2);
  });
});

describe('a non-enumerable property', () => {
  const hide = (holder) => Object.defineProperty(holder, 'token', { value: 1 });

  it.each([[{ id: 1 }], [[1]]])('of %j is left out, as release 0.1.0 promised', async (data) => {
    const read = await roundTrip(hide(data));
    expect([read, 'token' in read]).toEqual([data, false]);
  });

  it('of an error is kept, and of an instance is refused', async () => {
    expect((await roundTrip(hide(new Error('failed')))).token).toBe(1);
    await expect(roundTrip([hide(new Node())])).rejects.toThrow(/value\[0\]: this Node .*property token/);
  });
});

describe('what one caller does to a value', () => {
  const make = () => ({ list: [{ n: 1 }], at: new Date(0), map: new Map([['k', { n: 1 }]]), set: new Set([1]) });
  const changes = [
    (value) => (value.extra = 1),
    (value) => delete value.list,
    (value) => value.list.push(2),
    (value) => value.list[0].n++,
    (value) => value.at.setTime(1),
    (value) => value.at.setUTCFullYear(2000),
    (value) => value.map.set('other', 1),
    (value) => value.map.delete('k'),
    (value) => value.map.get('k').n++,
    (value) => value.set.add(2),
    (value) => value.set.clear(),
  ];

  it('throws by default, since all callers share it', async () => {
    const cache = createTestCache();
    const value = await cache.getOrAdd('key', make);
    for (const change of changes) expect(() => change(value)).toThrow(TypeError);
    expect(await cache.get('key')).toBe(await cache.get('key'));
    expect(await cache.get('key')).toStrictEqual(make());
  });

  it('throws for plain JSON data too', async () => {
    const value = await roundTrip({ list: [{ n: 1 }] });
    for (const change of changes.slice(0, 4)) expect(() => change(value)).toThrow(TypeError);
  });

  it("stays private with values: 'copy'", async () => {
    const cache = createTestCache({ policy: { values: 'copy' } });
    for (const change of changes) change(await cache.getOrAdd('key', make));
    expect(await cache.get('key')).toStrictEqual(make());
  });

  it('stays private for bytes, among callers that share a load too', async () => {
    const cache = createTestCache();
    const load = () => ({ files: new Map([['a', [Buffer.from([1]), new Uint8Array([2])]]]) });
    const [first, second] = await Promise.all([cache.getOrAdd('key', load), cache.getOrAdd('key', load)]);
    for (const value of [first, await cache.get('key')]) for (const bytes of value.files.get('a')) bytes.fill(9);
    expect([second, await cache.get('key')]).toStrictEqual([load(), load()]);
  });

  it('does not reach the cache through the object that was handed in', async () => {
    const cache = createTestCache();
    for (const change of changes) {
      const [written, loaded] = [make(), make()];
      await cache.set('written', written);
      await cache.getOrAdd('loaded', () => loaded);
      change(written);
      change(loaded);
      expect(await cache.getMany(['written', 'loaded'])).toStrictEqual([make(), make()]);
      await cache.remove('loaded');
    }
  });
});
