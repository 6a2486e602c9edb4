import { afterEach, describe, expect, it } from '@jest/globals';
import { CacheArgumentError } from 'nestjs-coherent-cache';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { closeAll, startApp } from '../rig/index.js';
import { keysUpTo } from './fleet.js';

afterEach(closeAll);

describe('localMaxBytes', () => {
  it('in the root caps all caches together, and the largest makes room', async () => {
    const { cache } = await startApp({ options: { localMaxBytes: '1000000' as never }, caches: ['large', 'small'] });
    for (const name of ['small', 'large']) {
      await cache(name).setMany(keysUpTo(name === 'small' ? 50 : 2000).map((key) => [key, 'x'.repeat(1000)]));
    }
    const [large, small] = [cache('large').stats(), cache('small').stats()];
    expect(large.bytes + small.bytes).toBeLessThanOrEqual(1e6);
    expect([large.entries > 600, small.entries]).toEqual([true, 50]);
  });
});

it.each([
  ['a sparse array', () => Object.assign([], { length: 2 ** 31 })],
  ['an iterable without end', () => ({ [Symbol.iterator]: () => ({ next: () => ({ value: 1, done: false }) }) })],
])('%s is refused as a list of keys', async (_, keys) => {
  await expect(createTestCache().getMany(keys() as never)).rejects.toThrow(CacheArgumentError);
});
