import type { CacheKind } from '../caches/cache.interface.js';

/** A decorator's claim on a cache, which is checked at start-up. */
export interface CacheUse {
  readonly cache: string;
  readonly kinds: readonly CacheKind[];
  /** For messages, such as "@Cached on UsersService.find". */
  readonly site: string;
}

const CACHE_USES = Symbol('cache uses');

export function siteOf(decorator: string, prototype: object, method: string | symbol): string {
  return `@${decorator} on ${prototype.constructor.name}.${String(method)}`;
}

export function declareUse(prototype: object, use: CacheUse): void {
  Reflect.defineMetadata(CACHE_USES, [...usesOf(prototype), use], prototype);
}

/** The uses of an instance or a prototype, inherited ones included. */
export function usesOf(target: unknown): readonly CacheUse[] {
  if (typeof target !== 'object' || target === null) return [];
  return (Reflect.getMetadata(CACHE_USES, target) as CacheUse[] | undefined) ?? [];
}
