import type { HttpResponse } from './platform.js';
import { EVERY_HEADER, isRequestId } from './header-reads.js';
import { isListening, quietly, wrapMethod } from './property-reads.js';

export type HeaderUse = 'read' | 'write';

/** The other methods of Express and Fastify go through these. Those with no header here take its name. */
const METHODS: readonly (readonly [method: string, use: HeaderUse, header?: string])[] = [
  ['getHeader', 'read'],
  ['hasHeader', 'read'],
  ['appendHeader', 'read'],
  ['getHeaders', 'read', EVERY_HEADER],
  ['getHeaderNames', 'read', EVERY_HEADER],
  ['getRawHeaderNames', 'read', EVERY_HEADER],
  ['setHeader', 'write'],
  ['removeHeader', 'write'],
];
const REPLY_METHODS: typeof METHODS = [...METHODS, ['header', 'write'], ['type', 'write', 'content-type']];

/** Reports each header of a response before it is read or written, until the returned functions are called. */
export function watchHeaderUse(
  response: HttpResponse,
  listener: (name: string, use: HeaderUse) => void,
): (() => void)[] {
  const watch = (holder: object, methods: typeof METHODS): (() => void)[] =>
    methods.map(([method, use, header]) =>
      wrapMethod(holder, method, (call, [name]) => {
        if (isListening()) listener(header ?? String(name).toLowerCase(), use);
        return quietly(call);
      }),
    );
  return response.raw ? [...watch(response, REPLY_METHODS), ...watch(response.raw, METHODS)] : watch(response, METHODS);
}

/** What a handler would find under this name. Fastify's headers lie over those of Node's response. */
export function preparedHeaders(response: HttpResponse, name: string): unknown[] {
  const holders = (response.raw ? [response, response.raw] : [response]) as HttpResponse[];
  return holders.map((holder) =>
    name === EVERY_HEADER
      ? Object.entries(holder.getHeaders()).filter(([header]) => isPrepared(header))
      : holder.getHeader(name),
  );
}

export function isPrepared(header: string): boolean {
  return header !== 'cache-status' && !isRequestId(header);
}
