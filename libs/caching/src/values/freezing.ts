import type { Fields } from './format.js';

/** Stands for a value that cannot be made read-only, so that each caller needs one of its own. */
export class Copier {
  /** They see each copy as it is handed out, in the context of the caller that gets it. */
  static readonly watchers: Set<(copy: unknown) => void> = new Set();

  constructor(private readonly make: () => unknown) {}

  take(): unknown {
    const copy = this.make();
    for (const watcher of Copier.watchers) watcher(copy);
    return copy;
  }
}

/** Freezes what `JSON.parse` returned, in place. */
export function freezeJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) freezeJson(value[index]);
  } else {
    for (const name in value) {
      const field = (value as Fields)[name];
      if (typeof field === 'object' && Object.hasOwn(value, name)) freezeJson(field);
    }
  }
  return Object.freeze(value);
}

/**
 * `Object.freeze` does not stop a `Date`, `Map` or `Set` from changing, so their changing methods are shadowed.
 * The shadows are own, non-enumerable properties: a subclass would fail `assert.deepStrictEqual`. They are getters,
 * which V8 keeps in the shape that the objects share and not in each of them.
 */
function freezerFor(type: string, methods: readonly string[]): <T extends object>(value: T) => T {
  const refuse = (): never => {
    throw new TypeError(
      `Cannot change a cached ${type}: it is shared with other callers. ` +
        `Change a copy, or give the cache the policy values: 'copy'.`,
    );
  };
  const shadow: PropertyDescriptor = { get: () => refuse };
  return (value) => {
    for (const method of methods) Object.defineProperty(value, method, shadow);
    return Object.freeze(value);
  };
}

function methodsOf(prototype: object, pattern: RegExp): string[] {
  return Object.getOwnPropertyNames(prototype).filter((name) => pattern.test(name));
}

type Freezer = ReturnType<typeof freezerFor>;

const freezeDate: Freezer = freezerFor('Date', methodsOf(Date.prototype, /^set/));
const freezeMap: Freezer = freezerFor('Map', methodsOf(Map.prototype, /^(set|delete|clear|getOrInsert)/));
const freezeSet: Freezer = freezerFor('Set', ['add', 'delete', 'clear']);

/** Freezes a decoded value that holds only what can be frozen, in place. It may have cycles. */
export function freezeValue(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  if (value instanceof Date) return freezeDate(value);
  let parts: Iterable<unknown>;
  if (value instanceof Map) parts = [...freezeMap(value)].flat();
  else if (value instanceof Set) parts = freezeSet(value);
  else parts = Object.values(Object.freeze(value));
  for (const part of parts) freezeValue(part);
  return value;
}

/** The frozen values in which some object appears twice. Any other is copied without a record of its parts. */
const graphs: WeakSet<object> = new WeakSet<object>();

/** `freezeValue`, for a value with shared references. */
export function freezeGraph(value: object): unknown {
  graphs.add(value);
  return freezeValue(value);
}

/** A copy of a whole frozen value that its caller may change. One that is not frozen is the caller's own already. */
export function thaw<T>(value: T): T {
  if (!Object.isFrozen(value)) return value;
  return copyOf(value, graphs.has(value as object) ? new Map() : undefined) as T;
}

function copyOf(value: unknown, copies: Map<object, object> | undefined): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const earlier = copies?.get(value);
  if (earlier) return earlier;
  const prototype = Object.getPrototypeOf(value) as object | null;
  const copy = startCopy(value, prototype);
  copies?.set(value, copy);
  if (prototype === Array.prototype) {
    for (const item of value as unknown[]) (copy as unknown[]).push(copyOf(item, copies));
  } else if (prototype === Map.prototype) {
    const map = copy as Map<unknown, unknown>;
    for (const [key, item] of value as Map<unknown, unknown>) map.set(copyOf(key, copies), copyOf(item, copies));
  } else if (prototype === Set.prototype) {
    for (const member of value as Set<unknown>) (copy as Set<unknown>).add(copyOf(member, copies));
  } else if (prototype !== Date.prototype) {
    const fields = copy as Fields;
    for (const name of Object.keys(fields)) {
      if (typeof fields[name] === 'object') fields[name] = copyOf(fields[name], copies);
    }
    if (prototype !== Object.prototype) Object.setPrototypeOf(fields, prototype);
  }
  return copy;
}

/** An object starts with the original's properties, so that assigning to `__proto__` sets one like any other. */
function startCopy(value: object, prototype: object | null): object {
  if (prototype === Array.prototype) return [];
  if (prototype === Map.prototype) return new Map();
  if (prototype === Set.prototype) return new Set();
  return prototype === Date.prototype ? new Date((value as Date).getTime()) : { ...value };
}
