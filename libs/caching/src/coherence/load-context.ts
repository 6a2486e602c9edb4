import type { CacheKey } from '../values/keys.js';
import type { Check, LoaderRun } from './flight.js';
import type { FindKey, KeyWatch } from './key-watch.js';

export interface LoadContext {
  readonly key: CacheKey;
  /** Aborted by `loadTimeout`, or by the timeout of a rehydration. */
  readonly signal: AbortSignal;
}

/** What a loader gets. Its static methods are the library's, so that a loader sees none of them. */
export class Context implements LoadContext {
  readonly #run: LoaderRun;
  readonly #keys: KeyWatch;
  readonly #isInBackground: boolean;
  /** It costs more than the rest of a load's bookkeeping, so it is made only for a loader that asks. */
  #controller: AbortController | undefined;

  constructor(
    readonly key: CacheKey,
    run: LoaderRun,
    keys: KeyWatch,
    isInBackground: boolean,
  ) {
    this.#run = run;
    this.#keys = keys;
    this.#isInBackground = isInBackground;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  static abort(context: Context, reason: Error): void {
    (context.#controller ??= new AbortController()).abort(reason);
  }

  /** Whether the loader has been called for a rehydration or a check, and not for its caller. */
  static isInBackground(context: object): boolean {
    return #run in context && context.#isInBackground;
  }

  /** The check that the loader has been called for, if any. */
  static checkOf(context: LoadContext): Check | undefined {
    return #run in context && context.#isInBackground ? context.#run.check : undefined;
  }

  /** For the start of a loader whose key was made from something that can change, such as a method's arguments. */
  static followKey(context: LoadContext, findKey: FindKey): void {
    if (#run in context) context.#keys.begin(context.#run, findKey);
  }
}
