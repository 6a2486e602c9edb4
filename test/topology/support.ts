import { randomUUID } from 'node:crypto';
import { expect } from '@jest/globals';
import type { CacheEvent } from 'nestjs-coherent-cache';
import { eventually, parseInfo, startApp, type AppOptions, type RedisServer, type TestApp } from '../rig/index.js';

export const uniqueName = () => `app-${randomUUID().slice(0, 8)}`;

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

export interface Node extends TestApp {
  readonly appName: string;
  /** What `CacheFactory.events$` has said about gaps. */
  readonly gaps: Extract<CacheEvent, { type: 'gap' }>[];
}

/** An app with the cache `rows` unless told otherwise, and a `timeout` that a busy machine does not reach. */
export async function startNode(redis, { options, caches = ['rows'], ...rest }: AppOptions = {}): Promise<Node> {
  const appName = options?.appName ?? uniqueName();
  const app = await startApp({ options: { redis, timeout: '5s', ...options, appName }, caches, ...rest });
  const gaps: Node['gaps'] = [];
  app.factory.events$.subscribe((event) => void (event.type === 'gap' && gaps.push(event)));
  return { ...app, appName, gaps };
}

/** Two nodes of one app, each up and listening. */
export async function startPair(redis, { options, ...rest }: AppOptions = {}): Promise<[Node, Node]> {
  const shared = { options: { appName: uniqueName(), ...options }, ...rest };
  const pair: [Node, Node] = [await startNode(redis, shared), await startNode(redis, shared)];
  await healthy(...pair);
  return pair;
}

/** Waits until every server is up, every topic is current and listening, and nothing is undelivered. */
export async function healthy(...apps: TestApp[]) {
  await eventually(() => {
    for (const app of apps) {
      const health = app.factory.health();
      expect(health).toMatchObject({ redis: 'up', undeliveredInvalidations: 0 });
      for (const topic of Object.values(health.topics))
        expect(topic).toMatchObject({ current: true, doorbellLive: true });
    }
  });
}

/** Shows that a write replaces the other node's local copy. */
export async function expectInStep(writer: TestApp, reader: TestApp, keys: (string | number)[] = range(100)) {
  for (const value of [randomUUID(), randomUUID()]) {
    await eventually(() => writer.cache('rows').setMany(keys.map((key) => [key, value])));
    await eventually(async () => expect(await reader.cache('rows').getMany(keys)).toEqual(keys.map(() => value)));
  }
}

/** With this, only a ring can bring news within a test's time. */
export const RINGS_ONLY = { streams: { notifiedPollInterval: '10m' } };

export const problemsOf = (app: TestApp) =>
  app.logs.filter(({ level }) => level === 'warn' || level === 'error').map(({ message }) => message);

export const serverNameOf = ({ host, port }: { host: string; port: number }) => `${host}:${port}`;

export async function keysOn(servers: readonly RedisServer[], pattern: string): Promise<string[]> {
  return (await Promise.all(servers.map(({ client }) => client.keys(pattern)))).flat();
}

/** Calls by command since the last `resetCounts`, those inside scripts included and the rig's own left out. */
export async function commandCounts(...servers: RedisServer[]): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  for (const { client } of servers) {
    for (const [name, stats] of Object.entries(parseInfo(await client.info('commandstats')))) {
      const command = name.replace('cmdstat_', '');
      const calls = Number(/^calls=(\d+)/.exec(stats!)![1]);
      if (calls > 0 && !/^(info|config)\b/.test(command)) counts[command] = (counts[command] ?? 0) + calls;
    }
  }
  return counts;
}

export async function resetCounts(...servers: RedisServer[]) {
  await Promise.all(servers.map(({ client }) => client.config('RESETSTAT')));
}

/** Waits until the replica has all that the master has now. */
export async function replicated(master: RedisServer, replica: RedisServer) {
  const offsetOf = async ({ client }: RedisServer) =>
    Number(parseInfo(await client.info('replication')).master_repl_offset);
  const offset = await offsetOf(master);
  await eventually(async () => (await offsetOf(replica)) >= offset);
}

/** From now on the replica misses the master's writes, but can still be promoted. */
export async function makeLag(master: RedisServer, replica: RedisServer) {
  await replicated(master, replica);
  await replica.client.config('SET', 'masteruser', 'nobody');
  await replica.client.config('SET', 'masterauth', 'wrong');
  await master.client.call('CLIENT', 'KILL', 'TYPE', 'replica');
}
