/** A root option, policy or cache definition is wrong. Thrown at start-up, or by `CacheFactory.get`. */
export class CacheConfigurationError extends Error {
  override readonly name: string = 'CacheConfigurationError';
}

/** A key, tag, lifetime or other argument of a call is not acceptable. Nothing was changed. */
export class CacheArgumentError extends Error {
  override readonly name: string = 'CacheArgumentError';
}

/** A value cannot be stored faithfully. The message gives its path and the fix. */
export class CacheValueError extends Error {
  override readonly name: string = 'CacheValueError';
}

/** A set or topic call needed Redis, and Redis did not confirm it. `cause` says why. */
export class CacheUnavailableError extends Error {
  override readonly name: string = 'CacheUnavailableError';
}

/** Under `audit: 'strict'`, a hit differs from what its loader gives now. The entry has been removed. */
export class CacheMismatchError extends Error {
  override readonly name: string = 'CacheMismatchError';

  constructor(
    message: string,
    readonly cache: string,
    /** In its stored, textual form. */
    readonly key: string,
    /** The first place that differs, such as `[0].title`. Empty for the whole value. */
    readonly path: string,
    /** What the cache and the loader have at that path. */
    readonly cached: unknown,
    readonly fresh: unknown,
  ) {
    super(message);
  }
}

/** A loader outlasted the policy's `loadTimeout`. */
export class CacheLoadTimeoutError extends Error {
  override readonly name: string = 'CacheLoadTimeoutError';
}
