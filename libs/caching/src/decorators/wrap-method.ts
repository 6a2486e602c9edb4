import { Inject } from '@nestjs/common';
import type { Cache } from '../caches/cache.interface.js';
import { type CacheHandle, nameOf } from '../core/cache-handle.js';
import { CacheConfigurationError } from '../errors.js';
import { CacheRegistry, REGISTRY, type RegistryHolder } from '../module/cache-registry.js';
import { type CacheUse, declareUse, siteOf } from '../module/cache-uses.js';

type Method = (this: unknown, ...args: unknown[]) => unknown;

interface Plan extends Pick<CacheUse, 'kinds'> {
  readonly cache: string | CacheHandle;
  /** Runs in the method's place. It may use only what all of its `kinds` of cache have. */
  readonly around: (cache: Cache, method: Method, self: unknown, args: unknown[]) => Promise<unknown>;
}

/** `plan` checks the decorator's options, given the name of the site for its messages. */
export function wrapMethod(
  decorator: string,
  plan: (site: string) => Plan,
): (prototype: object, name: string | symbol, descriptor: PropertyDescriptor) => void {
  return (prototype: object, name: string | symbol, descriptor: PropertyDescriptor | undefined): void => {
    if (typeof descriptor?.value !== 'function' || typeof prototype === 'function') {
      throw new CacheConfigurationError(`@${decorator} fits instance methods only, and ${String(name)} is not one.`);
    }
    const method = descriptor.value as Method;
    const site = siteOf(decorator, prototype, name);
    const { around, cache, kinds } = plan(site);
    const use: CacheUse = { cache: nameOf(cache), kinds, site };

    injectRegistry(prototype);
    declareUse(prototype, use);

    // Not `async`, which would add a promise and two ticks to every hit.
    descriptor.value = impersonate(method, function (this: unknown, ...args: unknown[]): Promise<unknown> {
      try {
        return around(registryOf(this, site).cacheFor(use) as Cache, method, this, args);
      } catch (error) {
        return Promise.reject(error);
      }
    });
  };
}

/** The instance carries its app's registry, so the class holds no state and any scope works. */
export function injectRegistry(prototype: object): void {
  if (Reflect.hasMetadata(REGISTRY, prototype)) return;
  Inject(CacheRegistry)(prototype, REGISTRY);
  Reflect.defineMetadata(REGISTRY, true, prototype);
}

export function registryOf(instance: unknown, site: string): CacheRegistry {
  const registry = (instance as RegistryHolder | undefined)?.[REGISTRY];
  if (registry) return registry;
  throw new CacheConfigurationError(
    `${site} has no cache yet. Call it on a provider or controller of an app that imports CachingModule.forRoot, ` +
      'and after its constructor has returned.',
  );
}

/** Nest keeps routes, guards and the like as metadata on the function itself. */
function impersonate(original: Function, wrapper: Function): Function {
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
  return Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
}
