import { SpanKind, SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { CacheTracer } from '../reporting/reporting.interface.js';

/** A span for each load and Redis call, under whichever span is active for the caller. */
export function spansOn(tracer: Tracer): CacheTracer {
  return ({ type, cache, operation, keys }, run) => {
    const attributes = { 'cache.name': cache, 'cache.operation': operation, 'cache.keys': keys };
    const options =
      type === 'redis'
        ? { kind: SpanKind.CLIENT, attributes: { ...attributes, 'db.system.name': 'redis' } }
        : { kind: SpanKind.INTERNAL, attributes };
    return tracer.startActiveSpan(`cache ${operation} ${cache}`, options, async (span) => {
      try {
        return await run();
      } catch (error) {
        // An error's message often quotes the key, as in "User 42 not found".
        span.setAttribute('error.type', error instanceof Error ? error.name : '_OTHER');
        span.setStatus({ code: SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.end();
      }
    });
  };
}
