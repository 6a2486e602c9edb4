import { describe, expect, it } from '@jest/globals';
import { CACHE_MANAGER, CacheModule } from '@nestjs/cache-manager';
import { CachingModule, getCacheToken } from 'nestjs-coherent-cache';
import { createKeyv } from 'nestjs-coherent-cache/keyv';
import { eventually, gate, startApp, startProxy, startRedis } from './rig/index.js';

export async function startManager(redis?, moduleOptions = {}, provider = undefined) {
  const app = await startApp({
    options: redis && { appName: 'shop', redis: redis.url },
    imports: [
      CacheModule.registerAsync({
        imports: [CachingModule.forFeature({ name: 'legacy', policy: { provider } })],
        inject: [getCacheToken('legacy')],
        useFactory: (cache) => ({ stores: [createKeyv(cache)], ...moduleOptions }),
      }),
    ],
  });
  return { app, manager: app.module.get(CACHE_MANAGER), cache: app.cache('legacy') };
}

/** Starts a `wrap`, and gives a function that lets it return an old value. */
async function slowWrap(manager, ...options) {
  const slow = gate();
  const wrapping = manager.wrap('a', slow.wait, ...options);
  await slow.reached;
  return () => (slow.open('old'), wrapping);
}

/** Every hit of `wrap` starts a refresh. */
const REFRESHING = { ttl: 60_000, refreshThreshold: 120_000 };

function refreshesOf(manager, count: number): Promise<void> {
  return new Promise((resolve) => {
    const listener = () => --count === 0 && (manager.off('refresh', listener), resolve());
    manager.on('refresh', listener);
  });
}

