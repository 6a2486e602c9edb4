import { CacheArgumentError } from '../errors.js';
import type { CallOptions } from '../options/call-options.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { Frame } from './call-context.js';
import type { Check, Flight } from './flight.js';
import { type LoadContext, type LoaderRunner, presentKeyOf } from './loader-runner.js';

type Loader = (context: LoadContext) => unknown;

/** The loader and options of one `getOrAdd` or `getOrAddMany` call. The read path asks it for values key by key. */
export interface Loading {
  readonly options: CallOptions;
  /** The loader or transaction that the call was made in. */
  readonly caller: Frame | undefined;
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
    private readonly loader: Loader,
    readonly options: CallOptions,
  ) {
    this.caller = runner.caller;
    this.askedAt = runner.tick;
  }

  expect(): void {}

  pass(): void {}

  load(flight: Flight): Promise<unknown> {
    this.loaded?.add(flight.key);
    const loader = this.runner.background ? forSameKey(this.loader, flight.key) : this.loader;
    return this.runner.run(loader, this.key, [flight], this.caller);
  }

  inBackground(timeout: number, check?: Check): Loading {
    return new SingleLoading(this.runner.inBackground(timeout, check), this.key, this.loader, this.options);
  }
}

/** In the background a loader runs after its call has returned. A `query.page++` by then would have it load another page. */
function forSameKey(loader: Loader, id: string): Loader {
  return async (context) => {
    try {
      return await loader(context);
    } finally {
      expectKey(presentKeyOf(context), id);
    }
  };
}

function expectKey(key: CacheKey, id: string): void {
  if (encodeKey(key) === id) return;
  throw new CacheArgumentError(
    'A load in the background was dropped, since its caller has changed what its key is made of.',
  );
}
