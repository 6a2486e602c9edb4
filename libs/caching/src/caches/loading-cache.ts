import type { Auditor } from '../audit/auditor.js';
import type { LoadPath } from '../coherence/load-path.js';
import type { LoaderRunner } from '../coherence/loader-runner.js';
import { type Loading, SingleLoading } from '../coherence/loading.js';
import { type Outcome, valueOf } from '../coherence/outcome.js';
import type { Rehydrator } from '../coherence/rehydrator.js';
import { CacheValueError } from '../errors.js';
import { parseCallOptions, parseTag, WRITE_OPTIONS } from '../options/call-options.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { LoadContext } from './cache.interface.js';
import { type CachePaths, checkFunction, CoreCache } from './core-cache.js';

export interface LoadingPaths extends CachePaths {
  readonly loads: LoadPath;
  readonly runner: LoaderRunner;
  readonly rehydrator: Rehydrator | undefined;
  readonly auditor: Auditor | undefined;
}

/** What value and hash caches have beyond sets: loaders and tags. */
export abstract class LoadingCache extends CoreCache {
  protected readonly loads: LoadPath;
  protected readonly runner: LoaderRunner;
  private readonly rehydrator: Rehydrator | undefined;
  private readonly auditor: Auditor | undefined;

  constructor(paths: LoadingPaths) {
    super(paths);
    this.loads = paths.loads;
    this.runner = paths.runner;
    this.rehydrator = paths.rehydrator;
    this.auditor = paths.auditor;
  }

  async invalidateTag(tag: string): Promise<boolean> {
    const encoded = parseTag(tag);
    return this.monitor.traceCall('invalidateTag', 0, () => this.writes.invalidateTag(encoded));
  }

  /** Asked once for each call that has a loader. If so, the call must not take the short way to an L1 hit. */
  protected isAudited(): boolean {
    return this.auditor !== undefined && this.auditor.picks();
  }

  /** `getOrAdd`, when it is not the usual L1 hit. */
  protected readOrLoad(
    key: CacheKey,
    loader: (context: LoadContext) => unknown,
    options: unknown,
    isAudited: boolean,
  ): Promise<unknown> {
    // Not `async`, which would cost a Redis hit about 5%.
    try {
      const id = encodeKey(key);
      checkFunction(loader, 'The loader');
      const checked = this.runner.completeOptions(parseCallOptions(options, WRITE_OPTIONS, true));
      const loading = new SingleLoading(this.runner, key, loader, checked);
      const outcome = this.loads.getOrAdd(id, loading);
      if (!this.rehydrator && !isAudited) return outcome.then(valueOf);
      const outcomes = outcome.then((only) => [only]);
      return this.watch(outcomes, loading, isAudited).then(([only]) => valueOf(only));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Gives a call's outcomes, and starts what follows from its hits. */
  protected watch(outcomes: Promise<Outcome[]>, loading: Loading, isAudited: boolean): Promise<Outcome[]> {
    const audited = (isAudited && this.auditor?.watch(outcomes, loading)) || outcomes;
    return this.rehydrator?.watch(audited, loading) ?? audited;
  }

  /** A value that cannot be stored has still superseded the old one, so the key is removed before the call rejects. */
  protected refuse(id: string, value: unknown, error: unknown): Promise<never> {
    if (!(error instanceof CacheValueError) || value === undefined) throw error;
    this.monitor.uncached++;
    return this.writes.remove(id).then(() => Promise.reject(error));
  }
}
