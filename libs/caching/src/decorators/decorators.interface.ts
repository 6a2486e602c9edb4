import type { Observable } from 'rxjs';
import type { BaseCache, Cache } from '../caches/cache.interface.js';
import type { CacheHandle } from '../core/cache-handle.js';
import type { Duration } from '../options/duration.js';
import type { CacheKey } from '../values/keys.js';

/** Declared as a method, so that a parameter without an annotation is let through unchecked. */
type Callback<Self, Args extends unknown[], Result> = { callback(this: Self, ...args: Args): Result }['callback'];

/** The empty tuple makes the compiler take an array that a key function returns for a tuple. */
type MethodKey<Args extends unknown[], Self> = Callback<Self, Args, CacheKey | []>;

/** A list of tags, or a function of the method's arguments that gives one. */
export type MethodTags<Args extends unknown[], Self> = readonly string[] | Callback<Self, Args, readonly string[]>;

/** The options of `@Cached` and `@CachePut`. Their functions get the instance as `this`. */
export interface CachedOptions<Args extends unknown[] = never[], Result = never, Self = never> {
  /** A value cache that some module names in `forFeature`. */
  cache: string | CacheHandle<Cache>;
  /** Must cover all that the result depends on, such as the tenant. */
  key: MethodKey<Args, Self>;
  /** Default: the cache's policy. */
  ttl?: Duration | Callback<Self, [result: Result, ...args: Args], Duration | null | undefined>;
  tags?: MethodTags<Args, Self>;
  /** Further tags, which only the result can tell. */
  resultTags?: Callback<Self, [result: Result, ...args: Args], readonly string[]>;
}

/** Give `key`, `tags` or both, or else `all`. The functions get the instance as `this`. */
export interface CacheEvictOptions<Args extends unknown[] = never[], Self = never> {
  /** A cache that some module names in `forFeature`. Without it, `tags` reach the whole app. */
  cache?: string | CacheHandle;
  key?: MethodKey<Args, Self>;
  tags?: MethodTags<Args, Self>;
  /** Clears the cache. */
  all?: boolean;
}

type AsyncMethod = (...args: never[]) => PromiseLike<unknown> | Observable<unknown>;

type Outcome<Returned> = Returned extends Observable<infer Value> ? Value : Awaited<Returned>;

type ResultOf<Method extends AsyncMethod> = NonNullable<Outcome<ReturnType<Method>>>;

type Checked<Options, Self, Method extends AsyncMethod> = Options extends Partial<
  Omit<CachedOptions<Parameters<Method>, ResultOf<Method>, Self>, 'cache'>
> & { cache?: unknown }
  ? unknown
  : 'The parameters of key, ttl or tags do not fit this method.';

type Storable<Method extends AsyncMethod, Stored> = [ResultOf<Method>] extends [Stored]
  ? unknown
  : "The result of this method does not fit the cache's handle.";

type Keyed<Options> = Options extends {
  cache: CacheHandle<BaseCache<infer Key>>;
  key: (...args: never[]) => infer Made;
}
  ? [Made] extends [Key | Readonly<Key>]
    ? unknown
    : "The key does not fit the cache's handle."
  : unknown;

/** What the cache in `Options` holds. A name says nothing of that. */
export type StoredBy<Options> = Options extends { cache: CacheHandle<Cache<infer Stored, infer _Key>> }
  ? Stored
  : unknown;

/** Fits a method that gives a promise or an observable, and whose parameters and result are those that the functions in `Options` expect. */
export type CacheMethodDecorator<Options, Stored = unknown> = <Self extends object, Method extends AsyncMethod>(
  prototype: Self,
  name: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> &
    NoInfer<Checked<Options, Self, Method> & Storable<Method, Stored> & Keyed<Options>>,
) => void;
