import type { CacheDefinition, CachePolicy, RedisAddress, TimeProvider } from 'nestjs-coherent-cache';
// Only for addressing: faults and receipts have to find the partition of a key, which the public API does not show.
import { KeyLayout } from '../../libs/caching/src/redis/key-layout.js';
import { startApp, startProxy, type FaultProxy, type TestApp } from '../rig/index.js';
import type { Deployment } from './deployments.js';

export const APPS = 3;
export const KEYS = 32;
export const APP_NAME = 'history';
export const TOPIC = 'default';
/** A cache that holds nothing. Removing one of its keys marks a place in the stream. */
export const RECEIPTS = 'receipts';

const TIMEOUT = 80;
const LIVE_POLL_INTERVAL = 300;
/** What 6 s is to the default settings. */
export const STALENESS_BOUND = LIVE_POLL_INTERVAL + TIMEOUT;

export interface CacheUnderTest {
  readonly name: string;
  readonly kind: 'value' | 'hash';
  readonly policy?: CachePolicy;
  /** The apps that use the `redis` provider. The others use `multilayer`. */
  readonly withoutL1: readonly number[];
}

const rehydrated: CachePolicy = { ttl: 600, rehydrate: { threshold: 0.2, baseCooldown: 20, maxCooldown: 80 } };

export const CACHES: readonly CacheUnderTest[] = [
  { name: 'multilayer', kind: 'value', withoutL1: [] },
  { name: 'redis', kind: 'value', withoutL1: [0, 1, 2] },
  { name: 'small', kind: 'value', withoutL1: [0], policy: { localMaxEntries: 8, lock: { distributed: false } } },
  { name: 'rehydrated', kind: 'value', withoutL1: [1], policy: rehydrated },
  { name: 'stale', kind: 'value', withoutL1: [2], policy: { ttl: 50, staleIfError: '1m', softTimeout: 15 } },
  { name: 'hash', kind: 'hash', withoutL1: [2] },
  { name: 'rehydrated-hash', kind: 'hash', withoutL1: [], policy: rehydrated },
];

/** Derived values. */
export const PAGES: readonly CacheDefinition[] = [
  { name: 'pages' },
  { name: 'pages on another topic', policy: { topic: 'pages', localMaxEntries: 8 } },
  { name: 'pages in memory', policy: { provider: 'memory' } },
];

export interface Member {
  readonly index: number;
  readonly app: TestApp;
  /** One for each Redis node. */
  readonly proxies: readonly FaultProxy[];
}

export function layoutOf(partitions: number): KeyLayout {
  return new KeyLayout(APP_NAME, partitions, partitions > 1, 0);
}

/** An index of `APPS` or more is an auditor, which has no L1 and so shows what Redis holds. */
export function hasL1(cache: CacheUnderTest, app: number): boolean {
  return app < APPS && !cache.withoutL1.includes(app);
}

export async function startMember(deployment: Deployment, time: TimeProvider, index: number): Promise<Member> {
  const { nodes } = deployment;
  const proxies = await Promise.all(nodes.map(({ port }) => startProxy(port)));
  const route = (nodePort: number): RedisAddress => {
    const { host, port } = proxies[nodes.findIndex((node) => node.port === nodePort)]!;
    return { host, port };
  };
  const caches = CACHES.map((cache): CacheDefinition => ({
    name: cache.name,
    kind: cache.kind,
    policy: { ...cache.policy, provider: hasL1(cache, index) ? 'multilayer' : 'redis' },
  }));
  const app = await startApp({
    time,
    caches: [...caches, ...PAGES, RECEIPTS],
    options: {
      appName: APP_NAME,
      redis: deployment.options(route),
      timeout: TIMEOUT,
      shutdownTimeout: TIMEOUT,
      streams: { pollInterval: 40, notifiedPollInterval: LIVE_POLL_INTERVAL, pollBatchSize: 64 },
      defaultPolicy: { audit: 1, localTtlDisconnected: LIVE_POLL_INTERVAL, lock: { wait: 200, expiry: 100 } },
    },
  });
  return { index, app, proxies };
}
