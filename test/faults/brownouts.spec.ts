// These run on real time, as a slow network does. They assert on what happens and in which order, never on how fast.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { eventually, gate } from '../rig/index.js';
import { hears, keysUpTo, LONG_TIMEOUT, SHORT_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(60_000);

describe('replies that trickle', () => {
  it('leave reads to their loaders and L1 hits alone, and health names the cause', async () => {
    const [a, b] = await fleet.pair({ timeout: SHORT_TIMEOUT });
    await b.items.setMany(keysUpTo(200).map((key) => [key, 'x'.repeat(1000)]));
    await hears(a, b);
    await a.items.set('hot', 'held');
    // The replies would take 100 s.
    a.proxy.throttle(2000, 'replies');
    const reads = Promise.all(keysUpTo(200).map((key) => a.items.getOrAdd(key, () => 'loaded')));
    expect(await Promise.race([a.items.get('hot'), nextTurn('waited')])).toBe('held');
    expect(new Set(await reads)).toEqual(new Set(['loaded']));
    expect(a.health()).toMatchObject({
      redis: 'degraded',
      servers: [{ up: true, cause: expect.stringMatching(/^slow/) }],
    });
    expect(a.complaints()).toEqual([expect.stringContaining('is slow')]);
    expect(await Promise.race([a.items.getOrAdd('next', () => 'loaded'), nextTurn('waited')])).toBe('loaded');
    await a.restore();
    expect(await a.items.set('k', 1)).toBe(true);
  });

  it('do not keep a small call waiting behind a large value, which gets through', async () => {
    const [a, b] = await fleet.pair({ timeout: SHORT_TIMEOUT, policy: { provider: 'redis' } });
    await b.items.setMany([
      ['large', 'x'.repeat(3e6)],
      ['small', 1],
    ]);
    a.proxy.throttle(1.25e6, 'replies');
    const large = a.items.get('large').then((value) => (value as string).length);
    await nextTurn();
    expect(await Promise.race([large, a.items.get('small')])).toBeUndefined();
    expect(await large).toBe(3e6);
  });
});

describe('a large write through a link of 10 Mbit/s', () => {
  it.each([
    ['value', ({ items }) => items.set('k', 'x'.repeat(3e6))],
    ['hash', ({ rows }) => rows.set('k', Object.fromEntries(keysUpTo(30).map((key) => [key, 'x'.repeat(1e5)])))],
  ])('of a %s is no outage, and a small call behind it gives up first', async (_, write) => {
    const node = await fleet.node({ timeout: SHORT_TIMEOUT });
    node.proxy.throttle(1.25e6);
    const writing = write(node);
    expect(await Promise.race([writing, node.items.get('small')])).toBeUndefined();
    expect([await writing, node.eventsOf('connection'), node.health().undeliveredInvalidations]).toEqual([true, [], 0]);
  });
});

describe('a pause of Redis that outlasts the timeout', () => {
  async function pause(node) {
    await fleet.redis.pause();
    await node.items.get('notices the pause');
    await eventually(() => node.health().redis === 'down');
  }

  it.each([0, 4900])('costs no load of 3,000 hot keys, when it starts %i ms into the cadence', async (phase) => {
    const node = await fleet.node({ timeout: SHORT_TIMEOUT });
    const loader = jest.fn(() => 1);
    const readAll = () => Promise.all(keysUpTo(3000).map((key) => node.items.getOrAdd(key, loader)));
    await readAll();
    await node.advance(60_000);
    for (let passed = 0; passed < phase; passed += 700) await readAll().then(() => node.advance(700));
    await pause(node);
    for (const step of [500, 500, 500]) await readAll().then(() => node.time.advance(step));
    await fleet.redis.resume();
    await readAll();
    await node.inStep();
    await readAll();
    expect(loader).toHaveBeenCalledTimes(3000);
  });

  it('leaves no lock behind for a miss whose lease was granted too late', async () => {
    const options = { timeout: SHORT_TIMEOUT, policy: { lock: { expiry: '10m' } } };
    const [a, b] = await fleet.pair(options);
    // After a few misses, a miss asks for its lease at once.
    for (const key of keysUpTo(5)) await a.items.getOrAdd(key, () => 1);
    const reply = a.proxy.holdReplies('command', 'lease ');
    expect(await a.items.getOrAdd('k', () => 'from a')).toBe('from a');
    expect(await fleet.redis.client.exists(fleet.key('@items:k:k'))).toBe(1);
    await reply.release();
    expect(await b.items.getOrAdd('k', () => 'from b')).toBe('from b');
  });
});

describe('a key that is invalidated all the time', () => {
  it('does not keep a waiter behind one lock after another', async () => {
    const [a, b] = await fleet.pair({ policy: { lock: { expiry: '10m' } } });
    let answer: unknown;
    let rounds = 0;
    for (; answer === undefined && rounds < 20; rounds++) {
      // The removal and the next lease arrive together, so the waiter never finds the key free.
      const holding = gate();
      for (const key of keysUpTo(3)) await a.items.getOrAdd([rounds, key], () => 1);
      void a.items.remove('k');
      void a.items.getOrAdd('k', holding.wait);
      await holding.reached;
      if (rounds === 0) void b.items.getOrAdd('k', () => 'own').then((value) => (answer = value));
      for (const _ of [1, 2]) await b.settle();
    }
    expect([answer, rounds <= 4]).toEqual(['own', true]);
  });
});

it('one large value does not make the small reads after it take more commands', async () => {
  const { items } = await fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
  await items.setMany([['large', 'x'.repeat(600_000)], ...keysUpTo(5000).map((key) => [key, 1] as const)]);
  await items.get('large');
  const reads = await fleet.count('mget');
  await Promise.all(keysUpTo(5000).map((key) => items.get(key)));
  expect(await reads()).toBeLessThanOrEqual(22);
});

describe('a brief cut', () => {
  it.each([
    ['merge', ({ rows }) => rows.set('k', { changed: 'new', added: 1 }, { mode: 'merge' })],
    ['removeFields', ({ rows }) => rows.removeFields('k', ['changed'])],
  ])('during a %s leaves the confirmed fields of a hash, and lets a loader make it whole', async (_, change) => {
    const [a, b] = await fleet.pair();
    await a.rows.set('k', { kept: 1, changed: 'old' }, { metadata: { etag: 1 } });
    await a.cut();
    expect(await change(a)).toBe(false);
    await a.restore();
    await hears(b, a);
    for (const { rows } of [a, b])
      expect(await rows.getEntry('k')).toMatchObject({ value: { kept: 1 }, metadata: { etag: 1 } });
    expect([await b.rows.get('k'), await b.rows.getOrAdd('k', () => ({ loaded: 1 }))]).toEqual([
      { kept: 1 },
      { loaded: 1 },
    ]);
  });
});

describe('health', () => {
  it.each([
    ['full', () => fleet.redis.client.config('SET', 'maxmemory', 1)],
    ['refused', () => fleet.allow('-@scripting')],
  ])('is degraded while calls are turned away, and says "%s"', async (reason, cause) => {
    const node = await fleet.node({ user: await fleet.user() });
    await cause();
    expect(await node.items.set('k', 1)).toBe(false);
    expect(node.health()).toMatchObject({
      redis: 'degraded',
      servers: [{ up: true, cause: expect.stringMatching(`^${reason}`) }],
    });
  });
});

describe('with PUBLISH refused and SUBSCRIBE allowed', () => {
  it.each(['from the start', 'later'])(
    '%s, topics poll at the fast cadence, and a warning names the cause',
    async (when) => {
      const user = await fleet.user(...(when === 'later' ? [] : ['-publish']));
      const [a, b] = await fleet.pair({ user, fault: when === 'later' ? undefined : () => {} });
      await fleet.allow('-publish');
      await a.items.set('k', 'old');
      await b.advance(5000);
      for (const node of [a, b]) {
        await eventually(() =>
          expect(node.complaints()).toContainEqual(
            expect.stringMatching(`${node.proxy.port} .*PUBLISH.*poll without a doorbell`),
          ),
        );
        expect(node.topicHealth()).toMatchObject({ doorbellLive: false, pollInterval: 250 });
      }
      expect(await b.items.get('k')).toBe('old');
      await a.items.set('k', 'new');
      await b.advance(250);
      expect(await b.items.get('k')).toBe('new');
    },
  );
});
