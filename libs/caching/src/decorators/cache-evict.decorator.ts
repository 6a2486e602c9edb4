import type { BaseCache } from '../caches/cache.interface.js';
import { CacheArgumentError } from '../errors.js';
import { flag, invalid, section, validate } from '../options/fields.js';
import { encodeKey } from '../values/keys.js';
import { cacheOption, functionOption, tagsOption } from './decorator-options.js';
import type { CacheEvictOptions, CacheMethodDecorator } from './decorators.interface.js';
import { tagsFor } from './entry-options.js';
import { wrapMethod } from './wrap-method.js';

const schema = section({
  cache: cacheOption.optional(),
  key: functionOption("must be a function of the method's arguments.").optional(),
  tags: tagsOption,
  all: flag,
});

/** Invalidates once the method has ended, even if it fails or its process dies, since that may come after a commit. */
export function CacheEvict<Options extends CacheEvictOptions>(options: Options): CacheMethodDecorator<Options> {
  return wrapMethod('CacheEvict', (site) => {
    const all = validate(schema, options ?? {}, site)?.all ?? false;
    const { cache: name, key: keyOf, tags: tagsOf } = options as CacheEvictOptions<unknown[], unknown>;
    if (all === Boolean(keyOf ?? tagsOf)) throw invalid(site, 'give key, tags or both, or else all: true.');
    if (name === undefined && (all || keyOf))
      throw invalid(site, 'key and all need a cache. Only tags reach the whole app.');
    return {
      cache: name,
      writes: true,
      kinds: tagsOf ? ['value', 'hash'] : ['value', 'hash', 'set'],
      around: async ({ cache, registry: { core } }, body, self, args): Promise<unknown> => {
        // Worked out first: the method may change its arguments, and bad ones have to fail before it runs.
        const keys = keyOf ? [keyOf.apply(self, args)] : [];
        const tags = tagsOf ? tagsFor(tagsOf, self, args) : [];
        keys.forEach(encodeKey);
        if (!isTagList(tags)) throw new CacheArgumentError(`The tags of ${site} must be a list of strings.`);
        const evict = (): Promise<unknown> =>
          all
            ? cache.clear()
            : Promise.all([
                ...keys.map((key) => cache.remove(key)),
                ...tags.map((tag) => (cache ?? core).invalidateTag(tag)),
              ]);
        const run = async (): Promise<unknown> => body(self, args);
        // A set takes no part in transactions, and a removal that came late would take newer members with it.
        if ((cache as BaseCache | undefined)?.kind === 'set') return run().finally(evict);
        return core.transactions.around(evict, run);
      },
    };
  });
}

function isTagList(tags: unknown): tags is readonly string[] {
  return Array.isArray(tags) && tags.every((tag) => typeof tag === 'string');
}
