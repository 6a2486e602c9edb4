import { hash } from 'node:crypto';
import { unescape } from 'node:querystring';
import { CacheArgumentError } from '../errors.js';
import { digest } from './digest.js';
import type { HttpRequest } from './platform.js';
import type { Route } from './route.js';

/** Every other scope is a JSON array, so none can equal this one. */
export const PUBLIC_SCOPE = '';

/** Clients choose their headers, so they must not be able to fill the cache with one URL. */
const MOST_VARIANTS = 128;
/** Express ignores the parameters past this many. */
const MOST_PARAMETERS = 1000;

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

export function unite(...lists: (readonly string[])[]): string[] {
  return [...new Set(lists.flat())].sort();
}

/** `status` is the one that the handler begins with, which it may read, keep or replace. */
export function responseKey(route: Route, scope: string, request: HttpRequest, status: number): string {
  const { method, protocol, hostname, headers, originalUrl } = request;
  const host = headers.host ?? headers[':authority'];
  const parsed = [parsedText(request, 'params'), parsedText(request, 'query')];
  // Release 0.2 stores under `response:` what inner interceptors have made of a result, and would send ours without them.
  return `result:${digest([route.id, scope, method, protocol, hostname, host, sortQuery(originalUrl), parsed, status])}`;
}

/**
 * A guard or middleware may have changed what was parsed from the URL. Most handlers read it, so it goes into the key,
 * which spares their hits a second digest. Unless it is more than flat text: then this gives `undefined`.
 */
export function parsedText(request: HttpRequest, part: 'params' | 'query'): string[] | undefined {
  // Express parses the query anew for each read.
  if (!Object.hasOwn(request, part)) return request.url === request.originalUrl ? [] : [request.url];
  const fields = (request[part] ?? {}) as Record<string, unknown>;
  const names = Object.keys(fields);
  const text: string[] = [];
  for (const name of names.length > 1 ? names.sort() : names) {
    const value = fields[name];
    if (typeof value !== 'string') return undefined;
    text.push(name, value);
  }
  return text;
}

/** One of the fixed number of keys that a URL has for its variants. Each attempt gives another. */
export function variantKey(key: string, variant: string, attempt: number): string {
  return `${key}:${hash('sha256', `${attempt}${variant}`, 'buffer').readUInt32BE() % MOST_VARIANTS}`;
}

/** Parameters that a parser gathers under one name, as `a`, `a[]` and `a.b`, keep their order. */
function sortQuery(url: string): string {
  const start = url.indexOf('?') + 1;
  if (start === 0 || !url.includes('&') || url.includes('#')) return url;
  const parameters = url
    .slice(start)
    .split('&')
    .map((text) => ({ text, name: unescape(text.replaceAll('+', ' ')).split(/[=[.]/, 1)[0] as string }));
  const orderMatters = parameters.length > MOST_PARAMETERS || parameters.some(({ name }) => name === '');
  if (orderMatters) return url;
  parameters.sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
  return url.slice(0, start) + parameters.map(({ text }) => text).join('&');
}