/** What code written for cache-manager does. It runs on Keyv 5 and on Keyv 6. */
export function describeHabits() {
  describe.each(['memory', 'redis', 'multilayer'])('code written for cache-manager, on %s', (provider) => {
    const start = async (options = {}) =>
      startManager(provider === 'memory' ? undefined : await startRedis(), options, provider);

    it('changes what it gets, in private', async () => {
      const { manager } = await start();
      const make = () => ({ list: [3, 1, 2], at: new Date(0), names: new Map([['a', new Set([1])]]) });
      await manager.set('a', make());
      const reads = [() => manager.get('a'), () => manager.wrap('a', make), async () => (await manager.mget(['a']))[0]];
      for (const read of [...reads, ...reads]) {
        const value = await read();
        expect(value).toEqual(make());
        value.list.sort((a, b) => a - b);
        value.at.setTime(1);
        value.names.get('a').add(2);
      }
    });

    it.each([
      ['set', (manager) => manager.set('a', 'new', '45000')],
      ['mset', (manager) => manager.mset([{ key: 'a', value: 'new', ttl: '45000' }])],
      ['wrap', (manager) => manager.del('a').then(() => manager.wrap('a', () => 'new', '45000'))],
    ])('gives %s a TTL as a string', async (_, write) => {
      const { manager, cache } = await start();
      await manager.set('a', 'old');
      await write(manager);
      expect(await manager.get('a')).toBe('new');
      for (const left of [await cache.timeToLive(['keyv', 'a']), (await manager.ttl('a')) - Date.now()]) {
        expect(left).toBeGreaterThan(35_000);
        expect(left).toBeLessThan(46_000);
      }
    });

    it.each([
      ['a TTL that is none', 'new', 'soon'],
      ['NaN as the TTL', 'new', NaN],
      ['a negative TTL', 'new', -1],
      ['a function', { run() {} }, 1000],
      ['a symbol', Symbol('new'), 1000],
    ])('is not left the old value by a write with %s', async (_, value, ttl) => {
      const { manager } = await start();
      await manager.set('a', 'old');
      await manager.set('a', value, ttl).catch(() => {});
      expect([await manager.get('a'), await manager.ttl('a')]).toEqual([undefined, undefined]);
    });

    it.each([
      ['del', (manager) => manager.del('a'), undefined],
      ['mdel', (manager) => manager.mdel(['a']), undefined],
      ['clear', (manager) => manager.clear(), undefined],
      ['set', (manager) => manager.set('a', 'new'), 'new'],
      ['del and set', (manager) => manager.del('a').then(() => manager.set('a', 'new')), 'new'],
    ])('does not have a slow wrap undo a %s', async (_, change, expected) => {
      const { manager } = await start();
      const finish = await slowWrap(manager);
      await change(manager);
      expect(await finish()).toBe('old');
      expect(await manager.get('a')).toBe(expected);
      expect([await manager.wrap('a', () => 'new'), await manager.get('a')]).toEqual(['new', 'new']);
    });

    it('does not have a refresh undo a del, and keeps any other refresh', async () => {
      const { manager } = await start({ ttl: 60_000, refreshThreshold: 120_000 });
      let refreshes = 0;
      manager.on('refresh', () => refreshes++);
      await manager.set('a', 'first');
      await manager.wrap('a', async () => 'second');
      await eventually(() => refreshes === 1);
      expect(await manager.get('a')).toBe('second');
      const finish = await slowWrap(manager);
      await manager.del('a');
      await finish();
      await eventually(() => refreshes === 2);
      expect(await manager.get('a')).toBeUndefined();
    });

    it('does not have a refresh undo a del that comes at any step of its write', async () => {
      const { manager } = await start(REFRESHING);
      for (let steps = 0; steps < 40; steps++) {
        await manager.set('a', 'first');
        const [finish, refreshed] = [await slowWrap(manager), refreshesOf(manager, 1)];
        void finish();
        for (let step = 0; step < steps; step++) await Promise.resolve();
        await Promise.all([manager.del('a'), refreshed]);
        expect([steps, await manager.get('a')]).toEqual([steps, undefined]);
      }
    });

    it.each([
      ['nothing', async () => {}, 'old'],
      ['a del and a set', (manager) => manager.del('a').then(() => manager.set('a', 'new', 50_000)), 'new'],
    ])('has several wraps share a refresh, with %s between them', async (_, change, expected) => {
      const { manager } = await start(REFRESHING);
      await manager.set('a', 'first');
      const [finish, refreshed] = [await slowWrap(manager), refreshesOf(manager, 3)];
      await change(manager);
      for (let call = 0; call < 2; call++) await manager.wrap('a', () => 'unused');
      await Promise.all([finish(), refreshed]);
      expect(await manager.get('a')).toBe(expected);
    });

    it('is not left the old value by a refresh that cannot be stored', async () => {
      const { manager } = await start(REFRESHING);
      await manager.set('a', 'first');
      await Promise.all([refreshesOf(manager, 1), manager.wrap('a', async () => ({ run() {} }))]);
      expect(await manager.get('a')).toBeUndefined();
    });

    it('gets the envelope from a raw wrap, and keeps cycles and shared references', async () => {
      const { manager } = await start();
      const part = { list: [] as unknown[] };
      part.list.push(part);
      await manager.set('a', [part, part], 60_000);
      const raw = await manager.wrap('a', () => 'unused', { raw: true });
      expect({ ...raw }).toEqual({ value: [part, part], expires: expect.any(Number) });
      expect([raw.value[0] === raw.value[1], raw.value[0].list.pop() === raw.value[0]]).toEqual([true, true]);
    });

    it('reads the envelope of a raw wrap, stores it, and then writes its key', async () => {
      const { manager } = await start({ ttl: 60_000 });
      await manager.set('a', 'first');
      const raw = await manager.wrap('a', () => 'unused', { raw: true });
      expect(raw.value).toBe('first');
      await manager.del('a');
      await manager.set('a', 'second');
      await manager.set('b', raw);
      expect(await manager.mget(['a', 'b'])).toEqual(['second', { value: 'first', expires: raw.expires }]);
    });

    it('sets a key after a wrap, whether that failed or not', async () => {
      const { manager } = await start();
      await expect(manager.wrap('a', () => Promise.reject(new Error('down')))).rejects.toThrow('down');
      await manager.del('a');
      await manager.set('a', 'first');
      expect(await manager.wrap('a', () => 'unused')).toBe('first');
      await manager.set('a', 'second');
      expect(await manager.get('a')).toBe('second');
    });
  });

  describe.each(['redis', 'multilayer'])('a refresh on %s', (provider) => {
    async function startRefresh() {
      const redis = await startRedis();
      const proxy = await startProxy(redis.port);
      const { manager } = await startManager(proxy, REFRESHING, provider);
      const other = (await startManager(redis, {}, 'redis')).manager;
      await manager.set('a', 'first');
      return { proxy, manager, other, finish: await slowWrap(manager), refreshed: refreshesOf(manager, 1) };
    }

    it.each(['del', 'clear'])("does not undo another process's %s that it has not heard of", async (change) => {
      const { proxy, other, finish, refreshed } = await startRefresh();
      proxy.dropRings();
      await other[change]('a');
      await Promise.all([finish(), refreshed]);
      expect(await other.get('a')).toBeUndefined();
    });

    it.each(['del', 'clear'])("does not undo another process's %s that overtakes its write", async (change) => {
      const { proxy, manager, other, finish, refreshed } = await startRefresh();
      const write = proxy.holdRequests('all', '"old"');
      await Promise.all([finish(), write.reached]);
      await other[change]('a');
      await Promise.all([write.release(), refreshed]);
      expect([await other.get('a'), await manager.get('a')]).toEqual([undefined, undefined]);
    });
  });

  describe('calls of wrap that cache-manager joins', () => {
    const sorted = (manager) => manager.wrap('a', async () => [3, 1, 2]).then((list) => list.sort());
    const raw = (manager) => manager.wrap('a', async () => 1, { ttl: 60_000, raw: true }).then(({ value }) => value);
    const failing = (manager) => manager.wrap('a', () => Promise.reject(new Error('Not found'))).catch(() => 0);

    it.each([
      ['changes the result', sorted, [1, 2, 3]],
      ['asks for it raw', raw, 1],
      ['catches the error', failing, 0],
    ])('leave one loader cached that %s', async (_, read, value) => {
      const { app, manager, cache } = await startManager();
      await cache.getOrAdd('page', () => Promise.all([read(manager), read(manager)]));
      expect(await cache.get('page')).toEqual([value, value]);
      expect(app.logs.filter(({ level }) => level !== 'log')).toEqual([]);
    });

    it.each([
      ['change the result', sorted, [1, 2, 3]],
      ['ask for it raw', raw, 1],
    ])('are a source of several loaders that %s', async (_, read, value) => {
      const { manager, cache } = await startManager();
      await manager.set('a', value === 1 ? 1 : [3, 1, 2]);
      await Promise.all([1, 2].map((page) => cache.getOrAdd(page, () => read(manager))));
      expect(await cache.getMany([1, 2])).toEqual([value, value]);
      await manager.del('a');
      expect(await cache.getMany([1, 2])).toEqual([undefined, undefined]);
    });

    it('are a source even if the first was untracked', async () => {
      const { app, manager, cache } = await startManager();
      await manager.set('a', 1);
      await cache.getOrAdd('page', () => Promise.all([app.factory.untracked(() => raw(manager)), raw(manager)]));
      expect(await cache.has('page')).toBe(true);
      await manager.del('a');
      expect(await cache.has('page')).toBe(false);
    });

    it('cost a loader one read, however many they are', async () => {
      const { manager, cache } = await startManager();
      await manager.set('a', 1);
      const readOften = () => Promise.all(Array.from({ length: 50 }, () => raw(manager)));
      await Promise.all([1, 2].map((page) => cache.getOrAdd(page, readOften)));
      expect(cache.stats().localHits).toBe(2);
    });
  });

  describe('a slow wrap', () => {
    it("does not undo another process's del", async () => {
      const redis = await startRedis();
      const [a, b] = [await startManager(redis, {}, 'redis'), await startManager(redis, {}, 'redis')];
      const finish = await slowWrap(a.manager);
      await b.manager.del('a');
      await finish();
      expect([await a.manager.get('a'), await b.manager.get('a')]).toEqual([undefined, undefined]);
    });
  });
}
