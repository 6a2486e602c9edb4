import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { eventually, gate, startProcess } from '../rig/index.js';
import { compilePrograms } from './compile-programs.js';
import { keysUpTo, LONG_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(120_000);

describe('a writer that is killed between its commit and its invalidations', () => {
  let program: string;
  beforeAll(async () => void (program = await compilePrograms()));

  const KEYS = ['evicted', 'put', 'removed', 'written', 'tagged'];
  async function killWriter() {
    fleet.appName = 'program';
    const node = await fleet.node();
    const child = await startProcess(process.execPath, [program, 'writer', fleet.redis.url], { ready: /committed\n/ });
    for (const key of KEYS) await node.items.getOrAdd(key, () => 'old', { tags: key === 'tagged' ? ['tag'] : [] });
    await node.rows.getOrAdd('k', () => ({ row: 'old' }), { tags: ['tenant'] });
    await node.items.set('bystander', 'kept');
    await node.rows.set('merged', { changed: 'old', removed: 'old', bystander: 'kept' });
    await child.kill();
    return node;
  }
  const expectCarriedOut = ({ items, rows }) =>
    eventually(async () => {
      expect([await rows.get('k'), ...(await items.getMany([...KEYS, 'bystander']))]).toEqual([
        ...Array(6).fill(undefined),
        'kept',
      ]);
      expect(await rows.get('merged')).toEqual({ bystander: 'kept' });
      expect(await fleet.redis.client.keys('*@intents*')).toEqual([]);
    }, 20_000);

  it('has them made by a survivor', async () => {
    await expectCarriedOut(await killWriter());
  });

  it('has them made by the next process to start', async () => {
    await (await killWriter()).close();
    await expectCarriedOut(await fleet.node());
  });
});

describe('a transaction', () => {
  it('that touches more keys than it can remember clears the cache at its end', async () => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'memory' } });
    const held = gate();
    const running = node.factory.transaction(() =>
      node.items.removeMany([...keysUpTo(100_000), 'last']).then(held.wait),
    );
    await held.reached;
    await node.items.getOrAdd('last', () => 'old');
    held.open();
    await running;
    expect(await node.items.get('last')).toBeUndefined();
  });
});
