import type { Fields } from '../format.js';
import { refuseNonEnumerable } from '../hidden-state.js';
import type { Adapter } from './adapter.js';
import { namesBeyond } from './own-properties.js';

type FromText<Instance> = new (text: string) => Instance;

interface Decimal {
  readonly s: number;
  toExponential(): string;
  toString(): string;
}

/** decimal.js, which Prisma bundles, decimal.js-light and big.js. Each instance has its constructor as a property. */
export function decimalAdapter(type: Function): Adapter<Decimal, string> | undefined {
  const ownsSettings = ['toExpNeg', 'NE'].some((setting) => Object.hasOwn(type, setting));
  if (!ownsSettings || typeof (type.prototype as Fields).toExponential !== 'function') return undefined;
  return {
    seesAllState: true,
    traits: Object.entries(type).filter(([, setting]) => typeof setting === 'number'),
    addedTo: namesBeyond(/^(?:[secd]|constructor)$/),
    encode(decimal) {
      const text = decimal.toString();
      return text === '0' && decimal.s < 0 ? '-0' : text;
    },
    decode: (text) => new (type as FromText<Decimal>)(text),
  };
}

interface ObjectId {
  toHexString(): string;
}

/** Each major version of bson keeps the bytes somewhere else. */
export function objectIdAdapter(type: Function): Adapter<ObjectId, string> | undefined {
  if (!Object.hasOwn(type, 'createFromTime') || !('toHexString' in type.prototype)) return undefined;
  return {
    seesAllState: true,
    addedTo: namesBeyond(/^(?:buffer|i\d|_?_?id|_bsontype)$/),
    encode: (id) => id.toHexString(),
    decode: (hex) => new (type as FromText<ObjectId>)(hex),
  };
}

interface Moment extends Fields {
  locale(): string;
  locale(name: string): Moment;
}

/** A moment or a duration points at its locale, which is full of functions. `_i` and `_f` are what it was parsed from. */
export function momentAdapter(type: Function): Adapter<Moment, [string, Fields]> | undefined {
  const prototype = type.prototype as object;
  if (!['localeData', 'locale', 'lang'].every((method) => Object.hasOwn(prototype, method))) return undefined;
  return {
    seesAllState: true,
    encode(moment) {
      refuseNonEnumerable(moment);
      const { _locale, _i, _f, ...fields } = moment;
      return [moment.locale(), fields];
    },
    decode: ([locale, fields]) => (Object.setPrototypeOf(fields, prototype) as Moment).locale(locale),
  };
}

/** The types of Temporal, built in or from a polyfill. */
export function temporalAdapter(type: Function): Adapter<{ toJSON(): string }, string> | undefined {
  const tag: unknown = Object.getOwnPropertyDescriptor(type.prototype, Symbol.toStringTag)?.value;
  if (typeof tag !== 'string' || !tag.startsWith('Temporal.')) return undefined;
  return {
    seesAllState: true,
    addedTo: namesBeyond(/^_\w+_$/),
    encode: (value) => value.toJSON(),
    decode: (text) => (type as unknown as { from(text: string): { toJSON(): string } }).from(text),
  };
}
