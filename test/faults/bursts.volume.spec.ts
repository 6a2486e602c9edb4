import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { hears, keysUpTo, LONG_TIMEOUT, type Node, useFleet } from './fleet.js';

// A burst takes seconds of CPU, and several times as long on a busy machine.
jest.setTimeout(120_000);

const fleet = useFleet();

describe('a burst is not an outage', () => {
  it.each([
    ['in one tick', {}, ['k99998']],
    // A load is rightly not stored once Redis has taken half of the timeout, or its lease has run out. With the
    // defaults, that depends on the speed of the machine.
    [
      'whose loads are stored, given the time',
      { timeout: '2m', policy: { lock: { expiry: '10m' } } },
      ['k0', 'k99990', 'k99998'],
    ],
  ])('with 100,000 calls %s', async (_, options, stored) => {
    const [a, b] = await fleet.pair(options);
    const keys = keysUpTo(100_000);
    const calls = keys.map((key, index) => {
      if (index % 10 === 0) return a.items.getOrAdd(key, () => true);
      return index % 2 === 0 ? a.items.set(key, true) : a.items.get(key).then((value) => value === undefined);
    });
    expect(new Set(await Promise.all(calls))).toEqual(new Set([true]));

    await hears(b, a);
    expect(await b.items.getMany(stored)).toEqual(stored.map(() => true));
    expect([...a.logs, ...b.logs, ...b.eventsOf('gap')]).toEqual([]);
  });

  it.each<[string, (node: Node, name: string) => Promise<unknown>]>([
    ['hasMember', ({ groups }, name) => groups.hasMember('large', name)],
    ['getField', ({ rows }, name) => rows.getField('large', name)],
  ])('with 100,000 calls of %s on one large key', async (_, read) => {
    const [a, b] = await fleet.pair();
    const names = keysUpTo(1000);
    await a.groups.addMany('large', names);
    await a.rows.set('large', Object.fromEntries(names.map((name) => [name, true])));
    await hears(b, a);
    const calls = Array.from({ length: 100_000 }, (_, index) => read(b, names[index % names.length]!));

    expect(new Set(await Promise.all(calls))).toEqual(new Set([true]));
    expect(b.logs).toEqual([]);
  });

  it('with 20,000 pops in one tick, and a call that comes behind them', async () => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT });
    const members = keysUpTo(20_000);
    await node.groups.addMany('queue', members);
    const pops = members.map(() => node.groups.pop('queue'));
    await nextTurn();

    expect(await node.items.set('k', 1)).toBe(true);
    expect(new Set(await Promise.all(pops)).size).toBe(members.length);
    expect(node.logs).toEqual([]);
  });

  it('with a setMany of many tags, behind which a call waits its turn', async () => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
    const burst = node.proxy.holdRequests('command');
    const entries = keysUpTo(13_000).map((key) => [key, 1] as const);
    void node.items.setMany(entries, { tags: keysUpTo(100) });
    await burst.reached;

    expect(await Promise.race([node.rows.set('k', { field: 1 }), nextTurn('waiting')])).toBe('waiting');
    expect(node.logs).toEqual([]);
    // Spares Redis over a million tag entries.
    burst.strand();
  });
});
