import { describe, expect, it } from '@jest/globals';
import { createTestCache, FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { eventually, gate } from '../rig/index.js';
import { hears, heldLoader, keysUpTo, LONG_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });

describe('a load that has been overtaken by a second one', () => {
  it.each(['memory', 'multilayer'])('does not replace its value on %s', async (provider) => {
    const policy = { lock: { wait: '1s' } };
    const node = provider === 'memory' ? undefined : await fleet.node({ policy });
    const time = node?.time ?? new FakeTimeProvider();
    const cache = node?.items ?? createTestCache({ policy }, { time });
    const slow = heldLoader('older');
    const first = cache.getOrAdd('k', slow.load);
    await slow.reached;
    time.advance(1000);
    expect(await cache.getOrAdd('k', () => 'newer')).toBe('newer');
    slow.release();
    expect([await first, await cache.get('k')]).toEqual(['older', 'newer']);
  });
});

describe('a key that Redis evicts and another process loads anew', () => {
  it.each(['is on its way', 'has come'])('goes in both versions with a removal (the reply %s)', async (when) => {
    const [a, b] = await fleet.pair({ timeout: LONG_TIMEOUT });
    await a.items.getOrAdd('k', () => 'older');
    await hears(b, a);
    const reply = b.proxy.holdReplies('command');
    const reading = b.items.get('k');
    await reply.reached;
    if (when === 'has come') await reply.release().then(() => reading);
    await fleet.redis.client.del(fleet.key('@items:e:k'));
    const loader = await fleet.node();
    await loader.items.getOrAdd('k', () => 'newer');
    await loader.items.remove('k');
    for (const node of [a, b]) await hears(node, loader);
    await reply.release();
    expect([await reading, await a.items.get('k'), await b.items.get('k')]).toEqual(['older', undefined, undefined]);
  });
});

describe.each([3, 300, 3000])(
  'a read of %i items does not see a change that is made after it in the same tick',
  (size) => {
    const keys = keysUpTo(size);

    it('in a hash', async () => {
      const { rows } = await fleet.node({ policy: { provider: 'redis' } });
      await rows.set('k', Object.fromEntries(keys.map((key) => [key, 'old'])));
      const [all, some] = await Promise.all([
        rows.get('k'),
        rows.getFields('k', keys),
        rows.set('k', { k0: 'new' }, { mode: 'merge' }),
      ]);
      expect([all!.k0, some!.k0, await rows.getField('k', 'k0')]).toEqual(['old', 'old', 'new']);
    });

    it('in a set', async () => {
      const [a, b] = await fleet.pair();
      await a.groups.addMany('k', keys);
      await hears(b, a);
      const [members] = await Promise.all([b.groups.members('k'), b.groups.add('k', 'later')]);
      expect([members.length, await b.groups.count('k')]).toEqual([size, size + 1]);
    });
  },
);

describe('a cache that is in use under two topics', () => {
  const under = async (topic: string) => {
    const { factory, time } = await fleet.node();
    const policy = { topic };
    const caches = {
      values: factory.get({ name: 'v', policy }),
      sets: factory.get({ name: 's', kind: 'set', policy }),
    };
    await eventually(() => factory.health().topics[topic]!.current && factory.health().topics[topic]!.doorbellLive);
    return { ...caches, time };
  };

  it.each([
    ['remove', (cache) => cache.remove('k')],
    ['invalidateTag', (cache) => cache.invalidateTag('tag')],
    ['clear', (cache) => cache.clear()],
  ])('has %s reach both, also from a process that started first', async (_, invalidate) => {
    const [a, b] = [await under('a'), await under('b')];
    for (const [writer, reader] of [
      [a, b],
      [b, a],
    ]) {
      await reader.values.getOrAdd('k', () => 'old', { tags: ['tag'] });
      await invalidate(writer.values);
      await eventually(async () => (await reader.values.get('k')) === undefined);
    }
  });

  it('has one set for both', async () => {
    const [a, b] = [await under('a'), await under('b')];
    await a.sets.add('k', 1);
    await eventually(() => b.sets.hasMember('k', 1));
    await a.sets.remove('k');
    await eventually(async () => (await b.sets.count('k')) === 0);
  });

  it('drops its copies once the registry, which sent it the news, has been lost', async () => {
    const [a, b] = [await under('a'), await under('b')];
    await b.values.set('k', 'old');
    await fleet.redis.client.del(fleet.key('@head'));
    await a.values.remove('k');
    b.time.advance(5000);
    await eventually(async () => (await b.values.get('k')) === undefined);
  });
});

describe('what reaches Redis', () => {
  it('declares every key, has no brace of a user, and stays within what hosted services take', async () => {
    const monitor = await fleet.redis.client.monitor();
    const problems: string[] = [];
    const last = gate();
    let declared = new Set<string>();
    monitor.on('monitor', (_, args: string[], source) => {
      const keys = args.filter((arg) => arg.startsWith(`${fleet.appName}:{`) && !arg.includes('doorbell'));
      if (/^eval/i.test(args[0]!)) declared = new Set(args.slice(3, 3 + Number(args[2])));
      if (source === 'lua' && keys.some((key) => !declared.has(key))) problems.push(`undeclared in ${args[0]}`);
      if (keys.some((key) => /[{}]/.test(key.replace('{0}', '')))) problems.push(`a brace in ${args[0]}`);
      if (args.length > 4000 || args.join('').length > 8e6 || /^time$/i.test(args[0]!))
        problems.push(`${args[0]} of ${args.length}`);
      if (args[0] === 'echo') last.open();
    });
    const { items, rows, groups } = await fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
    const keys = keysUpTo(600).map((key) => `{${key}}`);
    const fields = Object.fromEntries(keysUpTo(12).map((key) => [key, key]));
    const writes = await Promise.all([
      ...keys.map((key) => rows.set(key, fields, { tags: [key] })),
      ...keys.map((key) => rows.set(key, fields, { mode: 'merge', tags: ['{more}'] })),
      ...keys.map((key) => items.getOrAdd(key, () => true, { tags: [key] })),
      ...keys.map((key) => groups.add(key, key)),
      rows.set('large', Object.fromEntries(keysUpTo(100).map((key) => [key, 'x'.repeat(100_000)]))),
      items.invalidateTag('{k1}'),
    ]);
    await fleet.redis.client.echo('last');
    await last;
    monitor.disconnect();
    expect([new Set(writes), problems]).toEqual([new Set([true]), []]);
  });

  it.each([
    ['invalidateTag', ({ items }) => items.invalidateTag('tag')],
    ['clear', ({ items }) => items.clear()],
  ])('for %s is the same few commands for 10 entries as for 5,000', async (_, invalidate) => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT });
    const commandsFor = async (count: number) => {
      await node.items.setMany(
        keysUpTo(count).map((key) => [key, 1]),
        { tags: ['tag'] },
      );
      // The sweep that follows a clear works in the background.
      const sweep = node.proxy.holdRequests('command', '@lock:');
      const commands = await fleet.count('unlink', 'get', 'getrange', 'pttl', 'set', 'hset', 'xadd', 'scan');
      await invalidate(node);
      const counted = await commands();
      await sweep.release();
      await eventually(async () => !(await fleet.redis.client.hexists(fleet.key('@head'), 'sweep:items')));
      await node.settle();
      return counted;
    };
    expect(await commandsFor(10)).toBe(await commandsFor(5000));
  });
});
