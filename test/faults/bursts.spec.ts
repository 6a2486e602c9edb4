import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { eventually } from '../rig/index.js';
import { keysUpTo, LONG_TIMEOUT, SHORT_TIMEOUT, useFleet } from './fleet.js';

// A burst takes seconds of CPU, and several times as long on a busy machine.
jest.setTimeout(120_000);

const fleet = useFleet();

describe('a burst is not an outage', () => {
  it('nor is an event loop that stalls for longer than the timeout', async () => {
    const node = await fleet.node({ timeout: SHORT_TIMEOUT });
    const reply = node.proxy.holdReplies('command');
    const writing = node.items.set('k', 1);
    await reply.reached;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * SHORT_TIMEOUT);
    await nextTurn();
    await reply.release();

    expect(await writing).toBe(true);
    expect(node.logs).toEqual([]);
  });
});

describe('calls that are made in one tick', () => {
  it('keep their order on one key', async () => {
    const { items } = await fleet.node({ policy: { provider: 'redis' } });
    const calls = [
      items.set('k', 1),
      items.get('k'),
      items.remove('k'),
      items.get('k'),
      items.set('k', 2),
      items.get('k'),
    ];
    expect(await Promise.all(calls)).toEqual([true, 1, true, undefined, true, 2]);
  });

  it('go as one script, one stream entry and one read when they are for different keys', async () => {
    const { items } = await fleet.node({ policy: { provider: 'redis' } });
    const length = () => fleet.redis.client.xlen(fleet.key('default:invalidations'));
    const [scripts, reads, before] = [await fleet.count('eval', 'evalsha'), await fleet.count('mget'), await length()];
    await Promise.all(keysUpTo(10).flatMap((key) => [items.set(key, 1), items.get(`other ${key}`)]));
    expect([await scripts(), await reads(), await length()]).toEqual([1, 1, before + 1]);
  });

  it('go as a few plain commands when there are a thousand reads', async () => {
    const { items } = await fleet.node();
    const [scripts, reads] = [await fleet.count('eval', 'evalsha'), await fleet.count('mget')];
    await Promise.all(keysUpTo(1000).map((key) => items.get(key)));
    expect(await scripts()).toBe(0);
    expect(await reads()).toBeLessThanOrEqual(10);
  });
});

describe('clear', () => {
  it('empties its own cache alone, with no FLUSH or KEYS', async () => {
    const { factory } = await fleet.node({ defaultPolicy: { provider: 'redis' } });
    const [user, users] = [factory.get('user'), factory.get('users')];
    const { client } = fleet.redis;
    await Promise.all([user.set('k', 1), users.set('k', 2), client.set('user:k', 'foreign')]);
    const blunt = await fleet.count('flushall', 'flushdb', 'keys');
    await user.clear();
    await eventually(async () => (await client.exists(fleet.key('@user:e:k'))) === 0);

    expect([await user.get('k'), await users.get('k'), await client.get('user:k')]).toEqual([undefined, 2, 'foreign']);
    expect(await blunt()).toBe(0);
  });
});

describe('clear of a set cache', () => {
  it('leaves no copy of a set that its own process has read during the scan', async () => {
    const { groups, proxy } = await fleet.node({ timeout: LONG_TIMEOUT });
    await groups.add('k', 'member');
    const scan = proxy.holdRequests('command', /scan/i);
    const clearing = groups.clear();
    await scan.reached;
    const reading = groups.members('k');
    await nextTurn();
    await scan.release();

    expect([await reading, await clearing]).toEqual([['member'], true]);
    expect(await groups.members('k')).toEqual([]);
  });
});
