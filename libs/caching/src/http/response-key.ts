import { hash } from 'node:crypto';
import { CacheArgumentError } from '../errors.js';
import type { HttpRequest } from './platform.js';
import type { Route } from './route.js';

/** Every other scope is a JSON array, so none can equal this one. */
export const PUBLIC_SCOPE = '';

const ID_TYPES = ['string', 'number', 'bigint'];

/** The request's scope as text, or `undefined` when it names nobody. */
export function scopeOf({ options: { scope }, use }: Route, request: HttpRequest): string | undefined {
  if (scope === 'public') return PUBLIC_SCOPE;
  const named = scope(request);
  const parts: readonly unknown[] = Array.isArray(named) ? named : [named];
  if (parts.length === 0 || parts.some((part) => !part && part !== 0 && part !== 0n)) return undefined;
  if (parts.some((part) => !ID_TYPES.includes(typeof part))) {
    throw new CacheArgumentError(`The scope of ${use.site} must give an ID or a list of IDs, and must not be async.`);
  }
  return JSON.stringify(parts.map(String));
}

/** Stands for the request's values of these headers. */
export function variantOf(request: HttpRequest, vary: readonly string[]): string {
  return vary.length === 0 ? '' : digest(vary.map((name) => [name, request.headers[name]]));
}

export function responseKey(route: Route, scope: string, request: HttpRequest, vary: readonly string[]): string {
  const { method, protocol, hostname, headers, originalUrl } = request;
  const host = headers.host ?? headers[':authority'];
  return `http:${digest([route.id, scope, method, protocol, hostname, host, originalUrl, variantOf(request, vary)])}`;
}

/** A URL may be longer than a key, and it and the headers may hold secrets. */
function digest(parts: readonly unknown[]): string {
  return hash('sha256', JSON.stringify(parts), 'base64url');
}
