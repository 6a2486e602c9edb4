import { types } from 'node:util';
import { Inject } from '@nestjs/common';
import { isObservable } from 'rxjs';
import type { Cache } from '../caches/cache.interface.js';
import { type CacheHandle, nameOf } from '../core/cache-handle.js';
import { CacheConfigurationError } from '../errors.js';
import { CacheRegistry, REGISTRY, type RegistryHolder } from '../module/cache-registry.js';
import { type CacheUse, declareUse, siteOf, type StoringMethod } from '../module/cache-uses.js';
import { type Body, type DecoratedMethod, type Method, MethodCall, type ResultKind } from './method-call.js';
import { observe, PendingResult, UnknownResult } from './pending-result.js';

/** What a decorator works with, in one app and for one class. */
export interface Binding {
  readonly registry: CacheRegistry;
  readonly type: unknown;
  /** Absent only if the plan names none. A plan may use what all of its `kinds` of cache have. */
  readonly cache: Cache;
  /** False where another provider has the same method and makes the same keys. */
  readonly hasOwnKeys: boolean;
}

interface Plan extends Pick<CacheUse, 'kinds'>, Pick<DecoratedMethod, 'writes'> {
  readonly cache: string | CacheHandle | undefined;
  /** The key under which it stores the method's result, if it does. */
  readonly key?: StoringMethod['key'];
  /** Runs in the method's place. */
  readonly around: (binding: Binding, body: Body, self: unknown, args: unknown[]) => Promise<unknown>;
}

/** By wrapper, so that decorators on top of each other make one call. */
const decorated = new WeakMap<Function, DecoratedMethod>();

/** `plan` checks the decorator's options, given the name of the site for its messages. */
export function wrapMethod(
  decorator: string,
  plan: (site: string) => Plan,
): (prototype: object, name: string | symbol, descriptor: PropertyDescriptor) => void {
  return (prototype: object, name: string | symbol, descriptor: PropertyDescriptor | undefined): void => {
    if (typeof descriptor?.value !== 'function' || typeof prototype === 'function') {
      throw new CacheConfigurationError(`@${decorator} fits instance methods only, and ${String(name)} is not one.`);
    }
    const wrapped = descriptor.value as Method;
    const site = siteOf(decorator, prototype, name);
    const { around, cache, kinds, key, writes } = plan(site);
    const stores = key && { prototype, name, key };
    const use = cache === undefined ? undefined : { cache: nameOf(cache), kinds, site, stores };

    injectRegistry(prototype);
    declareUse(prototype, use);

    const inner = decorated.get(wrapped);
    const original = inner?.original ?? wrapped;
    const bind = binderFor(use, site);
    const method: DecoratedMethod = {
      site,
      original,
      writes: writes || inner?.writes === true,
      kind: declaredKind(original, Reflect.getOwnMetadata('design:returntype', prototype, name)),
      // Not `async`, which would add a promise and two ticks to every hit.
      invoke(self, args, body) {
        try {
          return around(bind(self, args), inner ? through(inner, body) : body, self, args);
        } catch (error) {
          return Promise.reject(error);
        }
      },
      refuse: (self, reason) => registryOf(self, site).core.loaders.refuse(reason),
    };
    const plain: Body = (self, args) => original.apply(self, args);
    const wrapper = impersonate(wrapped, function (this: unknown, ...args: unknown[]): unknown {
      if (method.kind === 'promise') return method.invoke(this, args, plain);
      if (method.kind === 'observable') return observe(() => new MethodCall(method, this, args, true));
      return method.kind ? new PendingResult(method, this, args) : new UnknownResult(method, this, args);
    });
    decorated.set(wrapper, method);
    descriptor.value = wrapper;
  };
}

function through(inner: DecoratedMethod, body: Body): Body {
  return (self, args, outerLoad) =>
    inner.invoke(self, args, (_self, _args, load) => body(self, args, load ?? outerLoad));
}

function declaredKind(method: Method, returnType: Function | undefined): ResultKind | undefined {
  if (types.isAsyncFunction(method) || returnType === Promise) return 'promise';
  return isObservable(returnType?.prototype) ? 'observable' : undefined;
}

function binderFor(use: CacheUse | undefined, site: string): (self: unknown, args: unknown[]) => Binding {
  const bindings = new WeakMap<CacheRegistry, Binding[]>();
  return (self, args) => {
    const registry = registryOf(self, site);
    const type = (self as object).constructor;
    const known = bindings.get(registry) ?? [];
    for (const binding of known) if (binding.type === type) return binding;
    const cache = (use && registry.cacheFor(use)) as Cache;
    const hasOwnKeys = !use || registry.sharedMethods.hasOwnKeys(self as object, use, args);
    const binding = { registry, type, cache, hasOwnKeys };
    bindings.set(registry, [...known, binding]);
    return binding;
  };
}

/** The instance carries its app's registry, so the class holds no state and any scope works. */
export function injectRegistry(prototype: object): void {
  if (Reflect.hasMetadata(REGISTRY, prototype)) return;
  Inject(CacheRegistry)(prototype, REGISTRY);
  Reflect.defineMetadata(REGISTRY, true, prototype);
}

function registryOf(instance: unknown, site: string): CacheRegistry {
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
