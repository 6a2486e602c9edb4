import type { ContextId, ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { REQUEST_CONTEXT_ID } from '@nestjs/core/router/request/request-constants.js';
import { isReference } from './fingerprint.js';
import type { HttpRequest } from './platform.js';

/** Gives the instances that Nest has built for one request, and that its handler's result can depend on. */
export type ScopedInstances = (request: HttpRequest) => unknown[];

/** Tells the app's singletons, which are the same for every request, from what Nest builds for each. */
export class AppProviders {
  private names: WeakMap<object, string> | undefined;

  constructor(private readonly modules: ModulesContainer) {}

  /** A name that the app's replicas agree on. */
  nameOfSingleton(value: object): string | undefined {
    this.names ??= new WeakMap(
      this.wrappers().flatMap((wrapper, index): [object, string][] =>
        wrapper.isDependencyTreeStatic() && isReference(wrapper.instance) ? [[wrapper.instance, `${index}`]] : [],
      ),
    );
    return this.names.get(value);
  }

  /** The controller and the pipes, which hold the rest. Guards and interceptors run on a hit too, so they are left out. */
  scopedInstancesOf(controller: Function): ScopedInstances | undefined {
    const host = [...this.modules.values()].find(({ controllers }) => controllers.has(controller));
    const owner = host?.controllers.get(controller);
    if (!owner || owner.isDependencyTreeStatic()) return undefined;
    const pipes = this.wrappers().filter((wrapper) => wrapper.subtype === 'pipe' && !wrapper.isDependencyTreeStatic());
    return (request) => {
      const contextId = Reflect.get(request, REQUEST_CONTEXT_ID) as ContextId | undefined;
      if (!contextId) throw new Error('@CacheResponse cannot find the request scope of this Nest version.');
      return [owner, ...pipes].map((wrapper) => {
        const info = { token: wrapper.token, isTreeDurable: wrapper.isDependencyTreeDurable() };
        const { instance, isResolved } = wrapper.getInstanceByContextId(
          contextId.getParent?.(info) ?? contextId,
          owner.id,
        );
        return isResolved ? (instance as unknown) : undefined;
      });
    };
  }

  private wrappers(): InstanceWrapper[] {
    return [...this.modules.values()].flatMap((host) => [...host.providers.values(), ...host.injectables.values()]);
  }
}
