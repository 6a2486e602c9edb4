import { CacheConfigurationError } from '../errors.js';

/** Described by its prototype, so that a class with a private constructor qualifies too. */
type ClassOf<T> = Function & { readonly prototype: T };

/** A class whose instances the cache cannot rebuild from their properties, such as `Decimal`. */
export interface CacheClassCodec<T = unknown, Encoded = unknown> {
  type: ClassOf<T>;
  /** The name in stored entries. Default: the class's own. */
  name?: string;
  /** Returns any value that the cache can store. */
  encode(instance: T): Encoded;
  decode(encoded: Encoded): T;
}

/** A class whose instances may be cached. Give a `name` where class names are minified or clash. */
export type CacheClass =
  | ClassOf<unknown>
  | { type: ClassOf<unknown>; name?: string; encode?: undefined; decode?: undefined }
  | CacheClassCodec;

export interface KnownClass {
  readonly name: string;
  readonly prototype: object;
  /** Absent for a class that is stored as its own properties. */
  readonly codec: CacheClassCodec | undefined;
}

/** The `classes` of one cache, by prototype for encoding and by name for decoding. */
export class ClassRegistry {
  readonly byPrototype: Map<unknown, KnownClass> = new Map();
  readonly byName: Map<unknown, KnownClass> = new Map();

  constructor(classes: readonly CacheClass[]) {
    for (const [index, item] of classes.entries()) this.add(toKnownClass(item, `classes[${index}]`));
  }

  private add(known: KnownClass): void {
    const namesake = this.byName.get(known.name);
    if (namesake && namesake.prototype !== known.prototype) {
      throw new CacheConfigurationError(
        `Two of the classes are named "${known.name}". Give one of them another name with { type, name }.`,
      );
    }
    const earlier = this.byPrototype.get(known.prototype);
    if (earlier && (earlier.name !== known.name || earlier.codec !== known.codec)) {
      throw new CacheConfigurationError(`The class ${earlier.name} is listed twice in classes, in different ways.`);
    }
    this.byName.set(known.name, known);
    this.byPrototype.set(known.prototype, known);
  }
}

function toKnownClass(item: CacheClass, where: string): KnownClass {
  const described = (typeof item === 'function' ? { type: item } : (item ?? {})) as Partial<CacheClassCodec>;
  const { type } = described;
  if (typeof type !== 'function' || typeof type.prototype !== 'object' || type.prototype === null) {
    throw new CacheConfigurationError(
      `${where} must be a class, or { type, encode, decode }. If it is undefined, look for a circular import.`,
    );
  }
  const prototype = type.prototype as object;
  const name: unknown = described.name ?? type.name;
  if (typeof name !== 'string' || name === '') {
    throw new CacheConfigurationError(`${where} has no name. Give it one with { type, name }.`);
  }
  if (typeof described.encode === 'function' && typeof described.decode === 'function') {
    return { name, prototype, codec: described as CacheClassCodec };
  }
  if (described.encode !== undefined || described.decode !== undefined) {
    throw new CacheConfigurationError(`${where} (${name}) needs both encode and decode, as functions.`);
  }
  const hidden = findHiddenState(prototype);
  if (hidden) {
    throw new CacheConfigurationError(
      `${where} (${name}) cannot be rebuilt from its properties, because ${hidden}. ` +
        `List it as { type: ${name}, encode, decode }.`,
    );
  }
  return { name, prototype, codec: undefined };
}

/** The use of a `#private` member, as written or as TypeScript, Babel, SWC and esbuild compile it. */
const PRIVATE_MEMBER = /[\w$)\]?]\.#[\p{ID_Start}_$]|_class_?private_?(field|method)|__private(Get|Add)/iu;
const NATIVE_BODY = /\{\s*\[native code\]\s*\}$/;

/** Reflection cannot see private members or internal slots. The source of the class and its ancestors can tell. */
function findHiddenState(prototype: object): string | undefined {
  for (let link: object | null = prototype; link !== null; link = Object.getPrototypeOf(link) as object | null) {
    const type: unknown = Object.getOwnPropertyDescriptor(link, 'constructor')?.value;
    if (typeof type !== 'function' || type.name === 'Object') continue;
    const source = Function.prototype.toString.call(type);
    if (NATIVE_BODY.test(source)) return `the built-in ${type.name} keeps its state out of reach`;
    if (PRIVATE_MEMBER.test(source)) return `${type.name} has #private members`;
  }
  return undefined;
}
