import { describe, expect, it } from '@jest/globals';
import { parseInfo } from '../rig/index.js';
import { keysUpTo, LONG_TIMEOUT, type Node, useFleet } from './fleet.js';

const fleet = useFleet();

async function commandsFor(job: (node: Node, size: number) => Promise<unknown>, size: number) {
  fleet.appName += size;
  const node = await fleet.node({ timeout: LONG_TIMEOUT });
  const total = async () => Number(parseInfo(await fleet.redis.client.info('stats')).total_commands_processed);
  const before = await total();
  await job(node, size);
  return (await total()) - before;
}

describe('ten times the job takes about ten times the commands', () => {
  const mergeAndInvalidate = ({ factory, rows }: Node, size: number) =>
    factory.transaction(async () => {
      for (const key of keysUpTo(size)) await rows.set(key, { field: 1 }, { mode: 'merge' });
      for (const tag of keysUpTo(size)) await rows.invalidateTag(tag);
    });
  const chain = ({ items }: Node, depth: number): Promise<unknown> =>
    items.getOrAdd(depth, async () => (depth > 0 ? chain({ items } as Node, depth - 1) : 0));
  const chainFromBelow = async ({ items }: Node, depth: number) => {
    for (let link = 0; link < depth; link++) await items.getOrAdd(link, async () => (await items.get(link - 1)) ?? 0);
  };
  const batch = ({ items, factory }: Node, size: number) => {
    const withSource = async (key: string) => [key, await items.getOrAdd(key, () => 1)] as const;
    return factory
      .get('pages')
      .getOrAddMany(keysUpTo(size), async (keys) => new Map(await Promise.all(keys.map(withSource))));
  };

  it.each([
    ['merges and tag invalidations in one transaction', mergeAndInvalidate, 30],
    ['a chain of derived values', chain, 30],
    ['a chain that is built from below', chainFromBelow, 30],
    ['a batch whose loader reads one source for each key', batch, 30],
  ])('for %s', async (_, job, size) => {
    const small = await commandsFor(job, size);
    expect(await commandsFor(job, 10 * size)).toBeLessThan(14 * small);
  });
});
