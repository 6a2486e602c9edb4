import { randomUUID } from 'node:crypto';
import { types } from 'node:util';
import { findSealedState } from '../values/hidden-state.js';
import { isRequestId } from './header-reads.js';

/** A value with more objects than this is not looked through for each request. */
const MOST_OBJECTS = 500;

const REQUEST_ID = /^(?:(?:req|request|correlation|trace|span)_?id|Symbol\(CLS_ID\))$/i;

/** Each request has its own, and a handler works with them, but takes no part of its result from them. By their methods. */
const TOOLS: readonly (readonly string[])[] = [
  ['debug', 'warn', 'error'], // A logger.
  ['getValue', 'setValue', 'deleteValue'], // OpenTelemetry's context.
  ['spanContext', 'setAttribute'], // Its span.
  ['addBreadcrumb', 'captureException'], // Sentry's scope.
  ['throwIfAborted', 'addEventListener'], // An AbortSignal.
  ['enter', 'exit', 'intercept'], // A domain of `node:domain`.
];

const identities = new WeakMap<object, { readonly id: string; readonly firstMetBy: symbol }>();
const sealedPrototypes = new WeakMap<object, boolean>();

export function isReference(value: unknown): value is object {
  return typeof value === 'function' || (typeof value === 'object' && value !== null);
}

export function namesRequestId(key: unknown): boolean {
  const name = isReference(key) ? '' : String(key);
  return REQUEST_ID.test(name) || isRequestId(name);
}

export function isTool(value: object): boolean {
  return TOOLS.some((methods) => hasMethods(value, methods));
}

/** Whether all of its state is in its own properties. */
export function isTransparent(value: object): boolean {
  if (typeof value === 'function' || types.isProxy(value)) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === null) return true;
  let isSealed = sealedPrototypes.get(prototype);
  if (isSealed === undefined) sealedPrototypes.set(prototype, (isSealed = findSealedState(prototype) !== undefined));
  return !isSealed;
}

/** Describes the values of one request, so that two have the same text only if a handler cannot tell them apart. */
export class Fingerprinter {
  /** Set when a value has held something whose content is out of reach, and that no other request has had. */
  isUnique: boolean = false;

  private readonly self: symbol = Symbol('request');

  /** `nameOf` knows the objects that need no description. */
  constructor(private readonly nameOf: (value: object) => string | undefined) {}

  of(value: unknown): string {
    if (!isReference(value)) return ofPrimitive(value);
    const seen = new Map<object, number>();
    const text = this.describe(value, seen);
    return seen.size > MOST_OBJECTS ? this.identify(value) : text;
  }

  /** Its class and the names of its properties. */
  shapeOf(value: unknown): string {
    if (!isReference(value) || !this.hasFields(value)) return this.of(value);
    return `${classOf(value)}${JSON.stringify(Reflect.ownKeys(value).map(String).sort())}`;
  }

  hasFields(value: object): boolean {
    return this.nameOf(value) === undefined && isTransparent(value) && !isTool(value) && !isEntityManager(value);
  }

  private describe(value: unknown, seen: Map<object, number>): string {
    if (!isReference(value)) return ofPrimitive(value);
    const name = this.nameOf(value);
    if (name !== undefined) return `<${name}>`;
    if (seen.has(value) || seen.size > MOST_OBJECTS) return `^${seen.get(value)}`;
    seen.set(value, seen.size);
    const list = (items: Iterable<unknown>): string => Array.from(items, (item) => this.describe(item, seen)).join();
    const entry = (key: unknown, item: unknown): string => (namesRequestId(key) ? '' : list([key, item]));
    if (Array.isArray(value)) return `[${list(value)}]`;
    if (isTool(value)) return '<tool>';
    if (isEntityManager(value)) return `<manager ${list([value.schema, value.filterParams])}>`;
    if (isTransparent(value)) {
      const fields = Reflect.ownKeys(value).map((key) => entry(key, Reflect.get(value, key)));
      return `${classOf(value)}{${fields.sort().join(';')}}`;
    }
    if (types.isMap(value)) return `Map(${Array.from(value, ([key, item]) => entry(key, item)).join(';')})`;
    if (types.isSet(value)) return `Set(${list(value)})`;
    if (types.isDate(value)) return `Date(${value.getTime()})`;
    if (Buffer.isBuffer(value)) return `Buffer(${value.toString('base64')})`;
    const isText = types.isRegExp(value) || value instanceof URL || value instanceof URLSearchParams;
    return isText ? `${classOf(value)}(${JSON.stringify(value.toString())})` : this.identify(value);
  }

  /** A function, or an object with private state, equals only itself. */
  private identify(value: object): string {
    let identity = identities.get(value);
    if (!identity) identities.set(value, (identity = { id: randomUUID(), firstMetBy: this.self }));
    this.isUnique ||= identity.firstMetBy === this.self;
    return identity.id;
  }
}

function ofPrimitive(value: unknown): string {
  return typeof value === 'string' ? JSON.stringify(value) : `${typeof value} ${String(value)}`;
}

function classOf(value: object): string {
  return (Object.getPrototypeOf(value) as object | null)?.constructor?.name ?? '';
}

function hasMethods(value: object, names: readonly string[]): boolean {
  return names.every((name) => typeof Reflect.get(value, name) === 'function');
}

/** MikroORM forks one for each request. Forks find the same rows, but for their schema and their filters. */
function isEntityManager(value: object): value is { schema?: unknown; filterParams?: unknown } {
  return hasMethods(value, ['fork', 'getUnitOfWork']);
}
