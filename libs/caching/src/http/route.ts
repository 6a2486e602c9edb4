import {
  HEADERS_METADATA,
  REDIRECT_METADATA,
  RENDER_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
  SSE_METADATA,
  VERSION_METADATA,
} from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { CacheUse } from '../module/cache-uses.js';
import type { AppProviders, ScopedInstances } from './app-providers.js';
import type { CacheResponseOptions } from './cache-response.interface.js';
import { StorageNames } from './context-reads.js';
import { digest } from './digest.js';

export const ROUTE_DECLARATION: unique symbol = Symbol('cached route');

/** What `@CacheResponse` leaves on a handler. */
export interface RouteDeclaration {
  readonly use: CacheUse;
  readonly method: string | symbol;
  readonly options: CacheResponseOptions<unknown>;
}

export interface Route extends RouteDeclaration {
  /** Tells apart the handlers of one URL, as under header versioning. */
  readonly id: string;
  /** Whether the handler is given the response object. */
  readonly takesResponse: boolean;
  /** Whether the handler's result is the response's body. Only then can a stored result stand in for it. */
  readonly returnsBody: boolean;
  /** Whether `@Header` gives it a Cache-Control. */
  readonly setsCacheControl: boolean;
  readonly takesCookies: boolean;
  readonly providers: AppProviders;
  /** Set if Nest builds the controller for each request. */
  readonly scopedInstances: ScopedInstances | undefined;
  /** The async storages that the handler has read in this process. */
  readonly storages: StorageNames;
}

/** Reads Nest's metadata, which is complete only once every decorator has run. */
export function describeRoute(controller: Function, handler: Function, providers: AppProviders): Route {
  const declaration = Reflect.getMetadata(ROUTE_DECLARATION, handler) as RouteDeclaration;
  const { method } = declaration;
  const parameters = Object.keys(
    (Reflect.getMetadata(ROUTE_ARGS_METADATA, controller, method) as object | undefined) ?? {},
  );
  const takes = (type: RouteParamtypes): boolean => parameters.some((key) => key.startsWith(`${type}:`));
  const takesResponse = takes(RouteParamtypes.RESPONSE);
  const respondsItself =
    takes(RouteParamtypes.NEXT) ||
    (takesResponse && !Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, controller, method));
  const special = [SSE_METADATA, REDIRECT_METADATA, RENDER_METADATA].some((key) => Reflect.hasMetadata(key, handler));
  const version: unknown =
    Reflect.getMetadata(VERSION_METADATA, handler) ?? Reflect.getMetadata(VERSION_METADATA, controller);
  const headers = (Reflect.getMetadata(HEADERS_METADATA, handler) as { name: string }[] | undefined) ?? [];
  return {
    ...declaration,
    id: digest([controller.name, String(method), version]).slice(0, 16),
    takesResponse,
    returnsBody: !respondsItself && !special,
    setsCacheControl: headers.some(({ name }) => name.toLowerCase() === 'cache-control'),
    takesCookies: takes(RouteParamtypes.COOKIES) || takes(RouteParamtypes.SIGNED_COOKIES),
    providers,
    scopedInstances: providers.scopedInstancesOf(controller),
    storages: new StorageNames(),
  };
}
