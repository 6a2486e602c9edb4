import { CacheArgumentError, CacheLoadTimeoutError } from '../errors.js';
import type { CallOptions } from '../options/call-options.js';
import type { ResolvedPolicy } from '../options/settings.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { CacheKey } from '../values/keys.js';
import type { Monitor } from '../reporting/monitor.js';
import { type Frame, OUTSIDE } from './call-context.js';
import type { Changes } from './changes.js';
import { type Check, type Flight, LoaderRun } from './flight.js';
import type { KeyWatch } from './key-watch.js';
import { Context, type LoadContext } from './load-context.js';
import { unshareable } from './sources.js';

/** Past these, loaders inside loaders are taken to go on for ever. */
const DEEPEST = 10_000;
const MOST_REENTRIES = 100;

/** The call that a loader runs for. */
export interface LoaderCall {
  /** The loader or transaction that the call was made in. */
  readonly caller: Frame | undefined;
  readonly keys: KeyWatch;
}

/** Calls loaders, within their timeout, and reports on them. */
export class LoaderRunner {
  constructor(
    private readonly changes: Changes,
    private readonly policy: ResolvedPolicy,
    private readonly monitor: Monitor,
    private readonly time: TimeProvider,
    private readonly timeout: number = policy.loadTimeout ?? Infinity,
    private readonly background: boolean = false,
    /** Its runs are not counted or reported as loads. */
    private readonly check?: Check,
  ) {}

  /** Nobody waits for a load in the background. */
  get caller(): Frame | undefined {
    return this.background ? undefined : this.changes.context.current;
  }

  get tick(): number {
    return this.changes.log.now;
  }

  /** With the tag by which any process can tell that a loader made the entry, and that the sources were watched. */
  completeOptions(options: CallOptions): CallOptions {
    const tag = this.policy.sourcesTag;
    return tag === undefined || options.tags.includes(tag) ? options : { ...options, tags: [...options.tags, tag] };
  }

  inBackground(timeout: number, check: Check | undefined): LoaderRunner {
    const { changes, policy, monitor, time } = this;
    return new LoaderRunner(changes, policy, monitor, time, Math.min(timeout, this.timeout), true, check);
  }

  /** Runs the loader for these flights. What it reads from caches becomes the sources in their evidence. */
  async run(
    loader: (context: LoadContext) => unknown,
    key: CacheKey,
    flights: readonly Flight[],
    call: LoaderCall,
  ): Promise<unknown> {
    const { monitor, changes, check, background } = this;
    const { caller = OUTSIDE, keys } = call;
    if (changes.sourcesStarting) await changes.sourcesStarting;
    const began = monitor.reporter.listening && !check ? this.time.now() : undefined;
    const run = this.begin(flights, caller.run);
    const context = new Context(key, run, keys, background);
    keys.begin(run);
    const isPlain = this.timeout === Infinity && monitor.reporter.tracer === undefined;
    if (!check) monitor.loads++;
    changes.running.start(run);
    try {
      // A query builder starts only when it is awaited, which has to happen inside too.
      const start = (): unknown =>
        Promise.resolve(isPlain ? loader(context) : this.supervise(loader, context, flights.length));
      const started = changes.context.run({ run, tracks: true, transactions: caller.transactions }, start);
      // So far, only the loader can have changed its keys. The same holds for as long as its caller waits.
      if (background || keys.isAnswered) keys.excuse(run);
      const value = await started;
      if (began !== undefined) this.report(began, flights.length, 'loaded', undefined);
      return value;
    } catch (error) {
      if (!check) monitor.loadFailures++;
      if (began !== undefined) this.report(began, flights.length, 'failed', error);
      throw error;
    } finally {
      if (check?.isAwaited) keys.stop();
      else if (background || keys.isAnswered) keys.compare(run);
      const blindSpot = changes.findBlindSpot?.();
      if (blindSpot) run.sources.keepPrivate(unshareable(blindSpot));
      run.isComplete = true;
      changes.running.end(run);
    }
  }

  private begin(flights: readonly Flight[], around: LoaderRun | undefined): LoaderRun {
    const { cache } = this.monitor;
    const parent = around?.isComplete ? undefined : around;
    const depth = (parent?.depth ?? 0) + 1;
    const reentries = (parent?.reentries ?? 0) + Number(flights.some(({ isReentry }) => isReentry));
    if (depth > DEEPEST || reentries > MOST_REENTRIES) throw endlessRecursion(cache, parent);
    const sources = this.changes.openSources(flights.length);
    sources.hasScopedKeys = this.policy.scopedKeys;
    const run = new LoaderRun(cache, flights, sources, parent, depth, reentries, this.check ?? parent?.check);
    for (const flight of flights) {
      flight.run = run;
      flight.evidence.sources = sources;
    }
    return run;
  }

  private supervise(loader: (context: LoadContext) => unknown, context: Context, keys: number): Promise<unknown> {
    const { monitor, timeout } = this;
    const operation = this.check ? 'audit' : this.background ? 'rehydrate' : 'load';
    return monitor.trace('load', operation, keys, () => {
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

function endlessRecursion(cache: string, around: LoaderRun | undefined): CacheArgumentError {
  const caches = new Set([cache]);
  for (let run = around; run; run = run.parent) caches.add(run.cache);
  const names = [...caches].map((name) => JSON.stringify(name)).join(', ');
  return new CacheArgumentError(`Loaders call each other without end, in a cycle through the caches ${names}.`);
}
