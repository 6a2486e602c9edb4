// Built-ins are told by name and not by identity, since under jest, or from `node:vm`, they come from other realms.

const NATIVE_BODY = /\{\s*\[native code\]\s*\}$/;

export function sourceOf(code: Function): string {
  return Function.prototype.toString.call(code);
}

export function isNative(code: Function): boolean {
  return NATIVE_BODY.test(sourceOf(code));
}

/** The function that an object names in a `constructor` property of its own. */
export function ownConstructor(holder: object): Function | undefined {
  const type: unknown = Object.getOwnPropertyDescriptor(holder, 'constructor')?.value;
  return typeof type === 'function' ? type : undefined;
}

/** Whether this is `Object.prototype`, of any realm. */
export function isRoot(prototype: object): boolean {
  return Object.getPrototypeOf(prototype) === null && ownConstructor(prototype)?.name === 'Object';
}

/** Whether it gives an object nothing, as the prototype of Fastify's `request.query` does. */
export function isEmpty(prototype: object): boolean {
  return Object.getPrototypeOf(prototype) === null && Reflect.ownKeys(prototype).length === 0;
}

/** A prototype and its ancestors, short of `Object.prototype`. */
export function chainOf(prototype: object | null): object[] {
  if (prototype === null || isRoot(prototype)) return [];
  return [prototype, ...chainOf(Object.getPrototypeOf(prototype) as object | null)];
}

/** Whether its last ancestor, short of `Object`, is the built-in of that name. */
export function extendsBuiltIn(prototype: object, name: string): boolean {
  const root = chainOf(prototype).map(ownConstructor).at(-1);
  return root?.name === name && isNative(root);
}

/** The constructor, methods and accessors that a prototype itself defines. No getter runs. */
export function codeOf(prototype: object): Function[] {
  return Reflect.ownKeys(prototype)
    .flatMap((key) => Object.values(Object.getOwnPropertyDescriptor(prototype, key) ?? {}) as unknown[])
    .filter((member) => typeof member === 'function');
}

/** Decimal libraries give each configuration a constructor, on one prototype, and name it on every instance. */
export function classOf(instance: object, prototype: object): Function | undefined {
  const own = ownConstructor(instance);
  const type = own?.prototype === prototype ? own : ownConstructor(prototype);
  return type?.prototype === prototype ? type : undefined;
}

/** Whether it belongs to a class other than the built-in containers. */
export function isInstance(value: object): boolean {
  const type = chainOf(Object.getPrototypeOf(value) as object | null).map(ownConstructor)[0];
  return type !== undefined && !isNative(type);
}

/** As its user knows it. A bundler renames a class, as Prisma's `Decimal2` shows, and leaves its tag alone. */
export function classNameOf(instance: object): string {
  const prototype = Object.getPrototypeOf(instance) as object;
  const tag: unknown = Object.getOwnPropertyDescriptor(prototype, Symbol.toStringTag)?.value;
  if (typeof tag === 'string') return tag;
  // Every Mongoose model is a function named `model`.
  const type: (Function & { modelName?: string }) | undefined = classOf(instance, prototype);
  return type?.modelName ?? (type?.name || 'object');
}
