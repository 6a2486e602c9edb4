import { Inject } from '@nestjs/common';
import { ModuleRef, type ModulesContainer } from '@nestjs/core';
import { CacheConfigurationError } from '../errors.js';
import { TimeProvider } from '../time/time-provider.js';

/** Built inside the module that binds the token, which waits for an async binding. `ModuleRef.get` would not. */
class TimeProbe {
  constructor(@Inject(TimeProvider) readonly time: TimeProvider) {}
}

/**
 * The app's own binding of `TimeProvider`, in any module but those that provide `ownToken`.
 * Plain injection would choose between it and the library's default by import order.
 */
export async function findBoundTime(modules: ModulesContainer, ownToken: Function): Promise<TimeProvider | undefined> {
  const hosts = [...modules.values()].filter((host) => host.hasProvider(TimeProvider) && !host.hasProvider(ownToken));
  const probes = await Promise.all(
    hosts.map((host) => host.getProviderByKey<ModuleRef>(ModuleRef).instance.create(TimeProbe)),
  );
  if (new Set(probes.map((probe) => probe.time)).size > 1) {
    throw new CacheConfigurationError(
      `TimeProvider is bound to different instances in ${hosts.map((host) => host.name).join(' and ')}. Bind it once.`,
    );
  }
  return probes[0]?.time;
}

/** Gives a binding that has only `now`, such as a plain object, the system's timers. */
export function withTimers(bound: Partial<TimeProvider> | undefined): TimeProvider {
  if (typeof bound?.now !== 'function') {
    throw new CacheConfigurationError('What is bound to TimeProvider needs a now() that gives epoch milliseconds.');
  }
  return typeof bound.schedule === 'function' ? (bound as TimeProvider) : new BoundTime(bound as TimeProvider);
}

class BoundTime extends TimeProvider {
  constructor(private readonly clock: Pick<TimeProvider, 'now'>) {
    super();
  }

  now(): number {
    return this.clock.now();
  }
}
