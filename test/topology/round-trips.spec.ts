import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { eventually } from '../rig/index.js';
import { hears, keysUpTo, LONG_TIMEOUT, type Node, useFleet } from '../faults/fleet.js';

const fleet = useFleet();
const pagesOf = ({ factory }: Node) => factory.get('pages');

/** Lets each reply through only once the node has stopped for it, and counts those stops. */
async function roundTrips(node: Node, call: () => Promise<unknown>) {
  await node.settle();
  let [count, isDone] = [0, false];
  let replies = node.proxy.holdReplies('command');
  const calling = call().finally(() => (isDone = true));
  for (await Promise.race([calling, replies.reached]); !isDone; await Promise.race([calling, replies.reached])) {
    count++;
    // By the reply to this, Redis has answered all that the node sent together.
    await fleet.redis.client.ping().then(() => nextTurn());
    void replies.release();
    replies = node.proxy.holdReplies('command');
  }
  await replies.release();
  return count;
}

async function warmPair() {
  const [a, b] = await fleet.pair({ timeout: LONG_TIMEOUT });
  for (const node of [a, b]) pagesOf(node);
  for (const node of [a, b, a]) await node.inStep();
  return [a, b];
}

describe.each([
  ['at first', 0],
  ['after a run of misses', 20],
])('%s', (_, misses) => {
  const options = { tags: ['t'] };

  it.each([
    ['a new key', (node: Node) => node.items.remove('other'), 'new'],
    ['a key that was removed', (node: Node) => node.items.remove('k'), 'k'],
    ['a key whose cache was cleared', (node: Node) => node.items.clear(), 'k'],
    ['a key whose tag was invalidated', (node: Node) => node.items.invalidateTag('t'), 'k'],
  ])('a miss on %s takes at most three round trips', async (_what, invalidate, key) => {
    const [a, b] = await warmPair();
    await a.items.getOrAdd('k', () => 'old', options);
    for (const other of keysUpTo(misses)) await b.items.getOrAdd(other, () => 1, options);
    await invalidate(a);
    await hears(b, a);
    expect(await roundTrips(b, () => b.items.getOrAdd(key, () => 'new', options))).toBe(misses ? 2 : 3);
    expect(await a.items.get(key)).toBe('new');
  });
});

it('a miss after a tag that comes from the result takes three', async () => {
  const [a, b] = await warmPair();
  const options = { tags: () => ['t'] };
  await a.items.getOrAdd('k', () => 'old', options);
  await a.items.invalidateTag('t');
  await hears(b, a);
  expect(await roundTrips(b, () => b.items.getOrAdd('k', () => 'new', options))).toBe(3);
  expect(await a.items.get('k')).toBe('new');
});

it.each([1, 10])(
  'a value that is built on %i in L1 takes three when new, four after a change, and two as a hit',
  async (count) => {
    const [a, b] = await warmPair();
    const sources = keysUpTo(count);
    const page = (node: Node) => pagesOf(node).getOrAdd('page', async () => (await node.items.getMany(sources)).join());
    await a.items.setMany(sources.map((key) => [key, 1]));
    await hears(a, b);
    expect(await roundTrips(a, () => page(a))).toBe(3);
    await a.items.set('k0', 2);
    await hears(a, b);
    expect(await roundTrips(a, () => page(a))).toBe(4);
    await hears(b, a);
    expect(await roundTrips(b, () => page(b))).toBe(2);
    expect(pagesOf(b).stats().loads).toBe(0);
  },
);

it('a hit and a write take one', async () => {
  const [a, b] = await warmPair();
  const calls = [() => a.items.set('k', 1), () => a.groups.add('k', 1), () => a.items.remove('other')];
  for (const call of calls) expect(await roundTrips(a, call)).toBe(1);
  await hears(b, a);
  expect(await roundTrips(b, () => b.items.getOrAdd('k', () => 2))).toBe(1);
});

it('a first load that nobody waits for is not announced', async () => {
  const [a] = await warmPair();
  const announcements = await fleet.count('xadd', 'publish');
  await a.items.getOrAdd('k', () => 1);
  await a.rows.getOrAdd('k', () => ({ field: 1 }));
  await pagesOf(a).getOrAdd('page', () => a.items.get('k'));
  expect(await announcements()).toBe(0);
});

it.each([
  ['a few', 1],
  ['very many', 200],
])('a derived value is stored while %s other changes have not been heard of', async (_, count) => {
  const [a, b] = await warmPair();
  await b.items.set('price', 1);
  await hears(b, a);
  b.proxy.dropRings();
  for (const key of keysUpTo(count)) await a.items.remove(key);
  await pagesOf(b).getOrAdd('page', () => b.items.get('price'));
  await eventually(async () => (await pagesOf(a).get('page')) === 1);
});
