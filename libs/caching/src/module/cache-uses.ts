import type { CacheKind } from '../caches/cache.interface.js';

/** A decorator's claim on a cache, which is checked at start-up. */
export interface CacheUse {
  readonly cache: string;
  readonly kinds: readonly CacheKind[];
  /** For messages, such as "@Cached on UsersService.find". */
  readonly site: string;
  readonly stores?: StoringMethod;
}

/** A method whose results are stored, and where it is declared. */
export interface StoringMethod {
  readonly prototype: object;
  readonly name: string | symbol;
  readonly key: (this: unknown, ...args: unknown[]) => unknown;
}

const CACHE_USES = Symbol('cache uses');

export function siteOf(decorator: string, prototype: object, method: string | symbol): string {
  return `@${decorator} on ${prototype.constructor.name}.${String(method)}`;
}

/** A decorator that names no cache makes no claim, but its instances need the registry all the same. */
export function declareUse(prototype: object, use: CacheUse | undefined): void {
  Reflect.defineMetadata(CACHE_USES, usesOf(prototype).concat(use ?? []), prototype);
}

export function isDecorated(target: unknown): boolean {
  return typeof target === 'object' && target !== null && Reflect.hasMetadata(CACHE_USES, target);
}

/** The uses of an instance or a prototype, inherited ones included. */
export function usesOf(target: unknown): readonly CacheUse[] {
  if (typeof target !== 'object' || target === null) return [];
  return (Reflect.getMetadata(CACHE_USES, target) as CacheUse[] | undefined) ?? [];
}
