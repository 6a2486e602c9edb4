import { types } from 'node:util';
import { CacheArgumentError, CacheLoadTimeoutError } from '../errors.js';
import type { TimeProvider } from '../time/time-provider.js';
import { type CacheKey, lookupKey } from '../values/keys.js';
import type { LoadContext } from './cache.interface.js';
import type { CallOptions } from './call-options.js';
import type { Monitor } from './monitor.js';

/** Where the values of one `getOrAdd` or `getOrAddMany` call come from. The read path asks for them key by key. */
export interface Source {
  readonly options: CallOptions;
  /** Whether the call has one key, and so gets spans of its own. */
  readonly single: boolean;
  /** Whether the loader has been called. */
  readonly called: boolean;
  /** The key may need the loader. It is settled by `load` or `pass`. */
  expect(id: string): void;
  /** The key does not need the loader for now. */
  pass(id: string): void;
  load(id: string): Promise<unknown>;
  /** The same loader, for a rehydration. */
  inBackground(timeout: number): Source;
}

/** An `AbortSignal` costs more than the rest of a load's bookkeeping, so it is made only for a loader that asks. */
class Context implements LoadContext {
  private controller: AbortController | undefined;

  constructor(readonly key: CacheKey) {}

  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  static abort(context: Context, reason: Error): void {
    (context.controller ??= new AbortController()).abort(reason);
  }
}

/** Calls loaders, within their timeout, and reports on them. */
export class LoaderRunner {
  constructor(
    private readonly monitor: Monitor,
    private readonly time: TimeProvider,
    private readonly timeout: number = Infinity,
    private readonly background: boolean = false,
  ) {}

  inBackground(timeout: number): LoaderRunner {
    return new LoaderRunner(this.monitor, this.time, Math.min(timeout, this.timeout), true);
  }

  async run(loader: (context: LoadContext) => unknown, key: CacheKey, keys: number): Promise<unknown> {
    const { monitor } = this;
    const began = monitor.reporter.listening ? this.time.now() : undefined;
    const context = new Context(key);
    monitor.loads++;
    try {
      const plain = this.timeout === Infinity && monitor.reporter.tracer === undefined;
      const value = await (plain ? loader(context) : this.supervise(loader, context, keys));
      if (began !== undefined) this.report(began, keys, 'loaded', undefined);
      return value;
    } catch (error) {
      monitor.loadFailures++;
      if (began !== undefined) this.report(began, keys, 'failed', error);
      throw error;
    }
  }

  private supervise(loader: (context: LoadContext) => unknown, context: Context, keys: number): Promise<unknown> {
    const { monitor, timeout } = this;
    return monitor.trace('load', this.background ? 'rehydrate' : 'load', keys, () => {
      return new Promise((resolve, reject) => {
        const timer = this.time.schedule(timeout, () => {
          const error = new CacheLoadTimeoutError(`A loader of the cache "${monitor.cache}" took over ${timeout} ms.`);
          reject(error);
          Context.abort(context, error);
        });
        void new Promise((settle) => settle(loader(context))).then(resolve, reject).finally(() => timer.cancel());
      });
    });
  }

  private report(began: number, keys: number, outcome: 'loaded' | 'failed', error: unknown): void {
    const { cache, reporter } = this.monitor;
    const duration = this.time.now() - began;
    reporter.emit({ type: 'load', cache, keys, duration, background: this.background, outcome, error });
  }
}

export class SingleSource implements Source {
  readonly single: boolean = true;
  readonly called: boolean = false;

  constructor(
    private readonly runner: LoaderRunner,
    private readonly key: CacheKey,
    private readonly loader: (context: LoadContext) => unknown,
    readonly options: CallOptions,
  ) {}

  expect(): void {}

  pass(): void {}

  load(): Promise<unknown> {
    return this.runner.run(this.loader, this.key, 1);
  }

  inBackground(timeout: number): Source {
    return new SingleSource(this.runner.inBackground(timeout), this.key, this.loader, this.options);
  }
}

export interface BatchCall {
  /** The first item of each key. */
  readonly items: ReadonlyMap<string, unknown>;
  readonly keyOf: (item: unknown) => unknown;
  readonly loader: (items: unknown[], context: LoadContext) => unknown;
}

interface Round {
  readonly ids: Set<string>;
  readonly values: Promise<Map<string, unknown>>;
  readonly start: () => void;
}

/**
 * Gathers the keys that missed, and calls the loader once all the others are hits or are being loaded elsewhere. It
 * never waits for those, so overlapping batches cannot deadlock.
 */
export class BatchSource implements Source {
  readonly single: boolean = false;
  called: boolean = false;
  /** Called when every key has first been looked up. */
  onLookedUp: (() => void) | undefined;

  private readonly undecided: Set<string> = new Set<string>();
  private round: Round | undefined;

  constructor(
    private readonly runner: LoaderRunner,
    private readonly call: BatchCall,
    readonly options: CallOptions,
  ) {}

  expect(id: string): void {
    this.undecided.add(id);
  }

  pass(id: string): void {
    this.undecided.delete(id);
    if (this.undecided.size === 0) this.startSoon();
  }

  async load(id: string): Promise<unknown> {
    const round = (this.round ??= this.openRound());
    round.ids.add(id);
    this.pass(id);
    return (await round.values).get(id);
  }

  inBackground(timeout: number): Source {
    return new BatchSource(this.runner.inBackground(timeout), this.call, this.options);
  }

  private starting: boolean = false;

  /** After this tick, so that keys which are decided together are loaded together. */
  private startSoon(): void {
    if (this.starting) return;
    this.starting = true;
    process.nextTick(() => {
      this.starting = false;
      if (this.undecided.size > 0) return;
      this.onLookedUp?.();
      this.round?.start();
      this.round = undefined;
    });
  }

  private openRound(): Round {
    const ids = new Set<string>();
    let start = (): void => undefined;
    const values = new Promise<void>((resolve) => (start = resolve)).then(() => this.callLoader(ids));
    return { ids, values, start };
  }

  private async callLoader(ids: ReadonlySet<string>): Promise<Map<string, unknown>> {
    const { items, loader } = this.call;
    const missing = [...items].filter(([id]) => ids.has(id));
    const asked = missing.map(([, item]) => item);
    this.called = true;
    const loaded = await this.runner.run((context) => loader(asked, context), [], asked.length);
    if (!types.isMap(loaded)) {
      throw new CacheArgumentError('The loader of getOrAddMany must return a Map from each item to its value.');
    }
    let byKey: Map<string, unknown> | undefined;
    const valueOf = (id: string, item: unknown): unknown =>
      loaded.has(item) ? loaded.get(item) : (byKey ??= this.indexByKey(loaded)).get(id);
    return new Map(missing.map(([id, item]) => [id, valueOf(id, item)]));
  }

  /** A loader may answer `42` for the item `'42'`, or an equal array for a composite key. */
  private indexByKey(loaded: ReadonlyMap<unknown, unknown>): Map<string, unknown> {
    return new Map([...loaded].map(([item, value]) => [lookupKey(this.call.keyOf(item)), value]));
  }
}
