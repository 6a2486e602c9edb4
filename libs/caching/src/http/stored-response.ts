import type { OutgoingHttpHeader } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { StreamableFile } from '@nestjs/common';
import { hasBegun, type HttpResponse, listHeader, setsCookie } from './platform.js';
import { bytesOf, type FileHeaders, isMadeFromBytes } from './stored-file.js';

/** `null` stands for a header that was removed. */
export type HeaderChange = readonly [name: string, value: OutgoingHttpHeader | null];

export interface StoredResponse {
  /**
   * The handler's result, not its JSON. Outer interceptors run on every hit, and a serializer among them
   * must still see an entity's class to leave out its `@Exclude()` fields.
   */
  readonly body: unknown;
  /** Set for a `StreamableFile`, whose bytes are then the body. */
  readonly file?: FileHeaders;
  readonly status: number;
  /** Only what the handler changed. What middleware set, such as a request ID, belongs to one request. */
  readonly headers: readonly HeaderChange[];
  /** The inputs that the response varies on, and a digest of their values. */
  readonly vary: readonly string[];
  readonly variant: string;
}

/** Why the headers so far rule out caching, as a token for Cache-Status. */
export function headerObstacle(response: HttpResponse, isPublic: boolean): string | undefined {
  if (hasBegun(response)) return 'sent';
  if (setsCookie(response)) return 'cookie';
  if (listHeader(response, 'vary').includes('*')) return 'vary';
  const directives = listHeader(response, 'cache-control');
  if (directives.includes('no-store')) return 'no-store';
  return isPublic && directives.some((directive) => directive.startsWith('private')) ? 'private' : undefined;
}

export function statusObstacle({ statusCode }: HttpResponse): string | undefined {
  return statusCode < 200 || statusCode > 299 || statusCode === 206 ? 'status' : undefined;
}

export function bodyObstacle(body: unknown): string | undefined {
  if (body === undefined) return 'empty';
  if (typeof body !== 'object' || body === null) return undefined;
  if (body instanceof StreamableFile) return isMadeFromBytes(body) ? undefined : 'stream';
  return body instanceof Response || Symbol.asyncIterator in body ? 'stream' : undefined;
}

export function storeBody(body: unknown): Pick<StoredResponse, 'body' | 'file'> {
  return body instanceof StreamableFile ? { body: bytesOf(body), file: body.getHeaders() } : { body };
}

export function restoreBody({ body, file }: StoredResponse): unknown {
  return file ? new StreamableFile(body as Buffer, file) : body;
}

/** Keeps one user's response out of shared caches. It comes before the handler, which may set the header anew. */
export function markPrivate(response: HttpResponse): void {
  const directives = listHeader(response, 'cache-control');
  if (hasBegun(response) || directives.includes('private') || directives.includes('no-store')) return;
  const others = directives.filter((directive) => !/^(?:public|s-maxage=.*)$/.test(directive));
  response.header('cache-control', ['private', ...others].join(', '));
}

/** Returns a function that tells how the headers have changed since this call. Those `written` count as changed. */
export function watchHeaders(response: HttpResponse): (written: ReadonlySet<string>) => HeaderChange[] {
  // A deep copy, since appending to a header changes its array in place.
  const snapshot = (): Map<string, OutgoingHttpHeader | undefined> =>
    new Map(Object.entries(response.getHeaders()).map(([name, value]) => [name, copyOf(value)]));
  const before = snapshot();
  return (written) => {
    const after = snapshot();
    return [...new Set([...before.keys(), ...after.keys(), ...written])]
      .filter((name) => written.has(name) || !isDeepStrictEqual(before.get(name), after.get(name)))
      .map((name) => [name, after.get(name) ?? null]);
  };
}

export function replay({ status, headers }: StoredResponse, response: HttpResponse): void {
  response.statusCode = status;
  for (const [name, value] of headers) {
    if (value === null) response.removeHeader(name);
    else response.header(name, copyOf(value));
  }
}

function copyOf<Value extends OutgoingHttpHeader | undefined>(value: Value): Value {
  return Array.isArray(value) ? (value.slice() as Value) : value;
}
