import { Inject, Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { CacheFactory } from '../module/cache-factory.js';
import type { CachingHealth } from '../reporting/reporting.interface.js';

export interface CachingHealthOptions {
  /** When to fail the check. Default: never, since the app still answers without Redis. */
  downWhen?: (health: CachingHealth) => boolean;
}

/** List it in the `providers` of a module that imports `TerminusModule`. It sends nothing to Redis. */
@Injectable()
export class CachingHealthIndicator {
  constructor(
    @Inject(CacheFactory) private readonly caches: CacheFactory,
    @Inject(HealthIndicatorService) private readonly indicators: HealthIndicatorService,
  ) {}

  isHealthy<const Key extends string>(key: Key, { downWhen }: CachingHealthOptions = {}): HealthIndicatorResult<Key> {
    const health = this.caches.health();
    const indicator = this.indicators.check(key);
    if (downWhen?.(health)) return indicator.down({ ...health });
    // Terminus 11 has no state between up and down.
    return isImpaired(health) && 'degraded' in indicator
      ? indicator.degraded({ ...health })
      : indicator.up({ ...health });
  }
}

/** A doorbell that is down does not count: polling covers for it, and it may be off on purpose. */
function isImpaired({ redis, topics, undeliveredInvalidations, sources = {} }: CachingHealth): boolean {
  if (Object.values(sources).some(({ up, unwatched }) => !up || unwatched.length > 0)) return true;
  if (redis === 'none') return false;
  return redis !== 'up' || undeliveredInvalidations > 0 || Object.values(topics).some(({ current }) => !current);
}
