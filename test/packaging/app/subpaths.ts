import assert from 'node:assert/strict';
import { TerminusModule } from '@nestjs/terminus';
import { Keyv } from 'keyv';
import { Cache, TimeProvider } from 'nestjs-coherent-cache';
import { createKeyv } from 'nestjs-coherent-cache/keyv';
import { CachingTelemetryModule } from 'nestjs-coherent-cache/opentelemetry';
import { CachingHealthIndicator } from 'nestjs-coherent-cache/terminus';
import { createTestCache, FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { startApp } from './main-job.js';

/** Each subpath must share its classes with the main entry and with the app's peers, or injection fails. */
export async function useSubpaths() {
  const time = new FakeTimeProvider();
  const cache: Cache = createTestCache({}, { time });
  assert.ok(time instanceof TimeProvider);

  const keyv: Keyv<string> = createKeyv<string>(cache);
  assert.ok(keyv instanceof Keyv);
  await keyv.set('tea', 'green');
  assert.equal(await keyv.get('tea'), 'green');

  const app = await startApp({
    imports: [TerminusModule, CachingTelemetryModule.forRoot()],
    providers: [CachingHealthIndicator],
  });
  try {
    assert.equal(app.get(CachingHealthIndicator).isHealthy('cache').cache.undeliveredInvalidations, 0);
  } finally {
    await app.close();
  }
}
