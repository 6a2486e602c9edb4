import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { TimeProvider } from 'nestjs-coherent-cache';
import { createTestCache, FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { useFleet } from '../faults/fleet.js';
import { eventually } from '../rig/index.js';

const STEP = 600_000;

function fakeClock() {
  const time = new FakeTimeProvider();
  const step = (by: number) => time.setTime(time.now() + by);
  return { time, now: () => time.now(), step, pass: (by: number) => time.advance(by) };
}

function systemClock() {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
  const step = (by: number) => jest.setSystemTime(Date.now() + by);
  return { time: undefined, now: () => Date.now(), step, pass: (by: number) => jest.advanceTimersByTime(by) };
}

afterEach(() => void jest.useRealTimers());

describe.each([fakeClock, systemClock])('when %p is set back', (clock) => {
  it.each([500, 1000, STEP])('by %i ms, a lifetime keeps its length', async (by) => {
    const { time, step, pass } = clock();
    const cache = createTestCache({}, { time });
    await cache.set('exact', 1, { ttl: '1s' });
    await cache.set('longer', 1, { ttl: 1001 });
    step(-by);
    pass(1000);
    expect(await cache.getMany(['exact', 'longer'])).toEqual([undefined, 1]);
  });

  it('after it was set forward, localTtl keeps its length', async () => {
    const { time, step, pass } = clock();
    const cache = createTestCache({ policy: { localTtl: '1s' } }, { time });
    step(STEP);
    await cache.set('k', 1);
    step(-STEP);
    pass(999);
    expect(await cache.get('k')).toBe(1);
    pass(1);
    expect(await cache.get('k')).toBeUndefined();
  });

  it('dates are those of the new clock', async () => {
    const { time, now, step } = clock();
    const cache = createTestCache({}, { time });
    await cache.set('before', 1, { ttl: 1000 });
    step(-STEP);
    await cache.set('after', 1, { expiresAt: now() + 1000 });
    await cache.getOrAdd('loaded', () => 1, { expiresAt: now() + 1000 });
    for (const key of ['before', 'after', 'loaded']) {
      const dates = [await cache.expiresAt(key), (await cache.getEntry(key))?.expiresAt];
      expect([...dates, await cache.timeToLive(key)]).toEqual([now() + 1000, now() + 1000, 1000]);
    }
  });

  it('a rehydration is due on time', async () => {
    const { time, step, pass } = clock();
    const cache = createTestCache({ policy: { ttl: '10s', rehydrate: { threshold: 0.5 } } }, { time });
    const load = jest.fn(() => 1);
    await cache.getOrAdd('k', load);
    step(-STEP);
    pass(6000);
    await cache.getOrAdd('k', load);
    jest.useRealTimers();
    await eventually(() => load.mock.calls.length === 2);
  });
});

describe('a clock that has only now()', () => {
  class HandClock extends TimeProvider {
    time = Date.UTC(2025, 0, 1);
    now() {
      return this.time;
    }
  }

  it('does not stretch a lifetime by going back', async () => {
    const time = new HandClock();
    const cache = createTestCache({}, { time });
    await cache.set('k', 1, { ttl: '1s' });
    time.time += 1000 - STEP;
    expect(await cache.get('k')).toBeUndefined();
    await cache.set('k', 2, { ttl: '1s' });
    expect(await cache.expiresAt('k')).toBe(time.time + 1000);
  });

  it('may stand still', async () => {
    const { pass } = systemClock();
    const cache = createTestCache({}, { time: new HandClock() });
    await cache.set('k', 1, { ttl: '1s' });
    pass(STEP);
    expect(await cache.get('k')).toBe(1);
  });
});

describe('in front of Redis', () => {
  const fleet = useFleet();

  it('a copy ends on time although the clock is set back', async () => {
    const node = await fleet.node();
    await node.items.set('k', 1, { ttl: '1s' });
    await fleet.redis.client.del(fleet.key('@items:e:k'));
    node.time.setTime(node.time.now() - STEP);
    await node.advance(1000);
    expect(await node.items.get('k')).toBeUndefined();
  });
});
