import { types } from 'node:util';
import { type HttpResponse, privateField, symbolField } from './platform.js';
import type { StoredResponse } from './stored-response.js';

// The body still travels through the app's interceptors as a value. If it reaches the platform as that same frozen
// value, nobody has changed it, and what it was serialised to last time is sent in its place.

interface ExpressResponse extends HttpResponse {
  setHeader(name: string, value: string): unknown;
  json: (body: unknown) => unknown;
  send: (body: unknown) => unknown;
}

interface FastifyReply extends HttpResponse {
  readonly request: { readonly routeOptions: { readonly schema?: { readonly response?: unknown } } };
  send: (body: unknown) => unknown;
  serialize(body: unknown): unknown;
  serializer(serialize: ((body: unknown) => unknown) | null): unknown;
}

interface Sent {
  /** The Content-Type that had been set, and the one that Express made of it. */
  readonly given: unknown;
  readonly type: string;
  readonly bytes: Buffer;
  readonly etag: string | undefined;
}

const JSON_TYPE = 'application/json; charset=utf-8';

// These live as long as L1 holds the response.
const verdicts = new WeakMap<StoredResponse, 'served once' | 'data' | 'code'>();
const sentByExpress = new WeakMap<StoredResponse, Sent>();
const sentByFastify = new WeakMap<StoredResponse, { readonly status: number; readonly body: unknown }>();

export function serialiseOnce(stored: StoredResponse, response: HttpResponse): void {
  // A caller's own copy is not frozen, and an interceptor may change it in place.
  if (!Object.isFrozen(stored) || stored.body === null) return;
  let verdict = verdicts.get(stored);
  // With no L1, every response is served once, and is not worth looking through.
  if (verdict === undefined) verdicts.set(stored, 'served once');
  if (verdict === 'served once') verdicts.set(stored, (verdict = hasToJson(stored.body, new Set()) ? 'code' : 'data'));
  if (verdict !== 'data') return;
  if (response.raw) hookFastify(stored, response as FastifyReply);
  else hookExpress(stored, response as ExpressResponse);
}

/** A class's `toJSON` may look at the clock or at the request. */
function hasToJson(value: unknown, seen: Set<object>): boolean {
  if (typeof value !== 'object' || value === null || types.isDate(value)) return false;
  if (seen.size === seen.add(value).size) return false;
  return 'toJSON' in value || Object.values(value).some((part) => hasToJson(part, seen));
}

/** Nest gives an object to `json`, which gives its text to `send`. It gives a string to `send` itself. */
function hookExpress(stored: StoredResponse, response: ExpressResponse): void {
  const platform = Object.getPrototypeOf(response) as ExpressResponse;
  const replaced = response.json !== platform.json || response.send !== platform.send;
  if (replaced || !isExpressOwn(platform, 'json') || !isExpressOwn(platform, 'send')) return;
  const method = typeof stored.body === 'string' ? 'send' : 'json';
  const hook = (body: unknown): unknown => {
    // An interceptor that has wrapped `send` since then expects to be given the text.
    const unchanged = body === stored.body && response.send === (method === 'send' ? hook : platform.send);
    if (!unchanged) return platform[method].call(response, body);
    const given = response.getHeader('content-type');
    let sent = sentByExpress.get(stored);
    if (!sent || sent.given !== given) sentByExpress.set(stored, (sent = rehearse(response, method, body, given)));
    response.setHeader('Content-Type', sent.type);
    if (sent.etag && !response.getHeader('etag')) response.setHeader('ETag', sent.etag);
    return platform.send.call(response, sent.bytes);
  };
  response[method] = hook;
}

/** An app may replace a method on the prototypes of its responses. Express names its own. */
function isExpressOwn(response: ExpressResponse, method: 'json' | 'send'): boolean {
  let owner: object = response;
  while (!Object.hasOwn(owner, method)) owner = Object.getPrototypeOf(owner) as object;
  return Object.hasOwn(owner, 'sendStatus') && response[method].name === method;
}

/** Has Express send the body to a stand-in, so that the app's JSON and ETag settings apply as they always do. */
function rehearse(response: ExpressResponse, method: 'json' | 'send', body: unknown, given: unknown): Sent {
  const headers = new Map<string, unknown>([['content-type', given]]);
  let bytes: Buffer = Buffer.alloc(0);
  const standIn = Object.create(Object.getPrototypeOf(response) as object, {
    req: { value: { method: 'GET', fresh: false } },
    statusCode: { value: 200 },
    getHeader: { value: (name: string) => headers.get(name.toLowerCase()) },
    setHeader: { value: (name: string, value: unknown) => headers.set(name.toLowerCase(), value) },
    end: { value: (chunk: string | Buffer) => (bytes = bytesOf(chunk)) },
  }) as ExpressResponse;
  standIn[method](body);
  return { given, type: headers.get('content-type') as string, bytes, etag: headers.get('etag') as string | undefined };
}

/** Bytes need no encoding for each request, but `onSend` hooks expect text. */
function serialise(reply: FastifyReply, payload: unknown): unknown {
  const text = reply.serialize(payload);
  const route = symbolField(reply.request, 'fastify.context') as { onSend?: unknown } | undefined;
  return typeof text === 'string' && route?.onSend === null ? bytesOf(text) : text;
}

/** Not from the pool, a whole slab of which a small body would keep alive. */
function bytesOf(chunk: string | Buffer): Buffer {
  return Buffer.alloc(Buffer.byteLength(chunk), chunk);
}

/** A serializer runs after `preSerialization` hooks, and before `onSend` hooks. */
function hookFastify(stored: StoredResponse, reply: FastifyReply): void {
  if (typeof stored.body !== 'object' || reply.request.routeOptions.schema?.response) return;
  const { send } = reply;
  reply.send = (body: unknown): unknown => {
    const type = reply.getHeader('content-type') ?? JSON_TYPE;
    if (body !== stored.body || type !== JSON_TYPE || privateField(reply, 'fastify.reply.serializer') !== null) {
      return send.call(reply, body);
    }
    // Fastify sets no type once there is a serializer.
    reply.header('content-type', JSON_TYPE);
    reply.serializer((payload) => {
      reply.serializer(null);
      if (payload !== stored.body) return reply.serialize(payload);
      const status = reply.statusCode;
      let sent = sentByFastify.get(stored);
      if (sent?.status !== status) sentByFastify.set(stored, (sent = { status, body: serialise(reply, payload) }));
      return sent.body;
    });
    return send.call(reply, body);
  };
}
