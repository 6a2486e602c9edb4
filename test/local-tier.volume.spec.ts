import { describe, expect, it } from '@jest/globals';
import { createTestCache } from 'nestjs-coherent-cache/testing';

const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index);

describe('the bounds of L1', () => {
  it('may be large enough for the index to split', async () => {
    const keys = range(130_000);
    const cache = createTestCache({ policy: { localMaxEntries: 200_000 } });
    await cache.setMany(keys.map((key) => [key, 'first']));
    // Room in the first part of the index must not give a later key a second entry there.
    await cache.removeMany(keys.slice(0, 2000));
    await cache.setMany(keys.slice(-3000).map((key) => [key, 'second']));
    await cache.removeMany(keys.slice(-1000));
    const expected = (key) => (key < 2000 || key >= 129_000 ? undefined : key < 127_000 ? 'first' : 'second');
    expect((await cache.getMany(keys)).findIndex((value, key) => value !== expected(key))).toBe(-1);
    expect(cache.stats()).toMatchObject({ entries: 127_000, evictions: 0 });
  });
});
