import { afterEach, describe, expect, it, jest } from '@jest/globals';
import type { Cache, CacheKind, CachePolicy, CacheProvider, LoadOptions } from 'nestjs-coherent-cache';
import { HOUR, MINUTE, PROVIDERS, SHARED_PROVIDERS, useFleets } from '../contract/fleet.js';
import { expectLifetime, expectToReach, load, LOADING_KINDS, range, read, write } from '../contract/kinds.js';
import { gate } from '../rig/index.js';

const startFleet = useFleets();
afterEach(() => void jest.restoreAllMocks());

async function setUp(provider: CacheProvider, policy: CachePolicy = {}, kind: CacheKind = 'value', size = 2) {
  const fleet = await startFleet(provider, {}, size);
  const caches = await fleet.open({ kind, policy: { ttl: '40m', rehydrate: true, ...policy } });
  /** Calls reach Redis in order, so after a few round trips a rehydration that was started has done all that it can. */
  const idle = async () => {
    for (const _ of range(3)) await Promise.all(caches.all.map((cache) => cache.has('absent')).concat(nextTurn()));
    await fleet.settle();
  };
  const hit = async (cache: Cache, loader: () => unknown, options?: LoadOptions<unknown>) => {
    const value = await load(cache, 'k', loader, options);
    await idle();
    return value;
  };
  return { fleet, ...caches, idle, hit };
}

function nextTurn(): Promise<boolean> {
  return new Promise((resolve) => setImmediate(resolve, true));
}

function counter() {
  let count = 0;
  return jest.fn(() => ++count);
}

describe.each(PROVIDERS)('rehydration on %s', (provider) => {
  it.each(LOADING_KINDS)('refreshes a %s behind a getOrAdd hit that is past the threshold', async (kind) => {
    const { fleet, a, b, hit } = await setUp(provider, {}, kind);
    const loader = counter();
    await hit(a, loader);
    await fleet.elapse(29 * MINUTE);
    await hit(b, loader);
    await fleet.elapse(MINUTE);
    expect([await read(a, 'k'), await read(b, 'k'), loader.mock.calls.length]).toEqual([1, 1, 1]);
    const source = gate<string>();
    expect([await hit(b, source.wait), await hit(b, loader), await hit(a, loader)]).toEqual([1, 1, 1]);
    source.open('fresh');
    for (const cache of [a, b]) await expectToReach(() => read(cache, 'k'), 'fresh');
    expectLifetime(await fleet.storedTtl(a, 'k'), 40 * MINUTE);
    expect(loader).toHaveBeenCalledTimes(1);
  });

  it('takes the one-hour floor for both the threshold and the write', async () => {
    const { fleet, a, hit } = await setUp(provider, { ttl: null, rehydrate: { threshold: 0.5 } });
    const loader = counter();
    await hit(a, loader);
    await fleet.elapse(29 * MINUTE);
    await hit(a, loader);
    expect(await a.get('k')).toBe(1);
    await fleet.elapse(MINUTE);
    await hit(a, loader);
    expect(await a.get('k')).toBe(2);
    expectLifetime(await fleet.storedTtl(a, 'k'), HOUR);
  });

  it('has the same threshold on every read under jitter, and jitters the new lifetime again', async () => {
    const { fleet, a, b, hit, idle } = await setUp(provider, { jitter: '40m' });
    const random = jest.spyOn(Math, 'random').mockReturnValue(0.5);
    const loader = counter();
    await hit(a, loader);
    // It lives for an hour, and is due with a quarter of 40 minutes left.
    await fleet.elapse(49 * MINUTE);
    for (const drawn of [0, 0.3, 0.999]) {
      random.mockReturnValue(drawn);
      await Promise.all([a, b].map((cache) => cache.getOrAdd('k', loader)));
    }
    await idle();
    expect(loader).toHaveBeenCalledTimes(1);
    await fleet.elapse(MINUTE);
    random.mockReturnValue(0.25);
    await hit(b, loader);
    expect(await a.get('k')).toBe(2);
    expectLifetime(await fleet.storedTtl(a, 'k'), 50 * MINUTE);
  });

  it.each([
    ['ttl', () => ({ ttl: '20m' }), 20],
    ['expiresAt', (now: number) => ({ expiresAt: now + 20 * MINUTE }), 20],
    ['ttl function', () => ({ ttl: (value: unknown) => (value as number) * 20 * MINUTE }), 40],
  ] as const)("keeps a caller's %s exactly", async (_, optionsAt, minutes) => {
    const { fleet, a, b, hit } = await setUp(provider, { jitter: '10h' });
    const options = optionsAt(fleet.time.now());
    const loader = counter();
    await hit(a, loader, options);
    await fleet.elapse(15 * MINUTE);
    await hit(b, loader, options);
    expect(await a.get('k')).toBe(2);
    expectLifetime(await fleet.storedTtl(a, 'k'), minutes * MINUTE);
  });

  it('keeps the lifetime and the tags that set gave the entry', async () => {
    const { fleet, a, b, hit } = await setUp(provider);
    await a.set('k', 'written', { ttl: '20m', tags: ['t'] });
    await fleet.elapse(15 * MINUTE);
    await hit(b, () => 'fresh');
    expect(await a.get('k')).toBe('fresh');
    expectLifetime(await fleet.storedTtl(a, 'k'), 20 * MINUTE);
    await a.invalidateTag('t');
    expect(await a.has('k')).toBe(false);
  });

  it('leaves an unbounded entry alone', async () => {
    const { fleet, a, b, hit } = await setUp(provider);
    const loader = counter();
    await hit(a, loader, { ttl: Infinity });
    await fleet.elapse(2 * HOUR);
    await hit(b, loader);
    expect(loader).toHaveBeenCalledTimes(1);
  });

  it('backs off from baseCooldown to maxCooldown, whichever process asks', async () => {
    const rehydrate = { threshold: 0.1, baseCooldown: '2m', maxCooldown: '6m' };
    const { fleet, a, b, hit } = await setUp(provider, { rehydrate });
    await a.set('k', 'old');
    await fleet.elapse(4 * MINUTE);
    const failing = jest.fn(() => Promise.reject(new Error('down')));
    for (const [failures, pause] of [2, 4, 6, 6].entries()) {
      const [first, second] = failures % 2 ? [a, b] : [b, a];
      expect(await hit(first, failing)).toBe('old');
      await fleet.elapse((pause - 1) * MINUTE);
      await hit(second, failing);
      expect(failing).toHaveBeenCalledTimes(failures + 1);
      await fleet.elapse(MINUTE + 1000);
    }
    await hit(a, () => 'fresh');
    expect(await b.get('k')).toBe('fresh');
    expect(await fleet.storedKeys(a)).toEqual(fleet.shared ? ['e:k'] : []);
  });

  it.each([
    [0.1, 4 * MINUTE],
    [0.0001, 1000],
  ])(
    'aborts a refresh after %d of the unjittered lifetime, and at least a second',
    async (timeoutFraction, timeout) => {
      const { fleet, a } = await setUp(provider, { jitter: '1m', rehydrate: { threshold: 0.5, timeoutFraction } });
      await a.set('k', 'old');
      await fleet.elapse(21 * MINUTE);
      const started = gate<AbortSignal>();
      await a.getOrAdd('k', ({ signal }) => (started.open(signal), gate().wait()));
      const signal = await started;
      fleet.time.advance(timeout - 1);
      expect(signal.aborted).toBe(false);
      fleet.time.advance(1);
      expect([signal.aborted, await a.get('k')]).toEqual([true, 'old']);
    },
  );

  it('refreshes the due keys of a batch in one loader call', async () => {
    const { fleet, a, b, idle } = await setUp(provider);
    await a.setMany([1, 2, 3].map((id) => [id, 'old'] as const));
    await fleet.elapse(30 * MINUTE);
    await a.set(2, 'young');
    await fleet.settle();
    const loader = jest.fn((ids: number[]) => new Map(ids.map((id) => [id, 'fresh'])));
    expect([...(await b.getOrAddMany([1, 2, 3], loader)).values()]).toEqual(['old', 'young', 'old']);
    await idle();
    expect(loader.mock.calls.map(([ids]) => ids)).toEqual([[1, 3]]);
    expect(await a.getMany([1, 2, 3])).toEqual(['fresh', 'young', 'fresh']);
  });

  it.each([
    ['remove', (cache: Cache) => cache.remove('k'), undefined],
    ['set', (cache: Cache) => cache.set('k', 'newer'), 'newer'],
    ['invalidateTag', (cache: Cache) => cache.invalidateTag('t'), undefined],
    ['clear', (cache: Cache) => cache.clear(), undefined],
  ] as const)('loses to a %s that lands while it loads', async (_, invalidate, expected) => {
    const { fleet, a, b, hit, idle } = await setUp(provider);
    await a.set('k', 'old', { tags: ['t'] });
    await fleet.elapse(30 * MINUTE);
    const source = gate<string>();
    await hit(a, source.wait);
    await source.reached;
    await invalidate(b);
    source.open('read before the change');
    await idle();
    expect([await a.get('k'), await b.get('k')]).toEqual([expected, expected]);
  });
});

