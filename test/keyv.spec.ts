import 'reflect-metadata';
import { afterEach, describe, expect, it } from '@jest/globals';
import { createKeyv } from 'nestjs-coherent-cache/keyv';
import { createTestCache, FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { describeHabits, startManager } from './keyv-habits.suite.js';
import { closeAll, eventually, gate, startApp, startRedis } from './rig/index.js';

afterEach(closeAll);

describe.each([['memory'], ['redis'], ['multilayer']])('the Keyv contract on %s', (provider) => {
  async function startCache() {
    const options = provider === 'memory' ? {} : { appName: 'shop', redis: (await startRedis()).url };
    return (await startApp({ options, caches: [{ name: 'legacy', policy: { provider } }] })).cache('legacy');
  }

  it('stores, finds and deletes, singly and in batches', async () => {
    const keyv = createKeyv(await startCache());
    expect(await keyv.set('a', 1)).toBe(true);
    expect(
      await keyv.setMany([
        { key: 'b', value: null },
        { key: '', value: false },
        { key: 'keyv:a', value: '' },
      ]),
    ).toEqual([true, true, true]);
    expect(await keyv.getMany(['a', 'b', '', 'keyv:a', 'absent'])).toEqual([1, null, false, '', undefined]);
    expect(await keyv.hasMany(['a', 'absent'])).toEqual([true, false]);
    expect([await keyv.delete('a'), await keyv.delete('a'), await keyv.has('a')]).toEqual([true, false, false]);
    expect(await keyv.deleteMany(['b', ''])).toBe(true);
    expect(await keyv.get(['b', '', 'keyv:a'])).toEqual([undefined, undefined, '']);
  });

  it('applies calls in the order they were made', async () => {
    const keyv = createKeyv(await startCache());
    await keyv.set('a', 'old');
    await Promise.all([keyv.delete('a'), keyv.set('a', 'new')]);
    expect(await keyv.get('a')).toBe('new');
  });

  it('keeps namespaces apart, and clears only its own', async () => {
    const cache = await startCache();
    const [first, second] = ['a', 'a:b'].map((namespace) => createKeyv(cache, { namespace }));
    await Promise.all([first.set('b:c', 1), second.set('c', 2), cache.set('c', 3)]);
    expect([await first.get('b:c'), await second.get('c')]).toEqual([1, 2]);
    await first.clear();
    expect([await first.get('b:c'), await second.get('c'), await cache.get('c')]).toEqual([undefined, 2, 3]);
  });
});

describe('lifetimes', () => {
  it.each([
    [undefined, {}, 60_000],
    [0, {}, 60_000],
    [5000, {}, 5000],
    [-1, {}, undefined],
    [undefined, { allowUnboundedEntries: true }, Infinity],
    [0, { allowUnboundedEntries: true }, Infinity],
    [5000, { allowUnboundedEntries: true }, 5000],
  ])('a TTL of %p with %j lasts %p ms', async (ttl, options, expected) => {
    const cache = createTestCache({ policy: { ttl: '1m' } }, { time: new FakeTimeProvider() });
    const keyv = createKeyv(cache, options);
    await keyv.set('a', 'old');
    await keyv.set('a', 'new', ttl);
    expect(await cache.timeToLive(['keyv', 'a'])).toBe(expected);
  });
});

describe('createKeyv', () => {
  it('refuses another kind of cache, and a misspelt option', () => {
    expect(() => createKeyv(createTestCache({ kind: 'set' }))).toThrow(/needs a value cache/);
    expect(() => createKeyv(createTestCache(), { allowUnbounded: true })).toThrow(/"allowUnboundedEntries"/);
  });
});

describe('@nestjs/cache-manager', () => {
  it('gains L1, Redis and invalidation', async () => {
    const redis = await startRedis();
    const [a, b] = [await startManager(redis), await startManager(redis)];
    await a.manager.set('row', { at: new Date(5), size: 7n });
    const row = await b.manager.get('row');
    expect([row.at.getTime(), row.size]).toEqual([5, 7n]);
    await eventually(async () => (await b.manager.get('row')) && b.cache.stats().localHits > 0);

    await a.manager.del('row');
    await eventually(async () => expect(await b.manager.get('row')).toBeUndefined());
    await a.manager.mset([
      { key: 'x', value: 1 },
      { key: 'y', value: 2 },
    ]);
    expect(await b.manager.mget(['x', 'y'])).toEqual([1, 2]);
    await a.manager.clear();
    await eventually(async () => expect(await b.manager.mget(['x', 'y'])).toEqual([undefined, undefined]));
  });

  it("applies the module's ttl and namespace, and serves wrap", async () => {
    const { manager, cache } = await startManager(undefined, { ttl: 30_000, namespace: 'old' });
    let loads = 0;
    expect([await manager.wrap('a', () => ++loads), await manager.wrap('a', () => ++loads)]).toEqual([1, 1]);
    expect(Math.abs((await cache.expiresAt(['old', 'a'])) - (await manager.ttl('a')))).toBeLessThan(5000);
  });

  it('joins a wrap after a del to one from before it, which getOrAdd does not', async () => {
    const { manager, cache } = await startManager();
    const overtake = async (load, remove) => {
      const slow = gate();
      const before = load(slow.wait);
      await slow.reached;
      await remove();
      const after = load(() => 'new');
      await new Promise(setImmediate);
      slow.open('old');
      return Promise.all([before, after]);
    };
    expect(
      await overtake(
        (loader) => manager.wrap('a', loader),
        () => manager.del('a'),
      ),
    ).toEqual(['old', 'old']);
    expect(await manager.get('a')).toBeUndefined();
    expect(
      await overtake(
        (loader) => cache.getOrAdd('a', loader),
        () => cache.remove('a'),
      ),
    ).toEqual(['old', 'new']);
  });

  it('leaves an instance with hidden state uncached, not flattened, and logs that once', async () => {
    class Account extends Map {}
    const { app, manager } = await startManager();
    for (let call = 0; call < 2; call++) expect(await manager.wrap('a', () => new Account())).toBeInstanceOf(Account);
    expect(app.logs.filter(({ level }) => level === 'error')).toEqual([
      { level: 'error', message: expect.stringMatching(/legacy.*Account/) },
    ]);
  });
});

describeHabits();
