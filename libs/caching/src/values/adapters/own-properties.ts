import type { Fields } from '../format.js';
import { hiddenState } from '../refusal.js';

export type OwnProperties = [nonEnumerable: Fields, enumerable: Fields];

/** Listing the indices of a longer array takes longer than counting its values. */
const SHORT_ARRAY = 16;
const INDEX = /^(?:0|[1-9]\d*)$/;

/** An `addedTo`, for a class whose own properties have these names. */
export function namesBeyond(own: RegExp): (instance: object) => string[] {
  return (instance) => Object.keys(instance).filter((name) => !own.test(name));
}

export const namesBeyondIndices: (list: object) => string[] = namesBeyond(INDEX);

/** Only for an array without holes. */
export function hasOnlyItems(items: readonly unknown[]): boolean {
  return (items.length <= SHORT_ARRAY ? Object.keys(items) : Object.values(items)).length === items.length;
}

export function propertiesOf(instance: object, names: readonly string[]): OwnProperties {
  const [symbol] = Object.getOwnPropertySymbols(instance);
  if (symbol) throw hiddenState(instance, `its property ${String(symbol)} is a symbol`);
  const those = (enumerable: boolean): Fields =>
    Object.fromEntries(
      names
        .filter((name) => Object.prototype.propertyIsEnumerable.call(instance, name) === enumerable)
        .map((name) => [name, Reflect.get(instance, name)]),
    );
  return [those(false), those(true)];
}

export function defineProperties<T extends object>(instance: T, properties: OwnProperties): T {
  for (const [index, fields] of properties.entries()) {
    for (const [name, value] of Object.entries(fields)) {
      Object.defineProperty(instance, name, { value, enumerable: index === 1, writable: true, configurable: true });
    }
  }
  return instance;
}
