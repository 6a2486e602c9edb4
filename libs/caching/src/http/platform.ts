import type { IncomingHttpHeaders, OutgoingHttpHeader } from 'node:http';

// The members that Express and Fastify have in common, so that neither needs to be a dependency.

export interface HttpRequest {
  readonly method: string;
  readonly protocol: string;
  /** The forwarded host, where the app trusts its proxy. */
  readonly hostname: string;
  readonly url: string;
  readonly originalUrl: string;
  readonly params?: object;
  readonly query?: object;
  readonly id?: unknown;
  readonly headers: IncomingHttpHeaders;
  readonly socket?: { readonly destroyed?: boolean };
  /** Fastify. */
  readonly raw?: object;
}

export interface HttpResponse {
  statusCode: number;
  /** Express. */
  readonly headersSent?: boolean;
  /** Fastify. */
  readonly raw?: { readonly headersSent: boolean };
  header(name: string, value: OutgoingHttpHeader): unknown;
  getHeader(name: string): OutgoingHttpHeader | undefined;
  getHeaders(): Record<string, OutgoingHttpHeader | undefined>;
  removeHeader(name: string): unknown;
}

/**
 * Express changes the prototype of each response, after which V8 gives it a shape of its own, and every use of a
 * property misses V8's caches. An object that has lost a property is a dictionary, and those share one shape.
 */
export function shareShape(response: HttpResponse): void {
  if (response.raw) return;
  const express = response as { req?: unknown };
  const { req } = express;
  delete express.req;
  express.req = req;
}

export function hasBody({ headers }: HttpRequest): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length'] ?? 0) !== 0;
}

export function hasBegun(response: HttpResponse): boolean {
  return (response.raw ?? response).headersSent === true;
}

export function setsCookie(response: HttpResponse): boolean {
  if (response.getHeader('set-cookie') !== undefined) return true;
  if (!('setCookie' in response)) return false;
  // @fastify/cookie holds its cookies back until after the interceptors, in a map under a private symbol.
  return Boolean((privateField(response, 'fastify.reply.setCookies') as Map<string, unknown> | null | undefined)?.size);
}

/** What Fastify or a plugin keeps on a reply under a symbol of this description. */
export function privateField(response: HttpResponse, description: string): unknown {
  return response.raw ? symbolField(response, description) : undefined;
}

const knownSymbols = new Map<string, symbol | undefined>();

export function symbolField(owner: object, description: string): unknown {
  let symbol = knownSymbols.get(description);
  if (!symbol || !(symbol in owner)) {
    symbol = Object.getOwnPropertySymbols(owner).find((key) => key.description === description);
    knownSymbols.set(description, symbol);
  }
  return symbol && Reflect.get(owner, symbol);
}

/** The items of a header such as Vary or Cache-Control, in lower case. */
export function listHeader(response: HttpResponse, name: string): string[] {
  const value = response.getHeader(name);
  if (value === undefined) return [];
  return String(value)
    .toLowerCase()
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
}