describe('a rehydration on memory that times out', () => {
  it('lets a caller who has joined it load for itself', async () => {
    const policy: CachePolicy = { ttl: '4s', rehydrate: { timeoutFraction: 0.5 }, lock: { wait: '10s' } };
    const { fleet, a, hit, idle } = await setUp('memory', policy);
    await a.set('k', 'old');
    await fleet.elapse(3000);
    const hung = gate<string>();
    await hit(a, hung.wait);
    await hung.reached;
    await fleet.elapse(1500);
    const loader = jest.fn(() => 'own');
    const joined = a.getOrAdd('k', loader);
    await idle();
    expect(loader).not.toHaveBeenCalled();

    const [value] = await Promise.all([joined, fleet.elapse(500)]);
    expect(value).toBe('own');
  });
});

describe.each(SHARED_PROVIDERS)('rehydration by four processes on %s', (provider) => {
  it.each(LOADING_KINDS)('refreshes a %s in one of them', async (kind) => {
    const { fleet, a, all, idle } = await setUp(provider, {}, kind, 4);
    await write(a, 'k', 0);
    const loader = counter();
    for (const round of [1, 2]) {
      await Promise.all(all.map((cache) => read(cache, 'k')));
      await fleet.elapse(30 * MINUTE);
      await Promise.all([...all, ...all].map((cache) => load(cache, 'k', loader)));
      await idle();
      expect(await Promise.all(all.map((cache) => load(cache, 'k', loader)))).toEqual(all.map(() => round));
      expect(loader).toHaveBeenCalledTimes(round);
    }
  });
});
