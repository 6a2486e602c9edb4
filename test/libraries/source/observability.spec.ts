import 'reflect-metadata';
import { expect, it } from '@jest/globals';
import { TerminusModule } from '@nestjs/terminus';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { CachingTelemetryModule } from 'nestjs-coherent-cache/opentelemetry';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { CachingHealthIndicator } from 'nestjs-coherent-cache/terminus';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { runCommand } from '../../hosted/command.js';
import { eventually, startApp } from '../../rig/index.js';
import { openPool } from '../postgres.js';
import { useDatabases } from './rig.js';

const open = useDatabases();

class Reader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

async function start({ withRedis }) {
  const db = await open();
  await runCommand(['postgres', 'install', '--url', db.url]);
  const admin = openPool(db.url.replace(/\w+$/, 'postgres'), 1);
  async function letIn(isOpen) {
    await admin.query(`ALTER DATABASE ${db.name} ALLOW_CONNECTIONS ${isOpen}`);
    if (!isOpen)
      await admin.query('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1', [db.name]);
  }
  const url = db.url.replace('@', ':hunter2@');
  const [reader, exporter, time] = [new Reader(), new InMemorySpanExporter(), new FakeTimeProvider()];
  const telemetry = CachingTelemetryModule.forRoot({
    meterProvider: new MeterProvider({ readers: [reader] }),
    tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  });
  const sources = [postgres({ url, name: 'main' })];
  const app = await startApp({
    options: { appName: db.name, redis: withRedis && db.redis.url, timeout: 5000, sources },
    caches: ['items'],
    imports: [telemetry, TerminusModule],
    providers: [CachingHealthIndicator],
    time,
  });
  const points = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics
      .flatMap(({ metrics }) => metrics)
      .flatMap(({ descriptor, dataPoints }) => dataPoints.map((point) => ({ name: descriptor.name, ...point })));
  const health = () => app.module.get(CachingHealthIndicator).isHealthy('cache').cache;
  const report = async () => {
    const own = (await points()).filter(({ attributes }) => attributes['cache.source.name'] === 'main');
    return { ...health(), metrics: Object.fromEntries(own.map(({ name, value }) => [name.split('.')[2], value])) };
  };
  const shows = (expected) =>
    eventually(async () => (time.advance(250), expect(await report()).toMatchObject(expected)));
  const spans = () => exporter.getFinishedSpans().map(({ name, attributes, status }) => ({ name, attributes, status }));
  const everything = async () => JSON.stringify([app.logs, health(), await points(), spans()]);
  return { ...db, items: app.cache('items'), letIn, time, report, shows, everything };
}

it.each([true, false])('reports an outage of the database and its end (Redis: %s)', async (withRedis) => {
  const { letIn, time, report, shows, everything } = await start({ withRedis });
  await shows({ status: 'up', sources: { main: { up: true } }, metrics: { up: 1, unwatched: 0, uncached: 0 } });
  await letIn(false);
  await shows({
    status: 'degraded',
    sources: { main: { up: false, cause: expect.any(String) } },
    metrics: { up: 0 },
  });
  time.advance(10_000);
  expect((await report()).metrics.lag).toBeGreaterThanOrEqual(10);
  expect(await everything()).not.toContain('hunter2');
  await letIn(true);
  await shows({ status: 'up', metrics: { up: 1 } });
  expect((await report()).metrics.lag).toBeLessThan(10);
});

it('reports a table without a trigger, and the results that it keeps from being stored', async () => {
  const { outside, sql, items, url, shows } = await start({ withRedis: true });
  await outside('CREATE TABLE notes (id int)');
  await shows({ status: 'degraded', sources: { main: { unwatched: ['public.notes'] } }, metrics: { unwatched: 1 } });
  for (const _ of [1, 2]) await items.getOrAdd('notes', () => sql('SELECT * FROM notes'));
  await shows({ sources: { main: { uncached: 2 } }, metrics: { uncached: 2 } });
  await runCommand(['postgres', 'install', '--url', url]);
  await shows({ status: 'up', metrics: { unwatched: 0 } });
});

it('puts no key, parameter or literal in a log, span or metric', async () => {
  const { sql, items, everything } = await start({ withRedis: true });
  const queries: [string, unknown[]?][] = [
    ['SELECT * FROM users WHERE email = $1', ['secret@shop.test']],
    ['SELECT * FROM users WHERE id = $1', [7654321]],
    ['SELECT * FROM users WHERE id = $1', ['secret']],
    [`SELECT 'secret' FROM pg_class LIMIT 1`],
    [`SELECT 'secret' FROM FROM`],
    [`SELECT current_setting('app.secret', true)`],
    [`INSERT INTO users (id, email) VALUES (7654321, 'secret@shop.test')`],
  ];
  for (const _ of [1, 2]) {
    for (const [at, query] of queries.entries())
      await items.getOrAdd(`secret ${at}`, () => sql(...query)).catch(() => {});
  }
  const told = await everything();
  expect(told).toMatch(/pg_class[^]*cache load items/);
  expect(told).not.toMatch(/secret|hunter2|\b7654321\b/);
});
