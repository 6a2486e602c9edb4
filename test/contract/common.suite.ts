import { describe, expect, it } from '@jest/globals';
import { CacheArgumentError, CacheValueError, type BaseCache, type CacheKey } from 'nestjs-coherent-cache';
import { HOUR, MINUTE, type Fleet } from './fleet.js';
import { expectLifetime, expectToReach, invalid, KINDS, range, read, write } from './kinds.js';

const BAD_KEYS = [undefined, null, NaN, Symbol('id'), [], ['user', undefined], { ids: new WeakSet() }];
const BAD_OPTIONS = [
  ...[0, -1, NaN, '300', 'soon', true, () => 5].map((ttl) => ({ ttl })),
  ...['tomorrow', new Date(NaN), NaN].map((expiresAt) => ({ expiresAt })),
  { ttl: '1m', expiresAt: Infinity },
  { tll: '1m' },
  5000,
];

class Sealed extends Map {}

function nest(levels: number): unknown {
  return range(levels).reduce<unknown>((inner) => [inner], 'core');
}

export function describeCommonMethods(fleet: () => Fleet): void {
  describe.each(KINDS)('any %s cache', (kind) => {
    const open = (name?: string) => fleet().open<BaseCache>({ kind, ...(name && { name }) });

    it('knows its name and kind, and reports a miss from every method', async () => {
      const { a, name } = await open();
      expect([a.name, a.kind]).toEqual([name, kind]);
      expect(
        await Promise.all([a.has('k'), a.timeToLive('k'), a.expiresAt('k'), a.refresh('k'), read(a, 'k')]),
      ).toEqual([false, undefined, undefined, false, undefined]);
      expect(await Promise.all([a.remove('k'), a.removeMany(['k']), a.removeMany([]), a.clear()])).not.toContain(false);
      expect(await fleet().storedKeys(a)).toEqual([]);
    });

    it('reports an entry and its lifetime in every process, until it expires', async () => {
      const { a, b } = await open();
      await write(a, 'k', 1, { ttl: '5m' });
      for (const cache of [a, b]) {
        expect(await cache.has('k')).toBe(true);
        expectLifetime(await cache.timeToLive('k'), 5 * MINUTE);
        expectLifetime((await cache.expiresAt('k'))! - fleet().time.now(), 5 * MINUTE);
      }
      await fleet().elapse(5 * MINUTE);
      for (const cache of [a, b]) expect([await cache.has('k'), await read(cache, 'k')]).toEqual([false, undefined]);
    });

    it('refreshes a lifetime everywhere, and keeps the content', async () => {
      const { a, b } = await open();
      await write(a, 'k', 'kept', { ttl: '5m' });
      await Promise.all([read(a, 'k'), read(b, 'k')]);
      expect(await a.refresh('k', { ttl: 'unbounded' })).toBe(true);
      await expectToReach(() => b.timeToLive('k'), Infinity);
      expect(await a.refresh('k')).toBe(true);
      expectLifetime(await a.timeToLive('k'), HOUR);
      expect([await read(a, 'k'), await read(b, 'k')]).toEqual(['kept', 'kept']);
    });

    it('removes one key or many, everywhere', async () => {
      const { a, b } = await open();
      const keys = range(4);
      await Promise.all(keys.map((key) => write(a, key, key)));
      const readAll = (cache: BaseCache) => Promise.all(keys.map((key) => read(cache, key)));
      expect(await readAll(b)).toEqual(keys);
      expect([await a.remove(0), await a.removeMany(new Set([1, '2', 9]))]).toEqual([true, true]);
      expect(await readAll(a)).toEqual([undefined, undefined, undefined, 3]);
      await expectToReach(() => readAll(b), [undefined, undefined, undefined, 3]);
    });

    it('clears only itself, with no FLUSH, and leaves nothing behind', async () => {
      const user = await open(`${kind}-user`);
      const neighbours = await Promise.all(['s', ':e', ':s1', '*'].map((end) => open(`${kind}-user${end}`)));
      const keys = range(200).map((index) => (index % 2 ? `{${index}}` : `k${index}`));
      await Promise.all(keys.map((key) => write(user.a, key, 1, { ttl: Infinity })));
      await Promise.all(neighbours.map(({ a }) => write(a, 'k0', 'mine')));
      await read(user.b, 'k0');
      expect(await user.a.clear()).toBe(true);
      expect(await Promise.all(keys.map((key) => user.a.has(key)))).not.toContain(true);
      await expectToReach(() => read(user.b, 'k0'), undefined);
      await expectToReach(() => fleet().storedKeys(user), []);
      for (const { b } of neighbours) expect(await read(b, 'k0')).toBe('mine');
      await neighbours.at(-1)!.a.clear();
      expect(await neighbours[0]!.a.has('k0')).toBe(true);
      await write(user.a, 'k0', 2);
      expect(await read(user.b, 'k0')).toBe(2);
      if (fleet().shared) expect(await fleet().server.client.info('commandstats')).not.toMatch(/flush/);
    });

    it('keeps different keys apart, and takes a number for its text', async () => {
      const { a, b } = await open();
      const plain = ['Ab', 'ab', ' ab', '{x}', '*', 'a:b:c', 'a\nb', 'a\x1fb', '\ud800', '\ud801', '~', '~["a"]', 'a'];
      const keys: CacheKey[] = [...plain, ['a'], ['a:b', 'c'], ['a', 'b:c'], ['a', ''], 'k'.repeat(4096), '__proto__'];
      await Promise.all(keys.map((key, index) => write(a, key, index)));
      const readAll = (cache: BaseCache) => Promise.all(keys.map((key) => read(cache, key)));
      for (const cache of [a, b, b]) expect(await readAll(cache)).toEqual(range(keys.length));
      await a.removeMany(keys);
      await expectToReach(
        () => readAll(b),
        keys.map(() => undefined),
      );
      await write(a, 42, 'same');
      expect([await read(b, '42'), await read(b, 42n)]).toEqual(['same', 'same']);
    });

    it('returns each value as it was stored, from every tier', async () => {
      const { a, b } = await open();
      const row = { at: new Date(5), id: 2n ** 70n, bytes: Buffer.from('ab'), map: new Map([[1, new Set([NaN])]]) };
      const values = [null, '', 0, false, row, -Infinity, 'a\x1fb\n\ud800', nest(199)];
      await Promise.all(values.map((value, key) => write(a, key, value)));
      for (const cache of [a, a, b, b]) {
        expect(await Promise.all(values.map((_, key) => read(cache, key)))).toEqual(values);
      }
    });

    it('lets no caller change what another sees', async () => {
      const { a, b } = await open();
      const value = { list: [1], bytes: Buffer.from('ab') };
      const writing = write(a, 'k', value);
      value.list.push(2);
      await writing;
      for (const cache of [a, b]) {
        const returned = (await read(cache, 'k')) as typeof value;
        Reflect.set(returned.list, 0, 9);
        returned.bytes.fill(0);
        expect(await read(cache, 'k')).toEqual({ list: [1], bytes: Buffer.from('ab') });
      }
    });

    it('applies calls that are not awaited in the order of their making', async () => {
      const { a, b } = await open();
      const results = await Promise.all([
        write(a, 'k', 1),
        read(a, 'k'),
        a.remove('k'),
        read(a, 'k'),
        a.has('k'),
        write(a, 'k', 2),
        a.refresh('k', { ttl: Infinity }),
        a.timeToLive('k'),
        read(a, 'k'),
      ]);
      expect(results).toEqual([true, 1, true, undefined, false, true, true, Infinity, 2]);
      expect([await read(a, 'k'), await read(b, 'k')]).toEqual([2, 2]);
    });

    it('clears what was written before the call, awaited or not', async () => {
      const { a } = await open();
      await Promise.all([write(a, 'before', 1), a.clear()]);
      expect(await a.has('before')).toBe(false);
    });

    it('counts hits and misses, and the size of L1', async () => {
      const { a } = await open();
      await read(a, 'k');
      await write(a, 'k', 1);
      await read(a, 'k');
      await read(a, 'k');
      const { misses, localHits, redisHits, entries, bytes } = a.stats();
      const hasL1 = fleet().provider !== 'redis';
      expect([misses, localHits + redisHits]).toEqual([1, 2]);
      expect([localHits > 0, entries, bytes > 0]).toEqual([hasL1, Number(hasL1), hasL1]);
    });

    it('rejects a bad key from every method, and changes nothing', async () => {
      const { a } = await open();
      await write(a, 'k', 1);
      for (const key of BAD_KEYS.map(invalid)) {
        const calls = [a.has(key), a.remove(key), a.removeMany(['k', key]), a.refresh(key), a.timeToLive(key)];
        for (const call of await Promise.allSettled([...calls, a.expiresAt(key), read(a, key), write(a, key, 1)])) {
          expect(call).toEqual({ status: 'rejected', reason: expect.any(CacheArgumentError) });
        }
      }
      await expect(a.removeMany('k')).rejects.toThrow(/array or another iterable/);
      await expect(a.has('k'.repeat(2 ** 20 + 1))).rejects.toThrow(/1 MiB/);
      expect(await read(a, 'k')).toBe(1);
    });

    it('rejects bad options, and changes nothing', async () => {
      const { a } = await open();
      await write(a, 'k', 1, { ttl: Infinity });
      for (const options of BAD_OPTIONS.map(invalid)) {
        await expect(write(a, 'k', 2, options)).rejects.toThrow(CacheArgumentError);
        await expect(a.refresh('k', options)).rejects.toThrow(CacheArgumentError);
      }
      await expect(a.refresh('k', invalid({ tags: ['t'] }))).rejects.toThrow(/no option "tags"/);
      expect([await read(a, 'k'), await a.timeToLive('k')]).toEqual([1, Infinity]);
    });

    it('refuses a value that it cannot keep faithfully, and drops the one that it supersedes', async () => {
      const { a, b } = await open();
      const refusals = [
        [{ owner: new Sealed() }, /owner.*Sealed/],
        [() => 1, /function/],
        [nest(201), /200/],
        ['x'.repeat(2 ** 25 + 1), /32 MiB/],
      ] as const;
      // A new member supersedes nothing.
      const left = kind === 'set' ? 'old' : undefined;
      for (const [key, [value, message]] of refusals.entries()) {
        await write(a, key, 'old');
        await read(b, key);
        const refused = write(a, key, value);
        await expect(refused).rejects.toThrow(CacheValueError);
        await expect(refused).rejects.toThrow(message);
        expect(await read(a, key)).toBe(left);
        await expectToReach(() => read(b, key), left);
      }
    });
  });
}
