// Promise 2, for what a process goes on serving and building while it hears nothing from Redis.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { eventually, gate } from '../rig/index.js';
import { heldLoader, LONG_TIMEOUT, type Node, SHORT_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet();
const TAGGED = { tags: ['t'] };
const memoryOf = ({ factory }: Node, policy = {}) =>
  factory.get({ name: 'near', policy: { provider: 'memory', ...policy } });

describe('a memory cache, whose tags other processes can invalidate,', () => {
  async function setUp(options = {}) {
    const node = await fleet.node({ timeout: SHORT_TIMEOUT, ...options });
    const near = memoryOf(node);
    await near.set('plain', 1);
    await near.set('tagged', 1, TAGGED);
    await near.getOrAdd('page', () => near.get('tagged'));
    if (!('fault' in options)) await node.inStep();
    const missPoll = async () => {
      node.time.advance(5000 + SHORT_TIMEOUT);
      await eventually(() => near.peek('tagged') === undefined);
    };
    return { node, near, missPoll, read: () => near.getMany(['plain', 'tagged', 'page']) };
  }

  it.each([
    ['is cut', (node: Node) => node.cut()],
    ['is silent', (node: Node) => node.proxy.stall()],
  ])('drops what is tagged at each poll that it misses, when the link %s', async (_, strike) => {
    const { node, near, missPoll, read } = await setUp();
    await strike(node);
    expect(await read()).toEqual([1, 1, 1]);
    await missPoll();
    expect(await read()).toEqual([1, undefined, undefined]);
    await near.set('tagged', 2, TAGGED);
    expect(await near.get('tagged')).toBe(2);
    await missPoll();
  });

  it('does so when it has never reached Redis', async () => {
    const { missPoll, read } = await setUp({ fault: (proxy) => proxy.cut() });
    await missPoll();
    expect(await read()).toEqual([1, undefined, undefined]);
  });

  it('does so when its poll waits behind a large value', async () => {
    const { node, missPoll } = await setUp();
    const far = node.factory.get({ name: 'far', policy: { provider: 'redis' } });
    await far.set('large', randomBytes(4_000_000));
    node.proxy.throttle(300_000, 'replies');
    const reading = far.get('large');
    await missPoll();
    expect(node.health().redis).toBe('up');
    node.proxy.restore();
    expect(await reading).toHaveLength(4_000_000);
  });

  it('does not wait for a poll past the bound in an outage, however few turns the event loop has had', async () => {
    const { node, near } = await setUp({ timeout: LONG_TIMEOUT });
    await node.cut();
    node.time.advance(5000 + LONG_TIMEOUT);
    await eventually(() => near.peek('tagged') === undefined);
  });

  it('needs only a few long turns of the event loop to give up on a silent link', async () => {
    const { node, near } = await setUp({ timeout: LONG_TIMEOUT });
    node.proxy.stall();
    node.time.advance(5000);
    await eventually(() => (node.time.advance(LONG_TIMEOUT / 4), near.peek('tagged') === undefined), 5000);
    node.proxy.restore();
  });

  it('loses nothing to a step of the clock, which brings no poll nearer', async () => {
    const node = await fleet.node({ timeout: SHORT_TIMEOUT });
    await node.advance(2000);
    const near = memoryOf(node);
    await near.set('tagged', 1, TAGGED);
    await node.inStep();
    await node.advance(3000);
    node.time.setTime(node.time.now() + 10_000);
    for (const step of [2000, 100]) {
      await node.advance(step);
      // Only real time can show that nothing comes of it.
      await sleep(1.5 * SHORT_TIMEOUT);
    }
    expect(near.peek('tagged')).toBe(1);
  });

  it('costs no poll of its own', async () => {
    const { node } = await setUp();
    const reads = await fleet.count('xread');
    for (let polls = 0; polls < 5; polls++) await node.advance(5000);
    expect(await reads()).toBe(5);
  });

  it('stores no tagged load or held write that began before, but those without tags', async () => {
    const { node, near, missPoll } = await setUp();
    await node.cut();
    const [tagged, plain, commit] = [heldLoader(1), heldLoader(1), gate()];
    const running = [
      near.getOrAdd('a', tagged.load, { tags: () => ['t'] }),
      near.getOrAdd('b', plain.load),
      node.factory.transaction(() => Promise.all([near.set('c', 1, TAGGED), near.set('d', 1)]).then(commit.wait)),
    ];
    await Promise.all([tagged.reached, plain.reached, commit.reached]);
    await missPoll();
    [tagged, plain].forEach(({ release }) => release());
    commit.open();
    await Promise.all(running);
    expect(await near.getMany(['a', 'b', 'c', 'd'])).toEqual([undefined, 1, undefined, 1]);
  });

  it('loses nothing to a pause of the process, a new topic, or a cut between two polls', async () => {
    const { node, read } = await setUp();
    await node.cut();
    await node.restore();
    node.time.advance(60_000);
    node.factory.get({ name: 'late', policy: { topic: 'other' } });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1.5 * SHORT_TIMEOUT);
    // Only real time can show that nothing comes of it.
    await sleep(1.5 * SHORT_TIMEOUT);
    expect(await read()).toEqual([1, 1, 1]);
  });
});

it('a page is as old as the stale answer that it was built from', async () => {
  const [a, b] = await fleet.pair();
  const [near, pages] = [memoryOf(b, { staleIfError: '1m' }), b.factory.get({ name: 'pages' })];
  const page = (load) => pages.getOrAdd('page', () => near.getOrAdd('part', load, { ttl: 1000 }));
  await near.getOrAdd('part', () => b.items.getOrAdd('price', () => 'old'), { ttl: 1000 });
  await b.cut();
  await a.items.remove('price');
  await b.advance(4000);
  expect(await page(() => Promise.reject(new Error('down')))).toBe('old');
  await b.advance(4000);
  expect(await page(() => 'new')).toBe('new');
});
