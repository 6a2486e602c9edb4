import type { Cache } from '../caches/cache.interface.js';
import { CacheValueError } from '../errors.js';
import { declines } from '../options/call-options.js';
import { encodeKey } from '../values/keys.js';
import type { CachedOptions, CacheMethodDecorator, StoredBy } from './decorators.interface.js';
import { allTags, checkEntryOptions, tagsFor } from './entry-options.js';
import { type Binding, wrapMethod } from './wrap-method.js';

/** Always runs the method, and then stores its result. A failure, `null` or `undefined` removes the entry. */
export function CachePut<Options extends CachedOptions>(
  options: Options,
): CacheMethodDecorator<Options, StoredBy<Options>> {
  return wrapMethod('CachePut', (site) => {
    const { cache: name, key: keyOf, ttl, tags: tagsOf, resultTags } = checkEntryOptions(options, site);
    const reported = new WeakSet<Cache>();
    // `set` has removed the key, and the method has done its work, so a value that cannot be stored fails no call.
    const report = (error: unknown, { cache, registry }: Binding): void => {
      if (!(error instanceof CacheValueError)) throw error;
      if (!reported.has(cache)) registry.logger.error(`${site} stores nothing: ${error.message}`);
      reported.add(cache);
    };
    return {
      cache: name,
      kinds: ['value'],
      key: keyOf,
      writes: true,
      around: async (binding, body, self, args): Promise<unknown> => {
        const { cache, registry, hasOwnKeys } = binding;
        const key = keyOf.apply(self, args);
        const tags = tagsFor(tagsOf, self, args);
        // A bad key has to fail before the method changes anything.
        encodeKey(key);

        const store = async (result: unknown): Promise<boolean> => {
          if (result === undefined || result === null || !hasOwnKeys) return false;
          const lifetime = typeof ttl === 'function' ? ttl.call(self, result, ...args) : ttl;
          if (declines(lifetime)) return false;
          const options = { ttl: lifetime, tags: allTags(tags, resultTags?.call(self, result, ...args)) };
          await cache.set(key, result, options).catch((error: unknown) => report(error, binding));
          return true;
        };
        return registry.core.transactions.around(
          () => cache.remove(key),
          () => body(self, args),
          store,
        );
      },
    };
  });
}
