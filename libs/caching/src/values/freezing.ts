import type { Fields } from './format.js';

/** Stands for a value that cannot be made read-only, so that each caller needs one of its own. */
export class Copier {
  /** `take` copies the bytes and custom instances, and the containers on the way to them. The rest is shared. */
  constructor(readonly take: () => unknown) {}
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

export const freezeDate: Freezer = freezerFor('Date', methodsOf(Date.prototype, /^set/));
export const freezeMap: Freezer = freezerFor('Map', methodsOf(Map.prototype, /^(set|delete|clear|getOrInsert)/));
export const freezeSet: Freezer = freezerFor('Set', ['add', 'delete', 'clear']);
