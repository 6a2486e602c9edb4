import { describe, expect, it } from '@jest/globals';
import { keysUpTo, type Node, useFleet } from './fleet.js';

const fleet = useFleet();

describe.each(['multilayer', 'memory'] as const)('localMaxBytes on %s', (provider) => {
  const long = (entry: number) => keysUpTo(20).map((name) => `${entry}${name}`.padEnd(4000, '.'));

  it.each([
    ['tags', ({ items }: Node, entry: number) => items.set(entry, 1, { tags: long(entry) })],
    [
      'the keys of sources',
      ({ items }: Node, entry: number) => items.getOrAdd(entry, () => items.getMany(long(entry))),
    ],
  ])('counts %s', async (_, store) => {
    const node = await fleet.node({ policy: { provider, localMaxBytes: 400_000 } });
    for (let entry = 0; entry < 20; entry++) await store(node, entry);
    expect(node.items.stats().entries).toBeGreaterThan(0);
    expect(node.items.stats().entries).toBeLessThanOrEqual(5);
  });
});
