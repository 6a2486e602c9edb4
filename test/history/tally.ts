import type { CacheEvent } from 'nestjs-coherent-cache';

/** What a history has been through, which shows that a pass means something. */
export class Tally {
  /** Calls of a cache. A batch counts once. */
  operations = 0;
  writes = 0;
  unconfirmedWrites = 0;
  /** These three count keys. */
  localHits = 0;
  redisHits = 0;
  misses = 0;
  rehydrations = 0;
  staleAnswers = 0;
  /** Hits that the audit has checked. */
  audits = 0;
  receipts = 0;
  gaps = 0;
  rollbacks = 0;
  faults = 0;

  count(event: CacheEvent): void {
    if (event.type === 'hit') this[event.tier === 'local' ? 'localHits' : 'redisHits']++;
    else if (event.type === 'miss') this.misses++;
    else if (event.type === 'stale') this.staleAnswers++;
    else if (event.type === 'load' && event.background) this.rehydrations++;
    else if (event.type === 'gap') this[event.rollback ? 'rollbacks' : 'gaps']++;
  }
}
