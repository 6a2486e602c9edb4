import type { BaseCache, Cache, CacheDefinition, HashCache, SetCache } from '../caches/cache.interface.js';
import { CacheConfigurationError } from '../errors.js';
import type { Frozen } from '../values/frozen.js';
import type { CacheKey } from '../values/keys.js';
import { checkDefinition } from './definitions.js';

declare const CACHE_TYPE: unique symbol;

/** A definition that also tells the compiler which cache it gives. */
export interface CacheHandle<Defined extends BaseCache = BaseCache> extends Readonly<CacheDefinition> {
  readonly [CACHE_TYPE]: Defined;
}

/** The type of a handle's cache, as in `CacheOf<typeof products>`. */
export type CacheOf<Handle extends CacheHandle> = Handle[typeof CACHE_TYPE];

type Copied = CacheDefinition & { policy: { values: 'copy' } };

/** Gives a cache's name, settings and types one home. Results have read-only properties, unless the policy has `values: 'copy'`. */
export function defineCache<T = unknown, Key extends CacheKey = CacheKey>(
  definition: Copied & { kind?: 'value' },
): CacheHandle<Cache<T, Key>>;
export function defineCache<T = unknown, Key extends CacheKey = CacheKey>(
  definition: Copied & { kind: 'hash' },
): CacheHandle<HashCache<T, Key>>;
export function defineCache<T = unknown, Key extends CacheKey = CacheKey>(
  definition: Copied & { kind: 'set' },
): CacheHandle<SetCache<T, Key>>;
export function defineCache<T = unknown, Key extends CacheKey = CacheKey>(
  nameOrDefinition: string | (CacheDefinition & { kind?: 'value' }),
): CacheHandle<Cache<Frozen<T>, Key>>;
export function defineCache<T = unknown, Key extends CacheKey = CacheKey>(
  definition: CacheDefinition & { kind: 'hash' },
): CacheHandle<HashCache<Frozen<T>, Key>>;
export function defineCache<T = unknown, Key extends CacheKey = CacheKey>(
  definition: CacheDefinition & { kind: 'set' },
): CacheHandle<SetCache<Frozen<T>, Key>>;
export function defineCache(nameOrDefinition: string | CacheDefinition): CacheHandle {
  const definition = typeof nameOrDefinition === 'string' ? { name: nameOrDefinition } : nameOrDefinition;
  checkDefinition(definition);
  if (definition.kind === 'topic') {
    throw new CacheConfigurationError(`defineCache is for caches. Give the topic "${definition.name}" to forFeature.`);
  }
  return Object.freeze({ ...definition }) as CacheHandle;
}

/** What is neither a name nor a handle is passed on, for the check of the name to refuse. */
export function nameOf(cache: string | CacheHandle): string {
  return typeof cache === 'object' && cache !== null ? cache.name : cache;
}
