import type { Cache } from '../caches/cache.interface.js';
import { CacheValueError } from '../errors.js';
import { encodeKey } from '../values/keys.js';
import { type CachedOptions, checkEntryOptions, tagsFor } from './entry-options.js';
import { type CacheMethodDecorator, registryOf, wrapMethod } from './wrap-method.js';

/** Always runs the method, and then stores its result. `null` or `undefined` removes the entry. */
export function CachePut<Args extends unknown[], Result = unknown, Self = unknown>(
  options: CachedOptions<Args, Result, Self>,
): CacheMethodDecorator<Args, Result> {
  return wrapMethod<Cache, Args, Result, Self>('CachePut', (site) => {
    const { cache: name, key: keyOf, ttl, tags: tagsOf } = checkEntryOptions(options, site);
    const reported = new WeakSet<Cache>();
    return {
      cache: name,
      kinds: ['value'],
      around: async (cache, method, self, args): Promise<unknown> => {
        const key = keyOf.apply(self, args);
        const tags = tagsFor(tagsOf, self, args);
        // A bad key has to fail before the method changes anything.
        encodeKey(key);

        const result = (await method.apply(self, args)) as Result;
        if (result === undefined || result === null) {
          await cache.remove(key);
          return result;
        }
        try {
          await cache.set(key, result, {
            ttl: typeof ttl === 'function' ? ttl.call(self, result, ...args) : ttl,
            tags,
          });
        } catch (error) {
          // The method has done its work, so the old entry must go whatever went wrong.
          await cache.remove(key);
          if (!(error instanceof CacheValueError)) throw error;
          if (!reported.has(cache)) registryOf(self, site).logger.error(`${site} stores nothing: ${error.message}`);
          reported.add(cache);
        }
        return result;
      },
    };
  });
}
