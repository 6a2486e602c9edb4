import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import type { Recording } from '../coherence/loader-watch.js';
import { CacheConfigurationError } from '../errors.js';
import { REGISTRY, type RegistryHolder } from '../module/cache-registry.js';
import type { HttpRequest } from './platform.js';
import { ROUTE_DECLARATION, type RouteDeclaration } from './route.js';

type Activation = Parameters<GuardsConsumer['tryActivate']>;

const recordings = new WeakMap<HttpRequest, Recording>();
let isInstalled = false;

/** What this request's guards have read from caches, if its route's scope is not public. */
export function guardReadsOf(request: HttpRequest): Recording | undefined {
  return recordings.get(request);
}

/** Nest has no hook around guards. This is the one place where they all run, whether global, scoped or neither. */
export function recordGuardReads(): void {
  if (isInstalled) return;
  const tryActivate = Reflect.get(GuardsConsumer.prototype, 'tryActivate') as GuardsConsumer['tryActivate'] | undefined;
  if (!tryActivate) throw new CacheConfigurationError('@CacheResponse cannot follow the guards of this Nest version.');
  isInstalled = true;
  GuardsConsumer.prototype.tryActivate = function (this: GuardsConsumer, ...activation: Activation): Promise<boolean> {
    const recording = startRecording(...activation);
    if (!recording) return tryActivate.apply(this, activation);
    return recording.run(() => tryActivate.apply(this, activation)).finally(() => recording.end());
  };
}

function startRecording(...[, args, controller, handler, type]: Activation): Recording | undefined {
  const loaders = (controller as RegistryHolder | undefined)?.[REGISTRY]?.core.loaders;
  if (!loaders || type !== 'http') return undefined;
  const declaration = Reflect.getMetadata(ROUTE_DECLARATION, handler) as RouteDeclaration | undefined;
  if (!declaration || declaration.options.scope === 'public') return undefined;
  const request = args[0] as HttpRequest;
  if (request.method !== 'GET' && request.method !== 'HEAD') return undefined;
  // Interceptors may take their time between the guards and the handler.
  loaders.remember();
  const recording = loaders.record();
  recordings.set(request, recording);
  return recording;
}
