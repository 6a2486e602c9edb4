import type { BatchObservableCallback, Meter, Observable } from '@opentelemetry/api';
import type { CacheFactory } from '../module/cache-factory.js';

type Stop = () => void;

/** In seconds. The SDK's default buckets suit milliseconds. */
const LOAD_BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** Reads `stats()` when metrics are collected, so that a hit records nothing. */
export function observeStats(meter: Meter, factory: CacheFactory): Stop {
  const hits = meter.createObservableCounter('cache.hits', { unit: '{hit}', description: 'Reads answered, by tier.' });
  const misses = meter.createObservableCounter('cache.misses', {
    unit: '{miss}',
    description: 'Reads that no tier answered.',
  });
  const loads = meter.createObservableCounter('cache.loads', { unit: '{load}', description: 'Loader calls.' });
  const failures = meter.createObservableCounter('cache.load.failures', {
    unit: '{load}',
    description: 'Loader calls that failed.',
  });
  const stale = meter.createObservableCounter('cache.stale_answers', {
    unit: '{answer}',
    description: 'Expired values served.',
  });
  const uncached = meter.createObservableCounter('cache.uncached', {
    unit: '{result}',
    description: 'Results that could not be stored.',
  });
  const audits = meter.createObservableCounter('cache.audits', {
    unit: '{hit}',
    description: 'Hits that were checked against their loader.',
  });
  const mismatches = meter.createObservableCounter('cache.mismatches', {
    unit: '{entry}',
    description: 'Stale entries that nobody had invalidated.',
  });
  const evictions = meter.createObservableCounter('cache.local.evictions', {
    unit: '{entry}',
    description: 'Local copies dropped for room.',
  });
  const entries = meter.createObservableUpDownCounter('cache.local.entries', {
    unit: '{entry}',
    description: 'Local copies held.',
  });
  const size = meter.createObservableUpDownCounter('cache.local.size', {
    unit: 'By',
    description: 'Estimated heap of the local copies.',
  });
  const instruments = [hits, misses, loads, failures, stale, uncached, audits, mismatches, evictions, entries, size];
  return observe(meter, instruments, (result) => {
    for (const cache of factory.caches()) {
      const stats = cache.stats();
      const attributes = { 'cache.name': cache.name };
      result.observe(hits, stats.localHits, { ...attributes, 'cache.tier': 'local' });
      result.observe(hits, stats.redisHits, { ...attributes, 'cache.tier': 'redis' });
      result.observe(misses, stats.misses, attributes);
      result.observe(loads, stats.loads, attributes);
      result.observe(failures, stats.loadFailures, attributes);
      result.observe(stale, stats.staleAnswers, attributes);
      result.observe(uncached, stats.uncached, attributes);
      result.observe(audits, stats.audits, attributes);
      result.observe(mismatches, stats.mismatches, attributes);
      result.observe(evictions, stats.evictions, attributes);
      result.observe(entries, stats.entries, attributes);
      result.observe(size, stats.bytes, attributes);
    }
  });
}

export function observeHealth(meter: Meter, factory: CacheFactory): Stop {
  const up = meter.createObservableGauge('cache.redis.up', { description: '1 while the server answers.' });
  const live = meter.createObservableGauge('cache.topic.doorbell_live', {
    description: '1 while the doorbell is live.',
  });
  const current = meter.createObservableGauge('cache.topic.current', { description: '1 while the topic is current.' });
  const undelivered = meter.createObservableUpDownCounter('cache.invalidations.undelivered', {
    unit: '{invalidation}',
    description: 'Invalidations that wait for Redis.',
  });
  return observe(meter, [up, live, current, undelivered], (result) => {
    const health = factory.health();
    for (const server of health.servers) result.observe(up, Number(server.up), { 'cache.server': server.server });
    for (const [name, topic] of Object.entries(health.topics)) {
      result.observe(live, Number(topic.doorbellLive), { 'cache.topic': name });
      result.observe(current, Number(topic.current), { 'cache.topic': name });
    }
    result.observe(undelivered, health.undeliveredInvalidations);
  });
}

export function observeSources(meter: Meter, factory: CacheFactory): Stop {
  const up = meter.createObservableGauge('cache.source.up', { description: '1 while its changes are being read.' });
  const lag = meter.createObservableGauge('cache.source.lag', {
    unit: 's',
    description: 'Time since its changes were last read.',
  });
  const unwatched = meter.createObservableGauge('cache.source.unwatched', {
    unit: '{table}',
    description: 'Tables that lack their trigger.',
  });
  const uncached = meter.createObservableCounter('cache.source.uncached', {
    unit: '{query}',
    description: "Queries that kept a loader's result from being stored.",
  });
  return observe(meter, [up, lag, unwatched, uncached], (result) => {
    for (const [name, source] of Object.entries(factory.health().sources ?? {})) {
      const attributes = { 'cache.source.name': name };
      result.observe(up, Number(source.up), attributes);
      // A source that was never read has no lag to chart.
      if (Number.isFinite(source.lag)) result.observe(lag, source.lag / 1000, attributes);
      result.observe(unwatched, source.unwatched.length, attributes);
      result.observe(uncached, source.uncached, attributes);
    }
  });
}

/** What only the event stream tells. */
export function recordEvents(meter: Meter, factory: CacheFactory): Stop {
  const duration = meter.createHistogram('cache.load.duration', {
    unit: 's',
    description: 'Time in loaders.',
    advice: { explicitBucketBoundaries: LOAD_BUCKETS },
  });
  const corrupt = meter.createCounter('cache.corrupt_entries', {
    unit: '{entry}',
    description: 'Entries that could not be used.',
  });
  const gaps = meter.createCounter('cache.topic.gaps', {
    unit: '{gap}',
    description: 'Times that a stream lost entries.',
  });
  const subscription = factory.events$.subscribe((event) => {
    if (event.type === 'load') {
      duration.record(event.duration / 1000, {
        'cache.name': event.cache,
        'cache.outcome': event.outcome,
        'cache.background': event.background,
      });
    } else if (event.type === 'corrupt') {
      corrupt.add(1, { 'cache.name': event.cache });
    } else if (event.type === 'gap') {
      gaps.add(1, { 'cache.topic': event.topic, 'cache.rollback': event.rollback });
    }
  });
  return () => subscription.unsubscribe();
}

function observe(meter: Meter, instruments: Observable[], callback: BatchObservableCallback): Stop {
  meter.addBatchObservableCallback(callback, instruments);
  return () => meter.removeBatchObservableCallback(callback, instruments);
}
