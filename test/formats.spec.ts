// What a release has stored must open in every later one. When this fails, mend the code and leave the fixture alone.
import { readFile } from 'node:fs/promises';
import { inspect } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import type { HashCache, SetCache } from 'nestjs-coherent-cache';
import { expectLifetime } from './contract/kinds.js';
import {
  EVENTS,
  FIELDS,
  FILTERS,
  KEYS,
  LARGE,
  MEMBERS,
  METADATA,
  Money,
  Parcel,
  startShop,
  VALUES,
} from './formats/contents.js';
import { plant } from './formats/dump.js';
import { REQUESTS, startSite } from './formats/site.js';
import {
  age,
  closeAll,
  closeScope,
  eventually,
  openScope,
  startRedis,
  type RedisServer,
  type TestApp,
} from './rig/index.js';

const MINUTE = 60_000;
let redis: RedisServer;
let app: TestApp;

beforeAll(async () => {
  redis = await startRedis();
});
afterAll(closeAll);

/** Shows types, order and `-0`, which equality overlooks in part. */
const shown = (value: unknown) => inspect(value, { depth: null });

/** `prepare` changes the keys as the release left them, before a migration can. */
async function open(release: string, prepare?: () => Promise<unknown>): Promise<void> {
  await app?.close();
  await redis.client.flushall();
  await plant(redis.client, JSON.parse(await readFile(`test/formats/${release}.json`, 'utf8')));
  await prepare?.();
  app = await startShop(redis.url);
}

function startOnFixture(release: string): void {
  beforeEach(async () => {
    openScope();
    await open(release);
  });
  afterEach(async () => {
    const { logs } = app;
    await closeScope();
    expect(logs).toEqual([]);
  });
}

describe.each([
  ['0.1.0', 'prod:shop:{0}:default:graceful:e:k', 'prod:shop:{0}:default:lives:lease:leased'],
  ['0.2.0', 'prod:shop:{0}:@graceful:e:k', 'prod:shop:{0}:@lives:k:leased'],
  ['0.3.0', 'prod:shop:{0}:@graceful:e:k', 'prod:shop:{0}:@lives:k:leased'],
])('what release %s has stored', (release, gracefulKey, leaseKey) => {
  startOnFixture(release);

  it('gives values of every type', async () => {
    const values = app.cache('values');
    for (const [key, value] of Object.entries(VALUES)) expect(shown(await values.get(key))).toBe(shown(value));
    const [money, invalid] = await values.getMany(['money', 'invalid']);
    expect([(money as Money).cents, (invalid as Date).getTime()]).toEqual([1999n, NaN]);
    expect(money).toBeInstanceOf(Money);
  });

  it('is found under composite and escaped keys, and escaped names', async () => {
    expect(await app.cache('keys').getMany(KEYS)).toEqual([...KEYS.keys()]);
    expect(await app.cache('odd: {name}').get('k')).toBe(1);
  });

  it('keeps its lifetimes, which leave out the grace', async () => {
    const [lives, graceful] = [app.cache('lives'), app.cache('graceful')];
    expect(await lives.getMany(['default', 'named', 'unbounded'])).toEqual([1, 2, 3]);
    expectLifetime(await lives.timeToLive('default'), 60 * MINUTE);
    expectLifetime(await lives.timeToLive('named'), 10 * MINUTE);
    expect(await lives.timeToLive('unbounded')).toBe(Infinity);
    expect(await graceful.getOrAdd('k', () => 'loaded')).toBe(1);
    expectLifetime(await graceful.timeToLive('k'), 60 * MINUTE);
  });

  it('is a stale answer within its grace', async () => {
    await open(release, () => age(redis.client, gracefulKey, 61 * MINUTE));
    expect(await app.cache('graceful').get('k')).toBeUndefined();
    expect(await app.cache('graceful').getOrAdd('k', () => Promise.reject(new Error('down')))).toBe(1);
  });

  it('counts for its own version alone', async () => {
    expect(await app.cache('versioned').get('k')).toBe(1);
    expect(await (await startShop(redis.url, 'v3')).cache('versioned').get('k')).toBeUndefined();
  });

  it.each([
    ['red', [undefined, undefined, 3]],
    ['odd\ntag', [undefined, 2, undefined]],
  ])('goes with its tag %j', async (tag, left) => {
    const [tagged, keys] = [app.cache('tagged'), ['both', 'red', 'odd']];
    expect(await tagged.getMany(keys)).toEqual([1, 2, 3]);
    await tagged.invalidateTag(tag);
    expect(await tagged.getMany(keys)).toEqual(left);
    expect(await (await startShop(redis.url)).cache('tagged').getMany(keys)).toEqual(left);
  });

  it('lets a load go on whose lease has outlived its lock', async () => {
    await open(release, async () => expect(await redis.client.pexpire(leaseKey, 10 * MINUTE)).toBe(1));
    expect(await app.cache('lives').getOrAdd('leased', () => 4)).toBe(4);
    expect(await (await startShop(redis.url)).cache('lives').get('leased')).toBe(4);
  });

  it('gives hashes with their metadata, and loads only for a partial one', async () => {
    const hashes = app.cache<HashCache>('hashes');
    expect(await hashes.getField('whole', '\x1f')).toBeNull();
    expect(await hashes.getEntry('whole')).toMatchObject({ value: FIELDS, metadata: METADATA });
    expect(await hashes.getEntry('partial')).toMatchObject({ value: { name: 'Ada' }, metadata: METADATA });
    const loads = ['whole', 'partial', 'empty', 'null'].map((key) => hashes.getOrAdd(key, () => ({ loaded: true })));
    expect(await Promise.all(loads)).toEqual([FIELDS, { loaded: true }, {}, null]);
    await hashes.invalidateTag('red');
    expect(await hashes.get('whole')).toBeUndefined();
  });

  it('gives sets, whose members are still equal to new ones', async () => {
    const sets = app.cache<SetCache>('sets');
    expect(new Set(await sets.members('mixed'))).toEqual(new Set(MEMBERS));
    expect(await sets.addMany('mixed', MEMBERS)).toBe(0);
    expect([await sets.timeToLive('unbounded'), await sets.pop('unbounded')]).toEqual([Infinity, 1]);
  });

  it('gives a consumer group the events that it had not handled', async () => {
    const [orders, heard] = [app.topic('orders'), [] as unknown[]];
    orders.events$.subscribe((event) => void heard.push(event));
    orders.gaps$.subscribe((gap) => void heard.push(gap));
    await orders.publish('new');
    await eventually(() => expect(shown(heard)).toBe(shown([...EVENTS, 'new'])));
  });
});

