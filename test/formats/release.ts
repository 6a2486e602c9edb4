import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Test } from '@nestjs/testing';
import type * as Library from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { eventually, onCleanup, startCluster, startRedis } from '../rig/index.js';

const COMMITS = { '0.1.0': '2da621a', '0.2.0': '78823e3' };

export type Release = typeof Library;

/** The library as a release had it, from this repository's history. Jest compiles it, and caches the result. */
export function importRelease<Module = Release>(release: keyof typeof COMMITS, entry = 'index.ts'): Promise<Module> {
  // Jest's workers may get here together.
  const folder = resolve('.cache/releases', `${COMMITS[release]}-${process.env.JEST_WORKER_ID}`);
  if (!existsSync(`${folder}/complete`)) {
    mkdirSync(folder, { recursive: true });
    const archive = execFileSync('git', ['archive', `${COMMITS[release]}:libs/caching/src`], { maxBuffer: 2 ** 26 });
    execFileSync('tar', ['-x', '-C', folder], { input: archive });
    writeFileSync(`${folder}/complete`, '');
  }
  return import(`${folder}/${entry}`);
}

export const DEPLOYMENTS = {
  'one server': async () => {
    const server = await startRedis();
    return { redis: server.url, masters: [server] };
  },
  Cluster: async () => {
    const cluster = await startCluster({ replicas: 0, nodeTimeout: 15_000 });
    return { redis: { cluster: cluster.seeds, partitions: 4 }, masters: cluster.nodes };
  },
};

/** A process of a release, on a paused clock, with a cache of each kind. */
export async function startRelease(release: Release, options: Library.CachingOptions) {
  const time = new FakeTimeProvider();
  const module = await Test.createTestingModule({
    imports: [release.CachingModule.forRoot({ timeout: '10s', ...options })],
    providers: [{ provide: release.TimeProvider, useValue: time }],
  }).compile();
  const close = onCleanup(() => module.close());
  const factory = (await module.init()).get(release.CacheFactory);
  return {
    time,
    close,
    factory,
    items: factory.get('items'),
    rows: factory.get({ name: 'rows', kind: 'hash' }),
    groups: factory.get({ name: 'groups', kind: 'set' }),
    inStep: () => eventually(() => Object.values(factory.health().topics).every((it) => it.current && it.doorbellLive)),
  };
}
