import type { CallOptions } from '../options/call-options.js';
import type { CacheKey } from '../values/keys.js';
import type { Frame } from './call-context.js';
import type { Check, Flight } from './flight.js';
import { KeyWatch } from './key-watch.js';
import type { LoadContext } from './load-context.js';
import type { LoaderCall, LoaderRunner } from './loader-runner.js';

/** The loader and options of one `getOrAdd` or `getOrAddMany` call. The read path asks it for values key by key. */
export interface Loading extends LoaderCall {
  readonly options: CallOptions;
  /** Whether the call has one key, and so gets spans of its own. */
  readonly single: boolean;
  /** The tick at which the call was made. */
  readonly askedAt: number;
  /** Whether the loader has been called. */
  readonly called: boolean;
  /** How often an invalidation has ended a wait of this call for a lock. */
  interruptions: number;
  /** Set when the store has failed a look-up. */
  failure?: unknown;
  /** If it is set, it gathers the keys that the loader is called for. */
  loaded: Set<string> | undefined;
  /** The key may need the loader. It is settled by `load` or `pass`. */
  expect(id: string): void;
  /** The key does not need the loader for now. */
  pass(id: string): void;
  /** The flight's evidence gets the sources of the value. */
  load(flight: Flight): Promise<unknown>;
  /** The same loader, for a rehydration or a check. */
  inBackground(timeout: number, check?: Check): Loading;
}

export class SingleLoading implements Loading {
  readonly single: boolean = true;
  readonly called: boolean = false;
  interruptions: number = 0;
  loaded: Set<string> | undefined = undefined;
  readonly caller: Frame | undefined;
  readonly askedAt: number;

  constructor(
    private readonly runner: LoaderRunner,
    private readonly key: CacheKey,
    private readonly loader: (context: LoadContext) => unknown,
    readonly options: CallOptions,
    readonly keys: KeyWatch = new KeyWatch(typeof key === 'object' ? (): CacheKey => key : undefined),
  ) {
    this.caller = runner.caller;
    this.askedAt = runner.tick;
  }

  expect(): void {}

  pass(): void {}

  load(flight: Flight): Promise<unknown> {
    this.loaded?.add(flight.key);
    return this.runner.run(this.loader, this.key, [flight], this);
  }

  inBackground(timeout: number, check?: Check): Loading {
    return new SingleLoading(
      this.runner.inBackground(timeout, check),
      this.key,
      this.loader,
      this.options,
      check && this.keys,
    );
  }
}
