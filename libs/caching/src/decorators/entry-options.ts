import type { Duration } from '../options/duration.js';
import { section, validate } from '../options/fields.js';
import type { CacheKey } from '../values/keys.js';
import { cacheOption, functionOption, tagsOption, ttlOption } from './decorator-options.js';

/** A list of tags, or a function of the method's arguments that gives one. */
export type MethodTags<Args extends unknown[], Self> =
  readonly string[] | ((this: Self, ...args: Args) => readonly string[]);

/** The options of `@Cached` and `@CachePut`. Their functions get the instance as `this`. */
export interface CachedOptions<Args extends unknown[] = never[], Result = unknown, Self = unknown> {
  /** A value cache that some module names in `forFeature`. */
  cache: string;
  /** Must cover all that the result depends on, such as the tenant. */
  key: (this: Self, ...args: Args) => CacheKey;
  /** Default: the cache's policy. */
  ttl?: Duration | ((this: Self, result: Result, ...args: Args) => Duration | null | undefined);
  tags?: MethodTags<Args, Self>;
}

const schema = section({
  cache: cacheOption,
  key: functionOption("is required, as a function of the method's arguments. A guessed key could mix up two tenants."),
  ttl: ttlOption,
  tags: tagsOption,
});

export function checkEntryOptions<Options>(options: Options, site: string): Options {
  validate(schema, options ?? {}, site);
  return options;
}

export function tagsFor<Args extends unknown[], Self>(
  tags: MethodTags<Args, Self> | undefined,
  self: Self,
  args: Args,
): readonly string[] | undefined {
  return typeof tags === 'function' ? tags.apply(self, args) : tags;
}
