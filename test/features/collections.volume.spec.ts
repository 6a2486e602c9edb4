import { describe, expect, it, jest } from '@jest/globals';
import type { Cache, HashCache, SetCache } from 'nestjs-coherent-cache';
import { useFleets } from '../contract/fleet.js';
import { range } from '../contract/kinds.js';

const LARGE = 100_000;

const startFleet = useFleets();
const fieldsOf = (size: number, value: number) => Object.fromEntries(range(size).map((index) => [`f${index}`, value]));

describe.each(['memory', 'multilayer'] as const)('100,000 on %s', (provider) => {
  it('members fit in a set', async () => {
    const { a, b } = await (await startFleet(provider)).open<SetCache<number>>({ kind: 'set' });
    expect(await a.addMany('k', range(LARGE))).toBe(LARGE);
    expect([await b.count('k'), new Set(await b.members('k')).size]).toEqual([LARGE, LARGE]);
    expect(await b.removeMembers('k', range(LARGE / 2))).toBe(LARGE / 2);
    expect(await b.popMany('k', LARGE)).toHaveLength(LARGE / 2);
  });

  it('fields fit in a hash', async () => {
    const { a, b } = await (await startFleet(provider)).open<HashCache<number>>({ kind: 'hash' });
    expect(await a.set('k', fieldsOf(LARGE, 1))).toBe(true);
    expect(await b.getField('k', `f${LARGE - 1}`)).toBe(1);
    expect(Object.values((await b.get('k'))!).filter((value) => value === 1)).toHaveLength(LARGE);
  });

  it('keys fit in a batch', async () => {
    const { a, b } = await (await startFleet(provider)).open<Cache<number>>({ policy: { localMaxEntries: LARGE } });
    const loader = jest.fn((ids: number[]) => new Map(ids.map((id) => [id, id])));
    expect((await a.getOrAddMany(range(LARGE), loader)).size).toBe(LARGE);
    expect(loader).toHaveBeenCalledTimes(1);
    expect((await b.getMany(range(LARGE))).findIndex((value, id) => value !== id)).toBe(-1);
  }, 90_000);
});
