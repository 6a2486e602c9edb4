import { type BatchCall, BatchLoading } from '../coherence/batch-loading.js';
import type { Soon } from '../coherence/admission.js';
import type { LoaderWatch } from '../coherence/loader-watch.js';
import { type Outcome, valueOf } from '../coherence/outcome.js';
import { CacheArgumentError } from '../errors.js';
import { type Copy, expirationIn, valueIn } from '../local/copy.js';
import { type CallOptions, listOf, parseCallOptions, WRITE_OPTIONS } from '../options/call-options.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type {
  BatchLoader,
  BatchLoadOptions,
  Cache,
  CacheEntry,
  Loader,
  LoadOptions,
  WriteOptions,
} from './cache.interface.js';
import { allConfirmed, checkFunction, orMiss } from './core-cache.js';
import type { ValueFormat } from './formats.js';
import { LoadingCache, type LoadingPaths } from './loading-cache.js';

const BATCH_OPTIONS = [...WRITE_OPTIONS, 'key'];

export class CoreValueCache<T> extends LoadingCache implements Cache<T> {
  readonly kind = 'value' as const;

  constructor(
    paths: LoadingPaths,
    private readonly format: ValueFormat,
    /** For Keyv. */
    readonly loaders: LoaderWatch,
  ) {
    super(paths);
  }

  get(key: CacheKey): Promise<T | undefined> {
    const copy = this.reads.hit(key);
    return (copy ? this.reads.answer(copy) : this.read(key)) as Promise<T | undefined>;
  }

  peek(key: CacheKey): T | undefined {
    return this.take(this.reads.hit(key) ?? this.reads.peek(encodeKey(key))) as T | undefined;
  }

  getOrAdd<Loaded extends T | null | undefined = T>(
    key: CacheKey,
    loader: Loader<Loaded>,
    options?: LoadOptions<NonNullable<Loaded>>,
  ): Promise<T | Loaded> {
    const isAudited = this.isAudited();
    const copy = isAudited ? undefined : this.reads.hitForLoader(key);
    return (copy ? this.reads.answer(copy) : this.readOrLoad(key, loader, options, isAudited)) as Promise<T | Loaded>;
  }

  async getEntry(key: CacheKey): Promise<CacheEntry<T> | undefined> {
    return orMiss(
      await this.reads.find(encodeKey(key), undefined, (copy) => ({
        value: copy.take() as T,
        expiresAt: this.time.dateOf(copy.expiresAt),
      })),
    );
  }

  async getMany(keys: Iterable<CacheKey>): Promise<(T | undefined)[]> {
    const list = listOf(keys, 'keys');
    const ids = list.map(encodeKey);
    const values = list.map((key) => this.take(this.reads.hit(key)));
    const missing = [...values.keys()].filter((index) => values[index] === undefined);
    const read = async (index: number): Promise<unknown> => {
      const found = await this.reads.find(ids[index] as string, undefined, valueIn, false);
      values[index] = orMiss(found);
      return found;
    };
    if (missing.length > 0) await this.monitor.traceCall('read', missing.length, () => Promise.all(missing.map(read)));
    return values as (T | undefined)[];
  }

  async getOrAddMany<Item>(
    items: Iterable<Item>,
    loader: BatchLoader<Item, T>,
    options?: BatchLoadOptions<Item, NonNullable<T>>,
  ): Promise<Map<Item, T>> {
    const checked = this.runner.completeOptions(parseCallOptions(options, BATCH_OPTIONS, true));
    const keyOf = options?.key ?? ((item: Item): unknown => item);
    checkFunction(loader, 'The loader');
    checkFunction(keyOf, 'The option key');
    const isAudited = this.isAudited();
    const results = new Map<Item, unknown>();
    const missed: [item: Item, id: string][] = [];
    const firstItems = new Map<string, Item>();
    for (const item of listOf(items, 'items')) {
      if (results.has(item)) continue;
      const key = keyOf(item);
      const value = isAudited ? undefined : this.take(this.reads.hitForLoader(key));
      results.set(item, value);
      if (value !== undefined) continue;
      const id = encodeKey(key);
      missed.push([item, id]);
      if (!firstItems.has(id)) firstItems.set(id, item);
    }
    if (missed.length === 0) return results as Map<Item, T>;
    const outcomes = await this.loadMany({ items: firstItems, keyOf, loader } as BatchCall, checked, isAudited);
    for (const [item, id] of missed) {
      const value = valueOf(outcomes.get(id));
      if (value === undefined) results.delete(item);
      else results.set(item, value);
    }
    return results as Map<Item, T>;
  }

  set(key: CacheKey, value: T, options?: WriteOptions): Promise<boolean> {
    // Not `async`, which would cost each write two more promises.
    try {
      const id = encodeKey(key);
      const checked = parseCallOptions(options, WRITE_OPTIONS);
      return this.monitor.traceCall('set', 1, () => this.put(id, value, checked));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async setMany(entries: Iterable<readonly [CacheKey, T]>, options?: WriteOptions): Promise<boolean> {
    const checked = parseCallOptions(options, WRITE_OPTIONS);
    const pairs = listOf(entries, 'entries').map((entry): [string, T] => {
      if (Array.isArray(entry) && entry[1] !== undefined) return [encodeKey(entry[0]), entry[1]];
      throw new CacheArgumentError('Each entry must be a [key, value] pair, and no value may be undefined.');
    });
    return this.monitor.traceCall('set', pairs.length, async () => {
      const writes = pairs.map(([id, value]) => this.put(id, value, checked));
      // Every write has ended by the time that one which failed is reported.
      await Promise.allSettled(writes);
      return allConfirmed(writes);
    });
  }

  /** For Keyv: `set`, but only over a value that `isExpected`. */
  async replace(
    key: CacheKey,
    value: T,
    options: WriteOptions,
    isExpected: (present?: T) => boolean,
  ): Promise<boolean> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, WRITE_OPTIONS);
    const look = (): Soon<boolean> =>
      this.writes.isShared ? this.get(key).then(isExpected) : isExpected(this.peek(key));
    return this.monitor.traceCall('set', 1, () => this.put(id, value, checked, look));
  }

  protected async findExpiration(id: string): Promise<number | undefined> {
    return orMiss(await this.reads.find(id, undefined, expirationIn));
  }

  private async read(key: CacheKey): Promise<unknown> {
    return orMiss(await this.reads.find(encodeKey(key), undefined, valueIn));
  }

  private take(copy: Copy | undefined): unknown {
    if (copy) this.monitor.localHit(copy.key);
    return copy?.take();
  }

  private put(id: string, value: unknown, options: CallOptions, look?: () => Soon<boolean>): Promise<boolean> {
    try {
      const content = this.format.encode(value);
      return look ? this.writes.putIf(id, content, options, look) : this.writes.put(id, content, options);
    } catch (error) {
      return this.refuse(id, value, error);
    }
  }

  private async loadMany(call: BatchCall, options: CallOptions, isAudited: boolean): Promise<Map<string, Outcome>> {
    const loading = new BatchLoading(this.runner, call, options);
    const ids = [...call.items.keys()];
    loading.onLookedUp = this.monitor.startSpan('read', ids.length);
    for (const id of ids) loading.expect(id);
    const pending = Promise.all(ids.map((id) => this.loads.getOrAdd(id, loading)));
    const outcomes = await this.watch(pending, loading, isAudited);
    return new Map(ids.map((id, index) => [id, outcomes[index]]));
  }
}
