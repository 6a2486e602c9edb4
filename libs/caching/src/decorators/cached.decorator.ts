import type { Cache, LoadOptions } from '../caches/cache.interface.js';
import { type CachedOptions, checkEntryOptions, tagsFor } from './entry-options.js';
import { type CacheMethodDecorator, wrapMethod } from './wrap-method.js';

/** Answers from the cache, with the method as the loader of `getOrAdd`. */
export function Cached<Args extends unknown[], Result = unknown, Self = unknown>(
  options: CachedOptions<Args, Result, Self>,
): CacheMethodDecorator<Args, Result> {
  return wrapMethod<Cache, Args, Result, Self>('Cached', (site) => {
    const { cache: name, key, ttl, tags } = checkEntryOptions(options, site);
    const loadOptions = (self: Self, args: Args): LoadOptions<unknown> => ({
      ttl: typeof ttl === 'function' ? (result) => ttl.call(self, result as Result, ...args) : ttl,
      tags: tagsFor(tags, self, args),
    });
    return {
      cache: name,
      kinds: ['value'],
      around: (cache, method, self, args) =>
        cache.getOrAdd(key.apply(self, args), () => method.apply(self, args), loadOptions(self, args)),
    };
  });
}
