import { CacheConfigurationError } from '../errors.js';

export type Undo = () => void;

type Method = (...args: never[]) => unknown;
export type WithMethod<Name extends string> = Record<Name, Method>;

/** Runs in place of a method. `original` is bound to the receiver of the call. */
export type Interceptor<Target extends WithMethod<Name>, Name extends string> = (
  this: Target,
  original: Target[Name],
  ...args: Parameters<Target[Name]>
) => ReturnType<Target[Name]>;

interface Layer {
  readonly covered: PropertyDescriptor | undefined;
  isUndone: boolean;
}

/** Leads from the function that a layer put on its target to the layer. A WeakMap would cost microseconds a call. */
const LAYER: unique symbol = Symbol('layer');

interface Layered {
  [LAYER]?: Layer;
}

/** Following relies on the insides of a library. Each interception checks its own, and this those that are only read. */
export function expectInsides(target: object | undefined, ...names: string[]): void {
  const missing = names.find((name) => (target as Record<string, unknown> | undefined)?.[name] === undefined);
  if (missing === undefined) return;
  throw new CacheConfigurationError(
    `The cache cannot follow this version of a library, whose ${target?.constructor?.name ?? 'client'} has no "${missing}". Use a version that the manual names, or leave the client unfollowed, with followTransactions: false, and put CacheFactory.transaction around each transaction.`,
  );
}

/** Intercepts a method of one object, and never of its class, which other clients share. */
export function intercept<Target extends WithMethod<Name>, Name extends string>(
  target: Target,
  name: Name,
  interceptor: Interceptor<Target, Name>,
): Undo {
  expectInsides(target, name);
  return cover(target, name, (read, layer) => ({
    writable: true,
    value(this: Target, ...args: Parameters<Target[Name]>): unknown {
      const original = (read() as Method).bind(this) as Target[Name];
      return layer.isUndone ? original(...args) : interceptor.call(this, original, ...args);
    },
  }));
}

/** Calls `listener` whenever a property of one object is read. */
export function onRead<Target extends object>(target: Target, name: keyof Target & string, listener: () => void): Undo {
  expectInsides(target, name);
  return cover(target, name, (read, layer) => ({
    get(): unknown {
      if (!layer.isUndone) listener();
      return read();
    },
    set(value: unknown): void {
      if (layer.covered?.set) layer.covered.set.call(target, value);
      else if (layer.covered) layer.covered.value = value;
    },
  }));
}

/** Layers come off in any order. One that another still covers passes calls through until that one has gone too. */
function cover(
  target: object,
  name: string,
  describe: (read: () => unknown, layer: Layer) => PropertyDescriptor,
): Undo {
  const covered = Object.getOwnPropertyDescriptor(target, name);
  const layer: Layer = { covered, isUndone: false };
  const read = (): unknown => {
    if (!covered) return Reflect.get(Object.getPrototypeOf(target) as object, name, target);
    return covered.get ? covered.get.call(target) : covered.value;
  };
  const descriptor = describe(read, layer);
  // So that a test's spy is still one.
  if (descriptor.value && covered?.value) Object.setPrototypeOf(descriptor.value, covered.value as object);
  functionOf(descriptor)![LAYER] = layer;
  descriptor.configurable = true;
  descriptor.enumerable = covered?.enumerable ?? false;
  Object.defineProperty(target, name, descriptor);
  return () => {
    layer.isUndone = true;
    uncover(target, name);
  };
}

function uncover(target: object, name: string): void {
  const top = Object.getOwnPropertyDescriptor(target, name);
  const layer = top && functionOf(top)?.[LAYER];
  if (!layer?.isUndone) return;
  if (layer.covered) Object.defineProperty(target, name, layer.covered);
  else Reflect.deleteProperty(target, name);
  uncover(target, name);
}

function functionOf({ get, value }: { get?: object; value?: object }): Layered | undefined {
  return get ?? value;
}
