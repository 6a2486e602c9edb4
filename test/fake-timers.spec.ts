import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { closeAll, eventually, gate, startRedis } from './rig/index.js';
import { expectInStep, healthy, problemsOf, range, startNode } from './topology/support.js';

afterEach(async () => {
  jest.useRealTimers();
  await closeAll();
});

describe.each(['before', 'after'])("jest's fake timers, from %s start-up", (when) => {
  async function start(url, options = {}) {
    if (when === 'before') jest.useFakeTimers();
    const shared = { options: { appName: 'shop', ...options } };
    const pair = [await startNode(url, shared), await startNode(url, shared)];
    if (when === 'after') jest.useFakeTimers();
    return pair;
  }

  it('leave calls, bursts, locks, events and shutdown working', async () => {
    const [a, b] = await start((await startRedis()).url);
    const [rows, others] = [a.cache('rows'), b.cache('rows')];
    expect([await rows.getOrAdd('a', () => 1), await others.get('a'), await rows.set('b', 2)]).toEqual([1, 1, true]);
    expect(await Promise.all(range(3000).map((key) => rows.getOrAdd(key, () => key)))).toEqual(range(3000));
    await expectInStep(a, b);

    const slow = gate();
    const first = rows.getOrAdd('slow', slow.wait);
    await slow.reached;
    const second = others.getOrAdd('slow', () => 'second');
    slow.open('first');
    expect([await first, await second]).toEqual(['first', 'first']);

    const heard = [];
    b.topic('orders').events$.subscribe((order) => void heard.push(order));
    await eventually(async () => (await a.topic('orders').publish(1), heard.length > 0));
    expect(await rows.clear()).toBe(true);
    await Promise.all([a.close(), b.close()]);
    expect([problemsOf(a), problemsOf(b)]).toEqual([[], []]);
  });

  it('leave an outage and its end to be noticed', async () => {
    const redis = await startRedis();
    const [a, b] = await start(redis.url, { timeout: 500 });
    await redis.pause();
    expect(await a.cache('rows').remove(1)).toBe(false);
    await redis.resume();
    await healthy(a, b);
    await expectInStep(a, b);
  });

  it('leave polls running, also once they are gone', async () => {
    const [a, b] = await start((await startRedis()).url, { streams: { notifyEnabled: false } });
    await expectInStep(a, b);
    jest.runAllTimers();
    jest.useRealTimers();
    await expectInStep(a, b);
  });
});
