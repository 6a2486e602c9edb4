import { describe, expect, it, jest } from '@jest/globals';
import { eventually } from '../rig/index.js';
import { keysUpTo, useFleet } from './fleet.js';
import { ageIntents, expectGone, loadOld, openTransaction } from './intents.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(60_000);

async function evict(...patterns: string[]) {
  const { client } = fleet.redis;
  for (const pattern of patterns) await client.del(await client.keys(fleet.key(pattern)));
}

describe('the intents of a process that has died', () => {
  it.each([[['@intents']], [['@intents/*']], [['@intents*']]])('are carried out exactly without %j', async (lost) => {
    const [a, b] = await fleet.pair();
    await openTransaction(a);
    await loadOld(b);
    await a.cut();
    await ageIntents(fleet);
    await evict(...lost);
    await expectGone(b);
    expect(await b.items.get('bystander')).toBe('kept');
    await eventually(async () =>
      expect(String(await fleet.redis.client.hkeys(fleet.key('@head')))).not.toMatch('intent'),
    );
  });

  it.each([[['@intents*']], [['@intents*', '@head']]])(
    'reach a process that starts later, without %j',
    async (lost) => {
      const [a, b] = await fleet.pair();
      await openTransaction(a);
      await loadOld(b);
      await Promise.all([a.cut(), b.close()]);
      await ageIntents(fleet);
      await evict(...lost);
      await expectGone(await fleet.node());
    },
  );

  it('reach a process that only reads, when the head has gone too', async () => {
    const [a, b] = await fleet.pair();
    await openTransaction(a);
    await loadOld(b);
    await a.cut();
    await evict('@intents*', '@head');
    await expectGone(b);
  });

  it('include those from before an eviction', async () => {
    const [a, b] = await fleet.pair();
    const { more } = await openTransaction(a);
    await loadOld(b);
    await evict('@intents*');
    await more('other');
    await a.cut();
    await ageIntents(fleet);
    await expectGone(b);
  });

  it('clear their cache if they were many, and no other', async () => {
    const [a, b] = await fleet.pair();
    await openTransaction(a, [...keysUpTo(2000), 'k']);
    await Promise.all([loadOld(b), b.rows.set('row', { field: 'kept' })]);
    expect((await fleet.redis.client.hvals(fleet.key('@head'))).join().length).toBeLessThan(5000);
    await a.cut();
    await ageIntents(fleet);
    await evict('@intents*');
    await expectGone(b);
    expect(await b.rows.get('row')).toEqual({ field: 'kept' });
  });
});
