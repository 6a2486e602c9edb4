import type { Fields } from '../format.js';
import { hiddenState } from '../refusal.js';

export type OwnProperties = [nonEnumerable: Fields, enumerable: Fields];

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
