import { expect } from '@jest/globals';
import { eventually, gate } from '../rig/index.js';
import type { Fleet, Node } from './fleet.js';

/** Opens a transaction that removes these keys and never ends. `more` removes another within it. */
export async function openTransaction(node: Pick<Node, 'factory' | 'items'>, keys = ['k']) {
  const [first, second] = [gate<string>(), gate()];
  void node.factory.transaction(async () => {
    await node.items.removeMany(keys);
    await node.items.remove(await first.wait());
    await second.wait();
  });
  await first.reached;
  return { more: (key: string) => (first.open(key), second.reached) };
}

export async function loadOld({ items }: Pick<Node, 'items'>) {
  await items.getOrAdd('k', () => 'old');
  await items.set('bystander', 'kept');
}

/** As if the owners had been silent for long. */
export async function ageIntents(fleet: Fleet) {
  const { client } = fleet.redis;
  for (const key of [fleet.key('@intents'), fleet.key('@head')]) {
    for (const [field, text] of Object.entries(await client.hgetall(key))) {
      if (key.endsWith('@intents') || field.startsWith('intent:'))
        await client.hset(key, field, text.replace(/^\d+/, '1'));
    }
  }
}

export const expectGone = ({ items }: Pick<Node, 'items'>) =>
  eventually(async () => expect(await items.get('k')).toBeUndefined(), 10_000);
