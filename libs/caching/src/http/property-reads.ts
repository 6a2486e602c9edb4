export type PropertyName = string | symbol;

/** Hears of a property before it is read or overwritten, and returns what to give for the value that is then read. */
export type Listener = (name: PropertyName) => ((value: unknown) => unknown) | undefined;

/** Several requests may be watching one object. */
const watches = new WeakMap<object, { readonly listeners: Set<Listener>; readonly restorers: (() => void)[] }>();
let isQuiet = false;

/** No watch hears of what `work` reads. */
export function quietly<T>(work: () => T): T {
  const wasQuiet = isQuiet;
  isQuiet = true;
  try {
    return work();
  } finally {
    isQuiet = wasQuiet;
  }
}

/** No watch hears of what an emitter's listeners read, until the returned function is called. */
export function muteListeners(emitter: object): () => void {
  return wrapMethod(emitter, 'emit', quietly);
}

/** Puts `around` in the place of a method, if the holder has it, until the returned function is called. */
export function wrapMethod(
  holder: object,
  name: string,
  around: (call: () => unknown, args: unknown[]) => unknown,
): () => void {
  const method: unknown = Reflect.get(holder, name);
  if (typeof method !== 'function') return () => {};
  const wrapper = (...args: unknown[]): unknown => around(() => method.apply(holder, args), args);
  Reflect.set(holder, name, wrapper);
  return () => {
    if (Reflect.get(holder, name) === wrapper) Reflect.set(holder, name, method);
  };
}

export function inheritsMethod(holder: object, name: PropertyName): boolean {
  let owner = Object.getPrototypeOf(holder) as object | null;
  while (owner && !Object.hasOwn(owner, name)) owner = Object.getPrototypeOf(owner) as object | null;
  return typeof (owner && Object.getOwnPropertyDescriptor(owner, name)?.value) === 'function';
}

export function isListening(): boolean {
  return !isQuiet;
}

export function canWatch(holder: object, name: PropertyName): boolean {
  return Object.getOwnPropertyDescriptor(holder, name)?.configurable === true;
}

/**
 * Reports the reads of an object's own properties, until the returned function is called. The object stays the same
 * one, which a proxy would not: that could be told from it, and could not be cloned.
 */
export function watchOwnProperties(holder: object, names: readonly PropertyName[], listener: Listener): () => void {
  let watch = watches.get(holder);
  if (!watch) {
    const listeners = new Set<Listener>();
    const restorers = names.map((name) => intercept(holder, name, listeners));
    watches.set(holder, (watch = { listeners, restorers }));
  }
  const { listeners, restorers } = watch;
  listeners.add(listener);
  return () => {
    if (!listeners.delete(listener) || listeners.size > 0) return;
    watches.delete(holder);
    for (const restore of restorers) restore();
  };
}

/** The same for all that it does not own: its getters, and what it lacks, as a guest's request lacks `user`. */
export function watchOtherProperties(holder: object, listener: Listener): () => void {
  const prototype = Object.getPrototypeOf(holder) as object;
  const spy = new Proxy(Object.create(prototype) as object, {
    get(target, name, receiver) {
      // What a method reads, it reads from the holder.
      if (isQuiet || inheritsMethod(target, name)) return Reflect.get(target, name, receiver) as unknown;
      const replace = listener(name);
      const value: unknown = quietly(() => Reflect.get(target, name, receiver));
      return replace ? replace(value) : value;
    },
    has(target, name) {
      if (!isQuiet && !inheritsMethod(target, name)) listener(name);
      return Reflect.has(target, name);
    },
  });
  Object.setPrototypeOf(holder, spy);
  return () => {
    if (Object.getPrototypeOf(holder) === spy) Object.setPrototypeOf(holder, prototype);
  };
}

function intercept(holder: object, name: PropertyName, listeners: ReadonlySet<Listener>): () => void {
  const own = Object.getOwnPropertyDescriptor(holder, name);
  if (!own?.configurable) return () => {};
  const behind = Object.create(null, { [name]: own }) as object;
  const receiver = 'value' in own ? behind : holder;
  const announce = (): ReturnType<Listener>[] => (isQuiet ? [] : Array.from(listeners, (listener) => listener(name)));
  const get = (): unknown =>
    announce().reduce((value, replace) => (replace ? replace(value) : value), Reflect.get(behind, name, receiver));
  const set = (value: unknown): void => {
    announce();
    Reflect.set(behind, name, value, receiver);
  };
  Object.defineProperty(holder, name, { configurable: true, enumerable: own.enumerable, get, set });
  return () => {
    // It may have been deleted or redefined since.
    if (Object.getOwnPropertyDescriptor(holder, name)?.get === get)
      Reflect.defineProperty(holder, name, Object.getOwnPropertyDescriptor(behind, name) as PropertyDescriptor);
  };
}
