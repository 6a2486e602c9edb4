import { decodeName } from '../values/keys.js';
import type { Reporter } from './reporter.js';
import type { CacheStats, DependencySource, TracedOperation } from './reporting.interface.js';

/** So that messages which differ by a path cannot grow the memory of what was said. */
const MOST_COMPLAINTS = 32;

/** Counts and reports what happens in one cache. */
export class Monitor {
  localHits: number = 0;
  redisHits: number = 0;
  misses: number = 0;
  loads: number = 0;
  loadFailures: number = 0;
  staleAnswers: number = 0;
  uncached: number = 0;
  audits: number = 0;
  mismatches: number = 0;

  private readonly complaints: Set<string> = new Set<string>();

  constructor(
    readonly cache: string,
    readonly reporter: Reporter,
    private readonly copies: { readonly size: number; readonly bytes: number; readonly evictions: number },
    private readonly usesRedis: boolean,
  ) {}

  stats(): CacheStats {
    const { localHits, redisHits, misses, loads, loadFailures, staleAnswers, uncached, audits, mismatches } = this;
    const { evictions, size: entries, bytes } = this.copies;
    const counts = { localHits, redisHits, misses, loads, loadFailures, staleAnswers, uncached, audits, mismatches };
    return { ...counts, evictions, entries, bytes };
  }

  localHit(key: string): void {
    this.localHits++;
    if (this.reporter.listening) this.reporter.emit({ type: 'hit', cache: this.cache, key, tier: 'local' });
  }

  redisHit(key: string): void {
    this.redisHits++;
    if (this.reporter.listening) this.reporter.emit({ type: 'hit', cache: this.cache, key, tier: 'redis' });
  }

  miss(key: string): void {
    this.misses++;
    if (this.reporter.listening) this.reporter.emit({ type: 'miss', cache: this.cache, key });
  }

  stale(key: string): void {
    this.staleAnswers++;
    if (this.reporter.listening) this.reporter.emit({ type: 'stale', cache: this.cache, key });
  }

  notCached(reason: string | undefined): void {
    this.uncached++;
    if (reason) this.complain('warn', `A loader's result was not cached. ${reason}`);
  }

  corrupt(key: string): void {
    this.complain('warn', 'An entry cannot be decoded or fails the schema, and counts as a miss.');
    if (this.reporter.listening) this.reporter.emit({ type: 'corrupt', cache: this.cache, key });
  }

  mismatch(key: string, paths: readonly string[], age: number): void {
    this.mismatches++;
    this.reporter.emit({ type: 'mismatch', cache: this.cache, key, paths, age });
  }

  invalidation(scope: 'key' | 'tag' | 'all', subject: string): void {
    if (!this.reporter.listening) return;
    const about = scope === 'tag' ? { tag: decodeName(subject) } : {};
    this.reporter.emit({
      type: 'invalidation',
      cache: this.cache,
      scope,
      key: scope === 'key' ? subject : undefined,
      ...about,
    });
  }

  sourceChanged(keys: readonly string[], source: DependencySource): void {
    const { reporter, cache } = this;
    for (const key of keys) reporter.emit({ type: 'dependency', cache, key, source });
    void reporter.tracer?.({ type: 'dependency', cache, operation: 'drop', keys: keys.length, source }, () =>
      Promise.resolve(),
    );
  }

  /** Logs a message once. */
  complain(level: 'warn' | 'error', message: string): void {
    if (this.complaints.has(message) || this.complaints.size >= MOST_COMPLAINTS) return;
    this.complaints.add(message);
    this.reporter.logger[level](`Cache "${this.cache}": ${message}`);
  }

  /** For a call of one key that is already on its way. */
  traceStore<T>(operation: string, call: Promise<T>): Promise<T> {
    return this.reporter.tracer ? this.traceCall(operation, 1, () => call) : call;
  }

  /** For several calls in a row. Gives a function that ends the span with their result, if there is a tracer. */
  startSpan(operation: string, keys: number = 1): ((result: unknown) => void) | undefined {
    let end: ((result: unknown) => void) | undefined;
    if (this.reporter.tracer) void this.traceCall(operation, keys, () => new Promise((resolve) => (end = resolve)));
    return end;
  }

  traceCall<T>(operation: string, keys: number, run: () => Promise<T>): Promise<T> {
    return this.usesRedis ? this.trace('redis', operation, keys, run) : run();
  }

  trace<T>(type: TracedOperation['type'], operation: string, keys: number, run: () => Promise<T>): Promise<T> {
    const { tracer } = this.reporter;
    return tracer ? tracer({ type, cache: this.cache, operation, keys }, run) : run();
  }
}
