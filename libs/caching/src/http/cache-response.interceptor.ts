import { type CallHandler, type ExecutionContext, Inject, Injectable, type NestInterceptor } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { from, type Observable } from 'rxjs';
import type { Cache } from '../caches/cache.interface.js';
import { CacheRegistry } from '../module/cache-registry.js';
import { AppProviders } from './app-providers.js';
import { Exchange, reportStatus } from './exchange.js';
import { recordGuardReads } from './guard-reads.js';
import { makeInnermost } from './interceptor-order.js';
import { hasBody, type HttpRequest, type HttpResponse, shareShape } from './platform.js';
import { PUBLIC_SCOPE, scopeOf } from './response-key.js';
import { describeRoute, type Route } from './route.js';
import { headerObstacle, markPrivate, type StoredResponse } from './stored-response.js';

/** Decides whether a request may use the cache at all, and hands those that may to an `Exchange`. */
@Injectable()
export class CacheResponseInterceptor implements NestInterceptor {
  /** By controller first, since two controllers can inherit one handler. */
  private readonly routes: Map<Function, Map<Function, Route>> = new Map();
  private readonly providers: AppProviders;

  constructor(
    @Inject(CacheRegistry) private readonly registry: CacheRegistry,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    this.providers = new AppProviders(modules);
    makeInnermost(CacheResponseInterceptor, modules);
    recordGuardReads();
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    const [request, response] = context.getArgs<[HttpRequest, HttpResponse]>();
    const pass = (status: string): Observable<unknown> => {
      reportStatus(response, status);
      return next.handle();
    };

    if (request.method !== 'GET' && request.method !== 'HEAD') return pass('fwd=method');
    const route = this.routeOf(context.getClass(), context.getHandler());
    if (!route.returnsBody) return pass('fwd=bypass; detail=route');
    shareShape(response);
    const scope = scopeOf(route, request);
    if (scope === undefined) return pass('fwd=bypass; detail=scope');
    if (scope !== PUBLIC_SCOPE && !route.setsCacheControl) markPrivate(response);
    const obstacle = hasBody(request) ? 'body' : headerObstacle(response, scope === PUBLIC_SCOPE);
    if (obstacle) return pass(`fwd=bypass; detail=${obstacle}`);

    const cache = this.registry.cacheFor(route.use) as Cache<StoredResponse>;
    return from(new Exchange(route, scope, request, response, next, this.registry).answer(cache));
  }

  private routeOf(controller: Function, handler: Function): Route {
    let routes = this.routes.get(controller);
    if (!routes) this.routes.set(controller, (routes = new Map()));
    let route = routes.get(handler);
    if (!route) routes.set(handler, (route = describeRoute(controller, handler, this.providers)));
    return route;
  }
}
