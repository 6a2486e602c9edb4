/** A property of type `any` is no method, although it would fit one. */
type MethodNames<T> = {
  [Name in keyof T]-?: unknown extends T[Name] ? never : T[Name] extends Function ? Name : never;
}[keyof T];

/** Types cannot tell an instance from data, but only an instance has methods or private members. */
type IsInstance<T> = [MethodNames<T>] extends [never]
  ? { [Name in keyof T]: T[Name] } extends T
    ? false
    : true
  : true;

/**
 * `T` as a cache shares it: with read-only properties at any depth. It still fits wherever `T` is expected, so lists, maps
 * and sets keep their methods, and an instance with methods or private members keeps its type.
 */
export type Frozen<T> = T extends string | number | bigint | boolean | null | undefined
  ? T
  : T extends ReadonlyMap<infer Key, infer Item>
    ? ReadonlyMap<Key, Item> extends T
      ? ReadonlyMap<Key, Frozen<Item>>
      : Map<Key, Item> extends T
        ? Map<Key, Frozen<Item>>
        : T
    : T extends readonly (infer Item)[]
      ? readonly Item[] extends T
        ? readonly Frozen<Item>[]
        : Item[] extends T
          ? Frozen<Item>[]
          : T
      : T extends object
        ? IsInstance<T> extends true
          ? T
          : FrozenFields<T>
        : T;

/** The object case of `Frozen`. An app's declaration files need its name. */
export type FrozenFields<T> = { readonly [Name in keyof T]: Frozen<T[Name]> };
