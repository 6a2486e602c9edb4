// The tracker with one contestant as its cache. It sends its counts when told that the measurement begins, and ends.
import 'reflect-metadata';
import { once } from 'node:events';
import { register } from 'node:module';
import type { AddressInfo } from 'node:net';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { TypeOrmModule } from '@nestjs/typeorm';
import pg from 'pg';
import { entities } from '../../../tracker/src/entities.js';
import { profile } from '../profiler.js';
import type { SetUp } from './contestants/contestant.js';

export interface Counts {
  /** How often each text went to the database, the cache's own included. */
  readonly queries: Record<string, number>;
  readonly cpuMicroseconds: number;
}

const [name, url, redis, profilePath] = process.argv.slice(2) as [string, string, string, string?];
process.on('disconnect', () => process.exit());

const queries = new Map<string, number>();
const client = pg.Client.prototype as { query(this: unknown, ...args: unknown[]): unknown };
const { query } = client;
client.query = function (config, ...rest) {
  const text = typeof config === 'string' ? config : (config as { text: string }).text;
  queries.set(text, (queries.get(text) ?? 0) + 1);
  return query.call(this, config, ...rest);
};

const contestant = new URL(`contestants/${name}.js`, import.meta.url).href;
register('./stand-in-hook.js', import.meta.url, { data: contestant });
const { setUp } = (await import(contestant)) as { setUp: SetUp };
const { TrackerModule } = await import('../../../tracker/src/tracker.module.js');

const { imports = [], providers, queryCache: cache } = setUp({ url, redis });
const app = await NestFactory.create(
  {
    module: class AppModule {},
    imports: [TypeOrmModule.forRoot({ type: 'postgres', url, entities, cache }), ...imports, TrackerModule],
    providers,
  },
  new FastifyAdapter(),
  { logger: ['warn', 'error'] },
);
await app.listen(0, '127.0.0.1');
process.send!((app.getHttpServer().address() as AddressInfo).port);

function report(): void {
  const { user, system } = process.cpuUsage();
  process.send!({ queries: Object.fromEntries(queries), cpuMicroseconds: user + system } satisfies Counts);
}

const measure = (): Promise<unknown> => (report(), once(process, 'message'));
await once(process, 'message');
if (profilePath) console.error(await profile(profilePath, measure));
else await measure();
report();
