import { type CacheKey, encodeKey } from '../values/keys.js';
import { type Secret, unshareable } from './evidence.js';
import type { Check, LoaderRun } from './flight.js';

const KEY_CHANGED: Secret = unshareable(
  'Its caller went on to change what its key is made of, as by query.page++. Give each call its own arguments.',
);

export interface LoadContext {
  readonly key: CacheKey;
  /** Aborted by `loadTimeout`, or by the timeout of a rehydration. */
  readonly signal: AbortSignal;
}

/** Makes a stored key anew, from what the caller has passed. */
export type FindKey = (id: string) => unknown;

/** What a loader gets. Its static methods are the library's, so that a loader sees none of them. */
export class Context implements LoadContext {
  readonly #run: LoaderRun;
  readonly #isInBackground: boolean;
  #findKey: FindKey | undefined;
  /** It costs more than the rest of a load's bookkeeping, so it is made only for a loader that asks. */
  #controller: AbortController | undefined;

  constructor(
    readonly key: CacheKey,
    run: LoaderRun,
    isInBackground: boolean,
  ) {
    this.#run = run;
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
    if (!(#run in context) || Context.checkOf(context)?.isAwaited) return;
    context.#findKey = findKey;
    Context.compareKeys(context);
  }

  /** A loader runs later than its call. After a `query.page++` in between, its result would be that of another key. */
  static compareKeys(context: Context): void {
    const { flights, sources } = context.#run;
    const findKey = context.#findKey;
    if (findKey && flights.some(({ key }) => hasChanged(key, findKey))) sources.keepPrivate(KEY_CHANGED);
  }
}

function hasChanged(id: string, findKey: FindKey): boolean {
  try {
    return encodeKey(findKey(id)) !== id;
  } catch {
    return true;
  }
}