describe.each(['0.2.0', '0.3.0'])('what release %s has stored in the forms that format 2 added', (release) => {
  startOnFixture(release);
  const inner = [5, undefined, 'Ada', 1];

  it.each([
    ['a value', () => app.cache('sources').remove('price')],
    ['a tag of a value', () => app.cache('sources').invalidateTag('sale')],
    ['a key that was missing', () => app.cache('sources').set('missing', 1)],
    ['a cache', () => app.cache('sources').clear()],
    ['a hash', () => app.cache<HashCache>('hashes').remove('partial')],
    ['a set', () => app.cache<SetCache>('sets').add('unbounded', 2)],
  ])('gives derived values, until %s that they were built from changes', async (_, change) => {
    const keys = ['inner', 'outer'];
    await app.cache('sources').remove('unrelated');
    expect(await app.cache('pages').getMany(keys)).toEqual([inner, { inner }]);
    await change();
    for (const node of [app, await startShop(redis.url)])
      expect(await node.cache('pages').getMany(keys)).toEqual([undefined, undefined]);
  });

  it('gives compressed values and fields', async () => {
    expect(await redis.client.get('prod:shop:{0}:@compressed:e:k')).toMatch(/\^[\w+/=]{1,1000}$/);
    expect(await app.cache('compressed').get('k')).toEqual(LARGE);
    expect(await app.cache<HashCache>('compressedFields').get('k')).toEqual({ large: LARGE, small: 1 });
  });

  it('gives an instance of a class that this process has learned', async () => {
    await app.cache('learned').set('lesson', new Parcel());
    expect(await app.cache('learned').get('k')).toStrictEqual(new Parcel());
  });
});

// What it has built on PostgreSQL needs that server's programs, so test/packaging opens it.
describe.each(['0.3.0'])('what release %s has stored in the forms that 0.3.0 added', (release) => {
  startOnFixture(release);

  it('is found under filters and sort orders', async () => {
    expect(await app.cache('filters').getMany(FILTERS)).toEqual([...FILTERS.keys()]);
  });

  it('answers requests with their status, headers and variant, and runs no handler', async () => {
    const site = await startSite(redis.url);
    for (const [path, headers, response] of REQUESTS)
      expect(await site.get(path, headers)).toMatchObject({ ...response, isHit: true });
    expect(site.handled).toEqual([]);
  });

  it('gives no response to another variant or scope, or after its tag has gone', async () => {
    const site = await startSite(redis.url);
    await app.factory.invalidateTag('product:7');
    await site.get('/greeting', { 'accept-language': 'de' });
    await site.get('/orders', { 'x-user': 'grace' });
    await eventually(async () => !(await site.get('/products/7?b=2&a=1')).isHit);
    expect(site.handled).toEqual(['greeting', 'orders', 'product']);
  });

  it('has the intents of its open transaction carried out, and no more', async () => {
    const [values, hashes] = [app.cache('intended'), app.cache<HashCache>('intendedFields')];
    await eventually(async () => {
      expect(await values.getMany(['key', 'tagged', 'bystander'])).toEqual([undefined, undefined, 'kept']);
      expect(await hashes.get('k')).toEqual({ bystander: 'kept' });
      expect(await redis.client.keys('*@intents*')).toEqual([]);
    }, 25_000);
  });

  it('gives what those intents name, once their notes are taken away', async () => {
    await open(release, async () => {
      const head = 'prod:shop:{0}:@head';
      await redis.client.del(await redis.client.keys('*@intents*'));
      await redis.client.hdel(head, ...(await redis.client.hkeys(head)).filter((name) => name.startsWith('intent')));
    });
    expect(await app.cache('intended').getMany(['key', 'tagged'])).toEqual(['old', 'old']);
    expect(await app.cache<HashCache>('intendedFields').getField('k', 'merged')).toBe('old');
  });
});
