import { types } from 'node:util';
import type { Adapter } from './adapters/index.js';
import { errorAdapter } from './adapters/errors.js';
import { namesBeyondIndices } from './adapters/own-properties.js';
import { isNative } from './prototypes.js';

type BuiltIn = Pick<Adapter, 'encode' | 'decode' | 'addedTo'>;

const VIEWS = [
  Int8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
];
const ERRORS = [Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

function builtIn<Value, Payload>(encode: (value: Value) => Payload, decode: (payload: Payload) => Value): BuiltIn {
  return { encode, decode, addedTo: namesBeyondIndices };
}

/** Decoded bytes have a buffer to themselves, so they are aligned for any view. Its keys are too many to look through. */
function view(type: new (buffer: ArrayBuffer) => ArrayBufferView): BuiltIn {
  const { encode, decode } = builtIn(
    ({ buffer, byteOffset, byteLength }: ArrayBufferView) => new Uint8Array(buffer, byteOffset, byteLength),
    (bytes) => new type(bytes.buffer as ArrayBuffer),
  );
  return { encode, decode };
}

const boxed = builtIn((box: object): unknown => box.valueOf(), Object);

/** The built-ins that have no tag of their own, by name. Every process has them, so none needs learning. */
export const BUILT_INS: ReadonlyMap<unknown, BuiltIn> = new Map<unknown, BuiltIn>([
  ...VIEWS.map((type) => [type.name, view(type)] as const),
  ...ERRORS.map((type) => [type.name, errorAdapter(type) as BuiltIn] as const),
  ...[Boolean, Number, String, BigInt].map((type) => [type.name, boxed] as const),
  [
    'ArrayBuffer',
    builtIn(
      (buffer: ArrayBufferLike) => new Uint8Array(buffer),
      (bytes) => bytes.buffer,
    ),
  ],
  [
    'RegExp',
    builtIn(
      ({ source, flags, lastIndex }: RegExp) => [source, flags, lastIndex] as const,
      ([source, flags, lastIndex]) => Object.assign(new RegExp(source, flags), { lastIndex }),
    ),
  ],
  ['URL', builtIn(String, (href) => new URL(href))],
  ['URLSearchParams', builtIn(String, (query) => new URLSearchParams(query))],
  [
    'DOMException',
    builtIn(
      ({ message, name }: DOMException) => [message, name] as const,
      ([message, name]) => new DOMException(message, name),
    ),
  ],
]);

/** A class of the user's may have the name of a built-in. Node writes some of its own in JavaScript. */
export function builtInFor(type: Function, instance: object): BuiltIn | undefined {
  const found = BUILT_INS.get(type.name);
  const genuine = found && (type === Reflect.get(globalThis, type.name) || isNative(type)) && !types.isProxy(instance);
  return genuine ? found : undefined;
}
