import { describe, expect, it } from '@jest/globals';
import type { SetCache } from 'nestjs-coherent-cache';
import { useScopes } from '../contract/fleet.js';
import { eventually } from '../rig/index.js';
import {
  expectInStep,
  healthy,
  keysOn,
  problemsOf,
  range,
  RINGS_ONLY,
  startNode,
  startPair,
} from '../topology/support.js';
import { DRAGONFLY, ENTERPRISE, SERVERLESS, startAzure, startService, startWithoutTimeAndInfo } from './services.js';

useScopes();

describe('a user that may not call TIME or INFO', () => {
  it('writes, and sees that Redis has gone back to a snapshot', async () => {
    const { redis, masters } = await startWithoutTimeAndInfo();
    const [server] = masters;
    const [a, b] = await startPair(redis);
    await expectInStep(a, b);
    await server.client.save();
    expect(await a.cache('rows').remove(1)).toBe(true);

    await server.restart({ keepData: true });
    await server.client.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', '-time', '-info');
    await eventually(() => [...a.gaps, ...b.gaps].some(({ rollback }) => rollback));
    await healthy(a, b);
    expect([await a.cache('rows').get(1), await b.cache('rows').get(1)]).toEqual([undefined, undefined]);
  });
});

describe('one endpoint before several shards', () => {
  it('recovers when one shard forgets its scripts, with no failed call', async () => {
    const { redis, imitation } = await startService(SERVERLESS, { partitions: 4 });
    const [a, b] = await startPair(redis, { options: RINGS_ONLY });
    await expectInStep(a, b);
    expect(imitation.scripts.size).toBe(4);
    for (const [round, scripts] of [...imitation.scripts.values()].entries()) {
      scripts.clear();
      expect(await a.cache('rows').setMany(range(100).map((key) => [key, round]))).toBe(true);
      await eventually(async () =>
        expect(new Set(await b.cache('rows').getMany(range(100)))).toEqual(new Set([round])),
      );
    }
    expect(problemsOf(a)).toEqual([]);
  });

  it('keeps keys, tags and names with braces in their slot, where a hash tag runs to the last brace', async () => {
    const { redis, imitation } = await startService(ENTERPRISE);
    const [a, b] = await startPair(redis, { caches: ['{rows}', { name: '{sets}', kind: 'set' }] });
    const keys = ['}', '{a}', { page: 1 }];
    expect(
      await a.cache('{rows}').setMany(
        keys.map((key) => [key, 1]),
        { tags: ['{t}'] },
      ),
    ).toBe(true);
    await a.cache<SetCache>('{sets}').add('{a}', 1);
    expect(await b.cache('{rows}').getMany(keys)).toEqual([1, 1, 1]);
    expect(await a.cache('{rows}').invalidateTag('{t}')).toBe(true);
    await eventually(async () => expect(await b.cache('{rows}').get('}')).toBeUndefined());
    expect(await b.cache('{rows}').getOrAdd('{b}', () => 2)).toBe(2);
    expect(imitation.refusals).toEqual([]);
  });
});

describe('a server with another text for being full', () => {
  it('still takes removals', async () => {
    const { redis, masters } = await startService(DRAGONFLY);
    const [a, b] = await startPair(redis);
    await expectInStep(a, b);
    await masters[0].client.config('SET', 'maxmemory', '1');
    expect(await a.cache('rows').set('more', 1)).toBe(false);
    expect(await a.cache('rows').remove(1)).toBe(true);
    await eventually(async () => expect(await b.cache('rows').get(1)).toBeUndefined());
    expect(problemsOf(a).join()).toContain('Out of memory');
  });
});

describe('a full server that checks memory at each write of a script', () => {
  it.each([
    ['remove', 0, (rows) => rows.remove(1)],
    ['remove', 1, (rows) => rows.remove(1)],
    ['clear', 0, (rows) => rows.clear()],
    ['invalidateTag', 0, (rows) => rows.invalidateTag('t')],
    ['set', 0, (rows) => rows.set(1, 'new')],
    ['set', 2, (rows) => rows.set(1, 'new')],
  ])('has no process serve the old value after %s, with room for %i writes', async (_, room, change) => {
    const { redis, imitation } = await startService(DRAGONFLY);
    const [a, b] = await startPair(redis, { options: { ...RINGS_ONLY, defaultPolicy: { localTtlDisconnected: 50 } } });
    await a.cache('rows').set(1, 'old', { tags: ['t'] });
    await eventually(async () => (await b.cache('rows').get(1)) && b.cache('rows').stats().localHits > 0);

    imitation.differences.roomForWrites = room;
    expect(await change(a.cache('rows'))).toBe(false);
    await eventually(async () => expect(await b.cache('rows').get(1)).toBeUndefined(), 3000);
    await eventually(() => expect(problemsOf(b).join()).toContain('Out of memory'));
    expect(b.factory.health().redis).toBe('down');

    imitation.differences.roomForWrites = undefined;
    await healthy(a, b);
    expect(await b.cache('rows').get(1)).toBeUndefined();
    await expectInStep(a, b);
  });

  it('keeps the events that it has', async () => {
    const { redis, imitation, masters } = await startService(DRAGONFLY);
    const orders = (await startNode(redis)).topic('orders');
    await orders.publish(1);
    const keys = await keysOn(masters, '*orders*');
    imitation.differences.roomForWrites = 1;
    await expect(orders.publish(2)).rejects.toThrow('Out of memory');
    expect(await masters[0].client.exists(keys)).toBe(keys.length);
  });
});

describe('an endpoint with the OSS Cluster API', () => {
  it.each([
    ['cluster', 0],
    ['cluster', 1],
    ['standalone', 0],
    ['standalone', 1],
  ] as const)('works from its URL alone, when INFO says %s and it leads to shard %i', async (mode, shard) => {
    const { redis, imitation } = await startAzure({}, { hidesRunId: true, mode }, shard);
    const [a, b] = await startPair(redis, { options: RINGS_ONLY });
    await expectInStep(a, b);
    expect([imitation.refusals, problemsOf(a), problemsOf(b)]).toEqual([[], [], []]);
  });
});

describe('a service that routes by the name in TLS', () => {
  it.each([
    ['a URL', ({ url }) => ({ url })],
    ['a host', ({ port }) => ({ host: 'localhost', port })],
    ['a cluster that announces addresses', ({ port }) => ({ cluster: `localhost:${port}`, partitions: 2 })],
  ])('is told it for %s', async (_, addressOf) => {
    const { imitation } = await startService(SERVERLESS);
    const [a, b] = await startPair({ ...addressOf(imitation), tls: { ca: imitation.ca } }, { options: RINGS_ONLY });
    await expectInStep(a, b);
    expect(problemsOf(a)).toEqual([]);
  });

  it('must still have a certificate for that name', async () => {
    const { imitation } = await startService(SERVERLESS);
    const app = await startNode({ url: `rediss://127.0.0.1:${imitation.port}`, tls: { ca: imitation.ca } });
    expect(app.factory.health().redis).toBe('down');
    expect(imitation.commands).toEqual(new Set());
  });
});
