import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { createTestCache, FakeTimeProvider } from 'nestjs-coherent-cache/testing';

const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index);

/** Requests the keys in order, and returns how many missed. */
async function misses(cache, keys) {
  let loads = 0;
  for (const key of keys) await cache.getOrAdd(key, () => ++loads);
  return loads;
}

function lruMisses(size, keys) {
  const held = new Set();
  return keys.filter((key) => {
    const missed = !held.delete(key);
    if (held.add(key).size > size) held.delete(held.values().next().value);
    return missed;
  }).length;
}

class CountingTime extends FakeTimeProvider {
  pending = new Set();
  afterTimer = () => {};

  schedule(delay, callback) {
    const timer = super.schedule(delay, () => {
      this.pending.delete(timer);
      callback();
      this.afterTimer();
    });
    this.pending.add(timer);
    return { cancel: () => this.pending.delete(timer) && timer.cancel() };
  }
}

describe('the bounds of L1', () => {
  it('evict nothing until one is reached, and then one entry for one', async () => {
    const cache = createTestCache({ policy: { localMaxEntries: 100 } });
    await misses(cache, range(100));
    expect(await misses(cache, range(100))).toBe(0);
    await misses(cache, range(50, 100));
    expect(cache.stats()).toMatchObject({ entries: 100, evictions: 50 });
  });

  it('hold under any mix of calls, and a value that was just set can be read', async () => {
    const step = fc.record({
      action: fc.constantFrom('set', 'set', 'get', 'remove'),
      key: fc.nat(30),
      length: fc.nat(900),
    });
    const property = fc.asyncProperty(
      fc.integer({ min: 1, max: 12 }),
      fc.array(step, { minLength: 100, maxLength: 200 }),
      async (localMaxEntries, steps) => {
        const cache = createTestCache({ policy: { localMaxEntries, localMaxBytes: 3000 } });
        const model = new Map();
        for (const { action, key, length } of steps) {
          if (action === 'set') await cache.set(key, model.set(key, 'x'.repeat(length)).get(key));
          if (action === 'remove' && (await cache.remove(key))) model.delete(key);
          expect(action === 'get' ? [model.get(key), undefined] : [model.get(key)]).toContain(await cache.get(key));
          expect(cache.stats().entries).toBeLessThanOrEqual(localMaxEntries);
          expect(cache.stats().bytes).toBeLessThanOrEqual(3000);
        }
        await cache.removeMany(model.keys());
        expect(cache.stats()).toMatchObject({ entries: 0, bytes: 0 });
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 20 });
  });

  it('keep out a value that could never fit, with the older one, and spare the rest', async () => {
    const cache = createTestCache({ policy: { localMaxBytes: 1000 } });
    await cache.set('key', 'old');
    await cache.set('other', 'kept');
    await cache.set('key', 'x'.repeat(2000));
    expect(await cache.getMany(['key', 'other'])).toEqual([undefined, 'kept']);
  });
});

describe('what L1 keeps', () => {
  const hot = range(100);

  async function warmCache() {
    const cache = createTestCache({ policy: { localMaxEntries: 200 } });
    await misses(cache, [...hot, ...hot]);
    return cache;
  }

  it('survives a scan', async () => {
    const cache = await warmCache();
    await misses(cache, range(5000, 1000));
    expect(await misses(cache, hot)).toBe(0);
  });

  it.each([
    ['removed and loaded again', (cache) => cache.remove(7).then(() => misses(cache, [7]))],
    ['overwritten', (cache) => cache.set(7, 'new')],
  ])('includes a hot key that was %s', async (_, change) => {
    const cache = await warmCache();
    await change(cache);
    await misses(cache, range(5000, 1000));
    expect(await cache.has(7)).toBe(true);
  });

  const uniform = fc.sample(fc.noBias(fc.nat(1e6)), { seed: 1, numRuns: 20_000 }).map((number) => number / 1e6);

  it.each([
    ['skewed requests', uniform.map((share) => Math.floor(5000 ** share)), 0.95],
    ['a loop that is too long', range(20_000).map((n) => n % 240), 0.6],
    ['a working set that moves', uniform.map((share, n) => Math.floor(n / 2000) * 1000 + Math.floor(share * 160)), 1.4],
  ])('compares with LRU on %s', async (_, keys, ratio) => {
    const cache = createTestCache({ policy: { localMaxEntries: 200 } });
    expect(await misses(cache, keys)).toBeLessThan(ratio * lruMisses(200, keys));
  });
});

describe('an expired entry', () => {
  it('is given back unread, whatever the order of the deadlines', async () => {
    const time = new FakeTimeProvider();
    const cache = createTestCache({}, { time });
    const seconds = new Map();
    const writes = fc.sample(fc.noBias(fc.tuple(fc.nat(300), fc.nat(20))), { seed: 1, numRuns: 1000 });
    for (const [key, lifetime] of writes) {
      seconds.set(key, lifetime);
      await (lifetime === 0 ? cache.remove(key) : cache.set(key, 'value', { ttl: lifetime * 1000 }));
    }
    await cache.set('unbounded', 'value', { ttl: 'unbounded' });
    for (let passed = 0; passed <= 20; passed++, time.advance('1s')) {
      expect(cache.stats().entries).toBe(1 + [...seconds.values()].filter((lifetime) => lifetime > passed).length);
    }
    expect(cache.stats().evictions).toBe(0);
  });

  it('goes in slices when many expire at once', async () => {
    const time = new CountingTime();
    const cache = createTestCache({ policy: { ttl: '1s' } }, { time });
    await cache.setMany(range(10_000).map((key) => [key, key]));
    const sizes = [10_000];
    time.afterTimer = () => sizes.push(cache.stats().entries);
    time.advance('2s');
    expect(sizes.at(-1)).toBe(0);
    expect(Math.max(...sizes.slice(1).map((size, index) => sizes[index] - size))).toBeLessThan(2500);
  });

  it.each([
    ['expiry', (_, time) => time.advance('2s')],
    ['removal', (cache) => cache.removeMany(range(50))],
    ['clear', (cache) => cache.clear()],
  ])('leaves no timer once %s has emptied the cache', async (_, empty) => {
    const time = new CountingTime();
    const cache = createTestCache({ policy: { ttl: '1s' } }, { time });
    expect(time.pending.size).toBe(0);
    await cache.setMany(range(50).map((key) => [key, key]));
    expect(time.pending.size).toBe(1);
    await empty(cache, time);
    expect([time.pending.size, cache.stats().entries, cache.stats().bytes]).toEqual([0, 0, 0]);
  });
});
