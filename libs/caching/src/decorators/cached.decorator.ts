import type { LoadContext, LoadOptions } from '../caches/cache.interface.js';
import { Context } from '../coherence/load-context.js';
import { loadTags } from '../options/call-options.js';
import type { CachedOptions, CacheMethodDecorator, StoredBy } from './decorators.interface.js';
import { checkEntryOptions, tagsFor } from './entry-options.js';
import type { Body } from './method-call.js';
import { wrapMethod } from './wrap-method.js';

/** Answers from the cache, with the method as the loader of `getOrAdd`. */
export function Cached<Options extends CachedOptions>(
  options: Options,
): CacheMethodDecorator<Options, StoredBy<Options>> {
  return wrapMethod('Cached', (site) => {
    const { cache: name, key, ttl, tags, resultTags } = checkEntryOptions(options, site);
    const loadOptions = (self: unknown, args: unknown[]): LoadOptions<unknown> => ({
      ttl: typeof ttl === 'function' ? (result) => ttl.call(self, result, ...args) : ttl,
      tags: loadTags(tagsFor(tags, self, args), resultTags && ((result) => resultTags.call(self, result, ...args))),
    });
    const load = (body: Body, self: unknown, args: unknown[], context: LoadContext): unknown => {
      Context.followKey(context, () => key.apply(self, args));
      return body(self, args, context);
    };
    const fixed = typeof ttl === 'function' || typeof tags === 'function' || resultTags ? undefined : { ttl, tags };
    return {
      cache: name,
      kinds: ['value'],
      key,
      writes: false,
      around: ({ cache, hasOwnKeys }, body, self, args) =>
        hasOwnKeys
          ? cache.getOrAdd(
              key.apply(self, args),
              (context) => load(body, self, args, context),
              fixed ?? loadOptions(self, args),
            )
          : Promise.resolve(body(self, args)),
    };
  });
}
