import { UseInterceptors } from '@nestjs/common';
import { z } from 'zod';
import { nameOf } from '../core/cache-handle.js';
import { cacheOption, resultTagsOption, tagsOption, ttlOption } from '../decorators/decorator-options.js';
import { injectRegistry } from '../decorators/wrap-method.js';
import { CacheConfigurationError } from '../errors.js';
import { type CacheUse, declareUse, siteOf } from '../module/cache-uses.js';
import { invalid, section, validate } from '../options/fields.js';
import type { CacheRequest, CacheResponseOptions } from './cache-response.interface.js';
import { CacheResponseInterceptor } from './cache-response.interceptor.js';
import { ROUTE_DECLARATION, type RouteDeclaration } from './route.js';

const schema = section({
  cache: cacheOption,
  scope: z.custom(
    (scope) => scope === 'public' || typeof scope === 'function',
    "is required: 'public', or a function of the request that names the user or tenant.",
  ),
  ttl: ttlOption,
  tags: tagsOption,
  resultTags: resultTagsOption,
});

/** Caches a route's successful GET and HEAD responses, on Express and Fastify. Guards run on every request. */
export function CacheResponse<Request = CacheRequest, Body = unknown>(
  options: CacheResponseOptions<Request, Body>,
): MethodDecorator {
  return (prototype, method, descriptor: PropertyDescriptor | undefined): void => {
    if (typeof descriptor?.value !== 'function') {
      throw new CacheConfigurationError('@CacheResponse fits route methods only, since each needs its own scope.');
    }
    const handler = descriptor.value as Function;
    const site = siteOf('CacheResponse', prototype, method);
    validate(schema, options ?? {}, site);
    if (Reflect.hasOwnMetadata(ROUTE_DECLARATION, handler)) throw invalid(site, 'the route has it twice.');

    const use: CacheUse = { cache: nameOf(options.cache), kinds: ['value'], site };
    injectRegistry(prototype);
    declareUse(prototype, use);
    const declaration: RouteDeclaration = { use, method, options: options as RouteDeclaration['options'] };
    Reflect.defineMetadata(ROUTE_DECLARATION, declaration, handler);
    UseInterceptors(CacheResponseInterceptor)(prototype, method, descriptor);
  };
}
