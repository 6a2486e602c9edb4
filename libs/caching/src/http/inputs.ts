import type { IncomingHttpHeaders } from 'node:http';
import { digest } from './digest.js';
import { Fingerprinter, isReference } from './fingerprint.js';
import { EVERY_HEADER, isRequestId } from './header-reads.js';
import type { HttpRequest, HttpResponse } from './platform.js';
import { type PropertyName, quietly } from './property-reads.js';
import { unite } from './response-key.js';
import { preparedHeaders } from './response-reads.js';
import type { Route } from './route.js';

/**
 * A handler's inputs are all that it can take from its request. Each has a name: that of a header, or a path such as
 * `request`, `user`, `role`. A response is stored with the names of those that were read, and a digest of their values.
 * So it does not matter who has worked a value out, or from what, and what the handler has not read does not count.
 */
export type Path = readonly [root: Root, ...keys: PropertyName[]];
type Root = 'request' | 'raw' | 'response' | 'responseHeader' | 'context' | 'providers';

/** Ends the path of an object whose fields are inputs of their own. */
export const SHAPE = '{}';

/** No header has this in its name. */
const SEPARATOR = '\n';

export function nameOf(path: Path): string {
  return SEPARATOR + path.map(String).join(SEPARATOR);
}

export function isPath(name: string): boolean {
  return name.startsWith(SEPARATOR);
}

/** For a message. */
export function spell(name: string): string {
  const [before, root, ...keys] = name.split(SEPARATOR).filter((key) => key !== SHAPE);
  if (root === undefined) return `the header ${before}`;
  if (root === 'responseHeader') return `the response header ${keys.join()}`;
  if (root === 'providers') return 'its request-scoped providers';
  return root === 'context' ? ['async context', ...keys.slice(1)].join('.') : [root, ...keys].join('.');
}

/** The values of one request's inputs, each as it was when it was first needed. */
export class Inputs {
  private headers: IncomingHttpHeaders;
  private values: Map<string, string> | undefined;
  private unique: Set<string> | undefined;
  private fingerprinter: Fingerprinter | undefined;

  constructor(
    readonly route: Route,
    readonly request: HttpRequest,
    readonly response: HttpResponse,
  ) {
    this.headers = request.headers;
  }

  /** Comes before the handler, which may change them, and which may find them changed since the look-up. */
  beginRun(): void {
    this.headers = { ...this.headers };
    this.values = this.unique = undefined;
  }

  /** Stands for the values of these inputs. */
  variantOf(vary: readonly string[]): string {
    if (vary.length === 0) return '';
    const { headers } = this;
    const sent = vary.includes(EVERY_HEADER) ? Object.keys(headers).filter((name) => !isRequestId(name)) : undefined;
    const names = sent ? unite(vary, sent) : vary;
    return digest(names.map((name) => [name, isPath(name) ? this.valueOf(name) : headers[name]]));
  }

  /** One of these that no other request can be shown to equal. */
  findUnique(names: readonly string[]): string | undefined {
    return names.find((name) => this.unique?.has(name));
  }

  hasFields(value: unknown): value is object {
    return isReference(value) && quietly(() => this.prints.hasFields(value));
  }

  valueOf(name: string): string {
    let value = this.values?.get(name);
    if (value !== undefined) return value;
    this.prints.isUnique = false;
    value = quietly(() => this.describe(name.slice(1).split(SEPARATOR)));
    (this.values ??= new Map()).set(name, value);
    if (this.prints.isUnique) (this.unique ??= new Set()).add(name);
    return value;
  }

  private get prints(): Fingerprinter {
    const { request, response, route } = this;
    // What is read through these is an input of its own.
    return (this.fingerprinter ??= new Fingerprinter((value) => {
      if (value === request || value === request.raw) return 'request';
      return value === response || value === response.raw ? 'response' : route.providers.nameOfSingleton(value);
    }));
  }

  /** A logger may keep a bare ID as its store. It shows as one by being the request's. */
  private isRequestId(store: unknown): boolean {
    if (typeof store !== 'string') return false;
    const headers = [this.headers, this.response.getHeaders()].flatMap((all) => Object.entries(all));
    return store === this.request.id || headers.some(([name, value]) => value === store && isRequestId(name));
  }

  private describe([root, ...keys]: string[]): string {
    const { request, response, route, prints } = this;
    if (root === 'providers') return prints.of(route.scopedInstances?.(request));
    if (root === 'responseHeader') return prints.of(preparedHeaders(response, keys.join(SEPARATOR)));
    let value: unknown = root === 'request' ? request : root === 'raw' ? request.raw : response;
    if (root === 'context') {
      const storage = route.storages.find(keys.shift() as string);
      // Another process has read it. This one finds out which it is when it runs the handler.
      if (!storage) return 'unknown';
      value = storage.getStore();
      if (this.isRequestId(value)) return 'request ID';
    }
    try {
      for (const key of keys) {
        if (key === SHAPE) return prints.shapeOf(value);
        value = isReference(value) ? propertyOf(value, key) : undefined;
      }
      return prints.of(value);
    } catch {
      // A getter that the handler may never call for this request.
      return prints.of(() => {});
    }
  }
}

function propertyOf(holder: object, key: string): unknown {
  if (!key.startsWith('Symbol(')) return Reflect.get(holder, key);
  const symbols = Object.getOwnPropertySymbols(holder).filter((symbol) => String(symbol) === key);
  const values = symbols.map((symbol): unknown => Reflect.get(holder, symbol));
  return values.length > 1 ? values : values[0];
}
