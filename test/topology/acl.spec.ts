import { afterEach, describe, expect, it } from '@jest/globals';
import type { HashCache, SetCache } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { closeAll, eventually, gate, startCluster, startRedis, type RedisServer } from '../rig/index.js';
import { createUser, documentedRule, refusals } from './documented-acl.js';
import { commandCounts, expectInStep, healthy, problemsOf, range, resetCounts, startNode } from './support.js';
import type { Node } from './support.js';

afterEach(closeAll);

const caches = [
  'rows',
  { name: 'fresh', policy: { rehydrate: true, ttl: '4s' } },
  { name: 'hashes', kind: 'hash' },
  { name: 'sets', kind: 'set' },
  { name: 'orders', kind: 'topic' },
] as const;

async function useValues(a: Node, b: Node) {
  const rows = a.cache('rows');
  await expectInStep(a, b);
  expect(await rows.set('for ever', 1, { ttl: Infinity, tags: ['kept'] })).toBe(true);
  expect(await rows.refresh('for ever', { ttl: '1m' })).toBe(true);
  expect(await rows.remove('for ever')).toBe(true);

  const loader = gate<string>();
  const loads = [rows.getOrAdd('slow', loader.wait)];
  await loader.reached;
  loads.push(b.cache('rows').getOrAdd('slow', () => 'second load'));
  for (const _ of range(2)) await b.cache('rows').getMany(range(100).map((id) => `behind the wait ${id}`));
  loader.open('one load');
  expect(await Promise.all(loads)).toEqual(['one load', 'one load']);

  const entries = range(200).map((key) => [key, key] as const);
  expect(await rows.setMany(entries, { tags: ['many'] })).toBe(true);
  expect(await rows.invalidateTag('many')).toBe(true);
  expect(await rows.clear()).toBe(true);
}

async function useCollections(a: Node, b: Node) {
  const hashes = a.cache<HashCache>('hashes');
  for (const size of [2, 2500]) {
    const fields = Object.fromEntries(range(size).map((id) => [`f${id}`, id]));
    expect(await hashes.set(size, fields)).toBe(true);
    expect(await b.cache<HashCache>('hashes').getField(size, 'f1')).toBe(1);
    expect(await b.cache<HashCache>('hashes').get(size)).toEqual(fields);
    expect(await hashes.set(size, { more: 1 }, { mode: 'merge' })).toBe(true);
    expect(await hashes.setMetadata(size, { etag: 1 })).toBe(true);
    expect(await hashes.removeFields(size, ['f0'])).toBe(true);

    const sets = a.cache<SetCache>('sets');
    expect(await sets.addMany(size, range(size))).toBe(size);
    expect(await b.cache<SetCache>('sets').hasMember(size, 1)).toBe(true);
    expect(await b.cache<SetCache>('sets').members(size)).toHaveLength(size);
    expect(await sets.removeMember(size, 1)).toBe(true);
    expect(await sets.pop(size)).toBeDefined();
  }
  expect(await a.cache('sets').clear()).toBe(true);
}

/** Uses every feature, and gives the commands that it took. */
async function tour(redis, servers: RedisServer[]): Promise<string[]> {
  const time = new FakeTimeProvider();
  const start = (orders = {}, streams = {}) =>
    startNode(redis, { caches, time, options: { appName: 'shop', streams, topics: { orders } } });
  await resetCounts(...servers);
  await (await start({ consumerGroup: 'abandoned' })).close();
  const [a, b] = [await start(), await start({ consumerGroup: 'worker' })];
  const silent = await start({}, { notifyEnabled: false });
  await healthy(a, b);
  const used = async (command: string) => command in (await commandCounts(...servers));

  await useValues(a, b);
  await useCollections(a, b);
  const events: unknown[] = [];
  b.topic('orders').events$.subscribe((event) => void events.push(event));
  // The newest event is never trimmed, so the abandoned group needs two to lose one.
  for (const event of [1, 2]) await a.topic('orders').publish(event);
  await eventually(() => expect(events).toEqual([1, 2]));

  await a.cache('fresh').getOrAdd(1, () => 'first');
  time.advance('3500ms');
  await eventually(async () => expect(await a.cache('fresh').getOrAdd(1, () => 'second')).toBe('second'));

  // A write that no ring announced makes the others ping their subscription.
  await eventually(async () => {
    await silent.cache('rows').setMany(range(20).map((key) => [key, 'unannounced']));
    time.advance('5s');
    return used('ping');
  });
  await eventually(() => {
    time.advance('15m');
    return used(servers[0].majorVersion >= 7 ? 'xgroup|destroy' : 'xtrim');
  });

  await healthy(a, b);
  expect([a, b, silent].flatMap(problemsOf)).toEqual([]);
  const commands = Object.keys(await commandCounts(...servers));
  expect(await refusals(servers)).toEqual([]);
  return commands;
}

describe('the ACL in docs/operations.md', () => {
  it('allows every feature on one server, and no command that is not needed', async () => {
    const server = await startRedis();
    const { host, port } = server;
    const commands = await tour({ host, port, ...(await createUser([server], 'server')) }, [server]);

    // Before Redis 7 the counts have no subcommands, the rig sends INFO too, and only the migration needs the rest.
    const isUsed = (command: string) => commands.includes(command) || commands.includes(command.split('|')[0]);
    const allowed = documentedRule('server').flatMap((word) => (word.startsWith('+') ? word.slice(1) : []));
    expect(allowed.filter((command) => !isUsed(command))).toEqual(['info', 'hsetnx', 'zscore']);
  });

  it('allows every feature on a cluster', async () => {
    const cluster = await startCluster({ replicas: 0, nodeTimeout: 15_000 });
    const sharded = cluster.nodes[0].majorVersion >= 7;
    const user = await createUser(cluster.nodes, 'server', 'cluster', ...(sharded ? ['sharded'] : []));
    const commands = await tour({ cluster: cluster.seeds, partitions: 4, ...user }, cluster.nodes);
    expect(commands).toContain(sharded ? 'spublish' : 'publish');
  });

  it('keeps the user out of the keys of another app', async () => {
    const server = await startRedis();
    const { host, port } = server;
    const app = await startNode({ host, port, ...(await createUser([server], 'server')) });
    expect(await app.cache('rows').getOrAdd(1, () => 'loaded')).toBe('loaded');
    expect(problemsOf(app).join()).toContain('NOPERM');
    expect(await server.client.dbsize()).toBe(0);
  });
});
