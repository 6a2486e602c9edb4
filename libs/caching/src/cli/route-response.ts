import type { OutgoingHttpHeader } from 'node:http';
import { isRecord } from '../options/fields.js';
import { MARKER, Tag } from '../values/format.js';

/** The key that Cache-Status gives, also with the quotes and the name that it has there. */
const ROUTE_KEY = /^(?:key=)?("?)(result:[\w-]+(?::\d+)?)\1$/;

/** What `@CacheResponse` has stored. The body is the handler's result, which interceptors may still change. */
export interface RouteResponse {
  readonly status: number;
  /** Those that the handler has set, or with `null` removed. */
  readonly headers: Record<string, OutgoingHttpHeader | null>;
  readonly variesBy: string[];
  readonly body?: unknown;
  readonly file?: { readonly type?: string; readonly bytes: number };
}

export function routeKeyIn(text: string): string | undefined {
  return ROUTE_KEY.exec(text)?.[2];
}

/** `undefined` for any other value. The command has none of the app's classes, so it cannot decode as the app does. */
export function readResponse(id: string, value: unknown): RouteResponse | undefined {
  if (routeKeyIn(id) !== id || typeof value !== 'string') return undefined;
  try {
    const isTagged = value.startsWith(MARKER);
    const stored: unknown = isTagged ? untag(JSON.parse(value.slice(1)), new Map()) : JSON.parse(value);
    const { status, headers, vary, body, file } = stored as Record<string, unknown>;
    if (typeof status !== 'number') return undefined;
    // The parts of a path into the request are on lines of their own.
    const paths = (vary as string[]).map((name) => name.trim().replace('\n{}', '').replaceAll('\n', '.'));
    const bytes = isRecord(file) && Buffer.byteLength((body as [string, string])[1], 'base64');
    return {
      status,
      headers: Object.fromEntries(headers as [string, OutgoingHttpHeader | null][]),
      variesBy: [...new Set(paths)],
      ...(bytes === false ? { body } : { file: { type: (file as { type?: string }).type, bytes } }),
    };
  } catch {
    return undefined;
  }
}

export function responseRows({
  status,
  headers,
  variesBy,
  body,
  file,
}: RouteResponse): Record<string, string | string[]> {
  return {
    status: String(status),
    header: Object.entries(headers).map(([name, text]) => `${name}: ${text === null ? '(removed)' : String(text)}`),
    'varies by': variesBy,
    body: file ? `${file.bytes} bytes of ${file.type}` : JSON.stringify(body),
  };
}

/** Dates and instances become what JSON makes of them. The rest keeps its tag. */
function untag(json: unknown, shared: Map<unknown, unknown>): unknown {
  const inner = (part: unknown): unknown => untag(part, shared);
  if (isRecord(json)) return Object.fromEntries(Object.entries(json).map(([name, part]) => [name, inner(part)]));
  if (!Array.isArray(json)) return json;
  const [tag, first, second] = json as unknown[];
  if (tag === Tag.undefined) return undefined;
  if (tag === Tag.date) return new Date((first ?? NaN) as number).toJSON();
  if (tag === Tag.array) return (first as unknown[]).map(inner);
  if (tag === Tag.bare || tag === Tag.with) return inner(first);
  if (tag === Tag.instance || tag === Tag.learned) return inner(second);
  if (tag === Tag.shared) return shared.set(first, inner(second)).get(first);
  // A cycle refers to what is not complete yet.
  return tag === Tag.reference ? (shared.get(first) ?? json) : json.map(inner);
}
