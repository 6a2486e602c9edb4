import {
  type CallHandler,
  type DynamicModule,
  type ExecutionContext,
  type Provider,
  UseInterceptors,
} from '@nestjs/common';
import { type CacheRequest, getCacheToken } from 'nestjs-coherent-cache';
import { from, lastValueFrom } from 'rxjs';
import type { DataSourceOptions } from 'typeorm';

/** A contestant's module exports this, and what the tracker imports from our package. */
export type SetUp = (servers: { url: string; redis: string }) => {
  imports?: DynamicModule[];
  providers?: Provider[];
  queryCache?: DataSourceOptions['cache'];
};

/** Of the contestants that do not invalidate. */
export const LIFETIME = 5000;

type Load = () => Promise<unknown>;
type Wrap = (key: string, load: Load) => Promise<unknown>;

interface StandIns {
  CacheResponse(options: { scope(request: CacheRequest): unknown }): MethodDecorator;
  Cached(options: { cache: string; key(...args: unknown[]): unknown }): MethodDecorator;
  CachingModule: { forFeature(...names: string[]): DynamicModule };
}

/** The tracker's caching on another cache's `wrap`. Without one, its routes and methods are left bare. */
export function standIns(wrap?: Wrap): StandIns {
  const getOrAdd = (cache: string, key: unknown, load: Load): Promise<unknown> =>
    wrap ? wrap(`${cache}:${String(key)}`, load) : load();
  const bare = (): MethodDecorator => () => {};
  const CachingModule: StandIns['CachingModule'] = {
    forFeature(...names) {
      const providers = names.map((name) => ({
        provide: getCacheToken(name),
        useValue: { getOrAdd: (key: unknown, load: Load) => getOrAdd(name, key, load) },
      }));
      return { module: class Caches {}, providers, exports: providers };
    },
  };
  if (!wrap) return { CachingModule, CacheResponse: bare, Cached: bare };
  return {
    CachingModule,
    CacheResponse: ({ scope }) =>
      UseInterceptors({
        intercept(context: ExecutionContext, next: CallHandler) {
          const request = context.switchToHttp().getRequest<CacheRequest>();
          return from(getOrAdd('pages', [scope(request), request.url], () => lastValueFrom(next.handle())));
        },
      }),
    Cached:
      ({ cache, key }) =>
      (_prototype, _name, descriptor: PropertyDescriptor) => {
        const method = descriptor.value as Function;
        descriptor.value = function (this: unknown, ...args: unknown[]) {
          return getOrAdd(cache, key(...args), () => method.apply(this, args));
        };
      },
  };
}
