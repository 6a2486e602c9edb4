import { describe, expect, it, jest } from '@jest/globals';
import type { Cache, CacheKind, HashCache, SetCache } from 'nestjs-coherent-cache';
import { cacheOn, type Fleet } from './fleet.js';
import { expectToReach, load, LOADING_KINDS, read, write } from './kinds.js';

export function describeDisabled(fleet: () => Fleet): void {
  describe('enabled: false', () => {
    /** One cache in a process that has caching on and in one that has it off, as during a rolling deploy. */
    async function open<C = Cache>(kind: CacheKind) {
      const { a: on, name } = await fleet().open<C>({ kind });
      return { on, off: cacheOn<C>(await fleet().startApp({ enabled: false }), { name, kind }) };
    }

    it.each(LOADING_KINDS)('misses and runs every loader on a %s cache', async (kind) => {
      const { on, off } = await open(kind);
      await write(on, 'k', 'cached');
      const reads = [read(off, 'k'), off.getEntry('k'), off.timeToLive('k'), off.has('k')];
      expect(await Promise.all(reads)).toEqual([undefined, undefined, undefined, false]);
      expect([await load(off, 'k', () => 1), await load(off, 'k', () => 2)]).toEqual([1, 2]);
      expect(await read(on, 'k')).toBe('cached');
    });

    it('loads a whole batch with one call, every time', async () => {
      const { off } = await open('value');
      const loader = jest.fn((ids: number[]) => new Map(ids.map((id) => [id, id])));
      for (const _ of [1, 2]) expect([...(await off.getOrAddMany([1, 2], loader)).values()]).toEqual([1, 2]);
      expect(loader).toHaveBeenCalledTimes(2);
      expect(await off.getMany([1, 2])).toEqual([undefined, undefined]);
    });

    it.each(LOADING_KINDS)('turns the writes of a %s cache into removals', async (kind) => {
      const { on, off } = await open(kind);
      const hash = off as unknown as HashCache;
      const changes = [
        (key: number) => write(off, key, 'new'),
        (key: number) => off.remove(key),
        () => off.invalidateTag('t'),
        () => off.clear(),
        ...(kind === 'value'
          ? [(key: number) => off.setMany([[key, 'new']])]
          : [
              (key: number) => hash.set(key, { x: 1 }, { mode: 'merge' }),
              (key: number) => hash.removeFields(key, ['x']),
            ]),
      ];
      for (const [key, change] of changes.entries()) {
        await write(on, key, 'old', { tags: ['t'] });
        expect(await change(key)).toBe(true);
        expect(await off.has(key)).toBe(false);
        await expectToReach(() => read(on, key), fleet().shared ? undefined : 'old');
      }
    });

    it('leaves sets as they are', async () => {
      const { off } = await open<SetCache>('set');
      expect([await off.add('k', 1), await off.members('k'), await off.refresh('k'), await off.pop('k')]).toEqual([
        true,
        [1],
        true,
        1,
      ]);
    });
  });
}
