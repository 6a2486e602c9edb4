import { inspect, isDeepStrictEqual, types } from 'node:util';
import type { Fields } from './format.js';
import { chainOf, codeOf, isNative, ownConstructor, sourceOf } from './prototypes.js';
import { hiddenState } from './refusal.js';

// Each function gives a reason that continues "it cannot be rebuilt from its properties, because".

/** The use of a `#private` member, as written or as TypeScript, Babel, SWC and esbuild compile it. */
const PRIVATE_MEMBER = /[\w$)\]?]\.#[\p{ID_Start}_$]|_class_?private_?(field|method)|__private(Get|Add)/iu;
/** The likes of `secrets.get(this)`, `secrets.set(this, …)` and `internal(this).secret = …`. */
const SIDE_TABLE = /(?<!Reflect)\.(?:(?:get|has)\(this\)|set\(this,)|[\w$]\(this\)\.[\w$]+\s*=(?!=)/;
/** These change nothing, by convention, so they are safe to call. */
const CONVERSIONS = ['toJSON', 'toString'];

/** Reflection cannot see private members or internal slots. The source of the class and its ancestors can tell. */
export function findSealedState(prototype: object): string | undefined {
  for (const type of chainOf(prototype).map(ownConstructor)) {
    if (type === undefined) continue;
    if (isNative(type)) {
      // The state of an error or an array is all in properties, which its adapter reads.
      if (type.name.endsWith('Error') || type.name === 'Array') continue;
      return `the built-in ${type.name} keeps its state out of reach`;
    }
    if (PRIVATE_MEMBER.test(sourceOf(type))) return `${type.name} has #private members`;
  }
  return undefined;
}

/** For a class that nobody has vouched for by listing it, any sign of state elsewhere counts. */
export function findHiddenState(instance: object): string | undefined {
  const prototype = Object.getPrototypeOf(instance) as object;
  const sealed = findSealedState(prototype);
  if (sealed) return sealed;
  const code = chainOf(prototype).flatMap(codeOf);
  const suspect = code.some((member) => SIDE_TABLE.test(sourceOf(member))) || !actsLikeItsCopy(instance, prototype);
  return suspect ? 'it keeps state outside them, as in a WeakMap' : undefined;
}

/** How an object prints itself in a log is no part of its state. Prisma puts that on rows with computed fields. */
export function isState(key: string | symbol): boolean {
  return key !== inspect.custom;
}

/** `fields` is the instance, or a plain copy of its properties. */
export function findLostProperty(instance: object, fields: Fields): string | undefined {
  const lost = Reflect.ownKeys(instance)
    .filter(isState)
    .find(
      (key) =>
        typeof key === 'symbol' ||
        !Object.prototype.propertyIsEnumerable.call(fields, key) ||
        typeof fields[key] === 'function',
    );
  return lost === undefined ? undefined : `its property ${String(lost)} is a function, a symbol or not enumerable`;
}

/** What only this instance shows, and not its class. */
export function findUnseenPart(instance: object, fields: Fields): string | undefined {
  return types.isProxy(instance) ? 'it is a Proxy' : findLostProperty(instance, fields);
}

/** For an adapter, which sees only enumerable properties and those that its library `rebuilds`. */
export function refuseNonEnumerable(instance: object, rebuilds?: (name: string) => boolean): void {
  const names = Object.getOwnPropertyNames(instance);
  if (names.length === Object.keys(instance).length) return;
  const lost = names.find((name) => !Object.prototype.propertyIsEnumerable.call(instance, name) && !rebuilds?.(name));
  if (lost !== undefined) throw hiddenState(instance, `its property ${lost} is not enumerable`);
}

function actsLikeItsCopy(instance: object, prototype: object): boolean {
  const blank = Object.setPrototypeOf(Array.isArray(instance) ? [] : {}, prototype) as object;
  const copy = Object.defineProperties(blank, Object.getOwnPropertyDescriptors(instance));
  // A getter may start a query, as a lazy relation does. An object with no properties is no entity.
  const getters = Reflect.ownKeys(instance).length > 0 ? [] : chainOf(prototype).flatMap(gettersOf);
  return [...CONVERSIONS, ...getters].every((name) => {
    const [before, ofCopy, after] = [instance, copy, instance].map((subject) => observe(subject, name));
    // What changes by itself, as with the clock, shows nothing.
    return isDeepStrictEqual(before, ofCopy) || !isDeepStrictEqual(before, after);
  });
}

function gettersOf(prototype: object): string[] {
  return Object.entries(Object.getOwnPropertyDescriptors(prototype))
    .filter(([, descriptor]) => descriptor.get !== undefined)
    .map(([name]) => name);
}

function observe(subject: object, name: string): unknown {
  try {
    const member = (subject as Fields)[name];
    const result: unknown = typeof member === 'function' && CONVERSIONS.includes(name) ? member.call(subject) : member;
    if (types.isPromise(result)) result.catch(() => {});
    return { result };
  } catch {
    return 'threw';
  }
}
