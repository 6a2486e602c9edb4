// The tracker in this process, where a test can set its clock and read its events.
import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { jest } from '@jest/globals';
import type { Type } from '@nestjs/common';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import { type CacheEvent, CacheFactory, CachingModule, type CachingOptions, TimeProvider } from 'nestjs-coherent-cache';
import { entities } from '../../../apps/tracker/src/entities.js';
import { onCleanup } from '../../rig/index.js';
import { type Client, clientOf } from './tracker-client.js';

export const TRACKER_FOLDER: string = fileURLToPath(new URL('../../../apps/tracker/src/', import.meta.url));

export interface Servers {
  readonly url: string;
  readonly redis: string;
}

export interface TrackerNode {
  readonly ask: Client;
  readonly factory: CacheFactory;
  /** Such as `PATCH /orgs/:orgId/me`. */
  readonly routes: string[];
  readonly mismatches: Extract<CacheEvent, { type: 'mismatch' }>[];
  /** By cache. */
  audits(): Record<string, number>;
}

export async function startNode(
  tracker: Type,
  { url, redis }: Servers,
  options: CachingOptions,
  time?: TimeProvider,
): Promise<TrackerNode> {
  const module = await Test.createTestingModule({
    imports: [
      TypeOrmModule.forRoot({ type: 'postgres', url, entities }),
      CachingModule.forRoot({ appName: 'tracker', redis, classes: entities, timeout: 5000, ...options }),
      tracker,
    ],
    providers: time ? [{ provide: TimeProvider, useValue: time }] : [],
  }).compile();
  const adapter = new FastifyAdapter();
  const routes: string[] = [];
  adapter.getInstance().addHook('onRoute', ({ method, url }) => void routes.push(`${method} ${url}`));
  const app = module.createNestApplication<NestFastifyApplication>(adapter, { logger: false });
  onCleanup(() => app.close());
  await app.listen(0, '127.0.0.1');

  const factory = app.get(CacheFactory);
  const mismatches: TrackerNode['mismatches'] = [];
  factory.events$.subscribe((event) => event.type === 'mismatch' && mismatches.push(event));
  return {
    ask: clientOf(await app.getUrl()),
    factory,
    routes,
    mismatches,
    audits: () => Object.fromEntries(factory.caches().map((cache) => [cache.name, cache.stats().audits])),
  };
}

/** Runs a worker's script to its end. The query makes each import evaluate it anew. */
export async function runWorker(file: string, { url, redis }: Servers): Promise<void> {
  const env = jest.replaceProperty(process, 'env', { ...process.env, DATABASE_URL: url, REDIS_URL: redis });
  const log = jest.spyOn(console, 'log').mockImplementation(() => {});
  try {
    await import(`${TRACKER_FOLDER}${file}?run=${randomUUID()}`);
  } finally {
    env.restore();
    log.mockRestore();
  }
}
