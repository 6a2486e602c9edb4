import { describe, expect, it } from '@jest/globals';
import { hears, type Node, useFleet } from '../faults/fleet.js';

const fleet = useFleet();
const LAG = 20_000;

async function settledPair(provider) {
  const pair = await fleet.pair({ policy: { provider, replicaLag: LAG } });
  for (const node of pair) await node.items.getOrAdd('first', () => undefined);
  for (const node of pair) await node.advance(LAG);
  return pair;
}

describe.each(['multilayer', 'redis', 'memory'] as const)('replicaLag on %s', (provider) => {
  const load = (node: Node, key = 'k') => node.items.getOrAdd(key, () => 'old', { tags: () => ['t'] });

  it.each([
    ['key', (node: Node) => node.items.remove('k')],
    ['tag', (node: Node) => node.items.invalidateTag('t')],
    ['cache', (node: Node) => node.items.clear()],
  ])('ends a value that is loaded soon after its %s was invalidated, when the lag is over', async (_, invalidate) => {
    const [a, b] = await settledPair(provider);
    await invalidate(provider === 'memory' ? b : a);
    if (provider !== 'memory') await hears(b, a);
    await b.advance(5000);
    await load(b);
    expect(await b.items.timeToLive('k')).toBeGreaterThan(10_000);
    expect(await b.items.timeToLive('k')).toBeLessThanOrEqual(15_000);
  });

  it('leaves other keys, and later loads, their whole lifetime', async () => {
    const [node] = await settledPair(provider);
    await node.items.remove('k');
    await load(node, 'other');
    await node.advance(LAG);
    await load(node);
    for (const key of ['k', 'other']) expect(await node.items.timeToLive(key)).toBeGreaterThan(LAG);
  });

  it('ends what is built on such a value with it, in a cache and a process without the policy', async () => {
    const [node] = await settledPair(provider);
    await node.items.remove('k');
    await load(node);
    const other = provider === 'memory' ? node : await fleet.node();
    other.time.setTime(node.time.now());
    const pages = other.factory.get({ name: 'pages', policy: { provider } });
    await pages.getOrAdd('outer', () => pages.getOrAdd('inner', () => other.items.get('k')));
    for (const key of ['outer', 'inner']) expect(await pages.timeToLive(key)).toBeLessThanOrEqual(LAG);
  });

  it('takes a process that has just started to have missed an invalidation', async () => {
    const node = await fleet.node({ policy: { provider, replicaLag: LAG } });
    await load(node);
    expect(await node.items.timeToLive('k')).toBeLessThanOrEqual(LAG);
  });
});

it('counts the loads that a transaction keeps from being stored, and says so once', async () => {
  const { factory, items, complaints } = await fleet.node();
  for (const key of ['a', 'b']) await factory.transaction(() => items.getOrAdd(key, () => 1));
  expect([items.stats().uncached, complaints()]).toEqual([2, [expect.stringMatching(/"items".*transaction/)]]);
});
