import 'reflect-metadata';
import { afterEach, describe, expect, it } from '@jest/globals';
import { ServiceUnavailableException } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { CachingHealthIndicator } from 'nestjs-coherent-cache/terminus';
import { closeAll, eventually, reservePort, startApp, startProxy, startRedis } from './rig/index.js';

afterEach(closeAll);

async function start(redis?) {
  const app = await startApp({
    options: redis && { appName: 'shop', redis },
    caches: ['rows'],
    imports: [TerminusModule],
    providers: [CachingHealthIndicator],
  });
  const check = (options?) =>
    app.module
      .get(HealthCheckService)
      .check([() => app.module.get(CachingHealthIndicator).isHealthy('cache', options)]);
  const reports = (expected) => eventually(async () => expect((await check()).details.cache).toMatchObject(expected));
  return { app, check, reports };
}

describe('CachingHealthIndicator', () => {
  it('is up without Redis', async () => {
    const { check } = await start();
    expect(await check()).toMatchObject({
      status: 'ok',
      info: { cache: { status: 'up', redis: 'none', servers: [] } },
    });
  });

  it('follows an outage and its end, and fails the check only when asked to', async () => {
    const proxy = await startProxy((await startRedis()).port);
    const { app, check, reports } = await start(proxy.url);
    const healthy = {
      status: 'up',
      redis: 'up',
      servers: [{ server: `127.0.0.1:${proxy.port}`, up: true }],
      topics: { default: { doorbellLive: true, pollInterval: 5000, current: true, sinceCurrent: 0 } },
      undeliveredInvalidations: 0,
    };
    const strict = { downWhen: ({ redis }) => redis === 'down' };
    await reports(healthy);
    expect((await check(strict)).status).toBe('ok');

    proxy.cut();
    expect(await app.cache('rows').remove(1)).toBe(false);
    await reports({
      status: 'degraded',
      redis: 'down',
      topics: { default: { doorbellLive: false, pollInterval: 250, current: false } },
      undeliveredInvalidations: 1,
    });
    await eventually(async () => (await check()).details.cache.topics.default.sinceCurrent > 0);
    await expect(check(strict)).rejects.toThrow(ServiceUnavailableException);

    proxy.restore();
    await reports(healthy);
  });

  it('names a closed port as the cause', async () => {
    const { reports } = await start(`redis://127.0.0.1:${await reservePort()}`);
    await reports({ status: 'degraded', servers: [{ up: false, cause: expect.stringContaining('ECONNREFUSED') }] });
  });

  it('names a wrong password as the cause, without showing it', async () => {
    const redis = await startRedis({ password: 'right' });
    const { app, check, reports } = await start(`redis://:hunter2@127.0.0.1:${redis.port}`);
    await reports({ status: 'degraded', servers: [{ up: false, cause: expect.stringContaining('WRONGPASS') }] });
    expect(await app.cache('rows').getOrAdd(1, () => 'served')).toBe('served');
    expect(JSON.stringify(app.logs)).toContain('WRONGPASS');
    expect(JSON.stringify([await check(), app.logs])).not.toContain('hunter2');
  });
});
