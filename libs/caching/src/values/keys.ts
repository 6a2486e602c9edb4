import { hash } from 'node:crypto';
import { CacheArgumentError } from '../errors.js';
import { describe, KeyFault, MAX_KEY_BYTES, partText, plainText, tooLong } from './key-parts.js';

/** A plain object, a DTO, a date or an ID object. It is neither a list, whose parts have a type, nor a promise. */
type KeyObject =
  | { readonly [property: string]: unknown }
  | (object & { readonly [Symbol.iterator]?: never; readonly then?: never })
  | Uint8Array
  | ReadonlySet<KeyPart>
  | ReadonlyMap<KeyPart, unknown>;
type KeyPart = string | number | bigint | boolean | KeyObject | null | readonly KeyPart[];

/** `42`, `42n` and `'42'` are one key. An array or an object is a composite key, and never equals a plain one. */
export type CacheKey = Exclude<KeyPart, null>;

export const MOST_TAGS: number = 1000;

/** A longer key is stored by its digest. */
const MAX_STORED_BYTES = 4096;
/** No UTF-16 unit takes more than three bytes, so keys this short need no counting. */
const SHORT_KEY_LENGTH = Math.floor(MAX_STORED_BYTES / 3);

/** Starts every form but an ordinary string. JSON or the like follows, or `#` and a digest. */
const MARKER = '~';
const MARKER_CODE = MARKER.charCodeAt(0);
const CONTROL_CHARACTER = /[^ -\uffff]/;
const NO_KEY = '';

/** The key's one text form: well-formed Unicode, with no character below U+0020. */
export function encodeKey(key: unknown): string {
  try {
    const text = fullText(key);
    return text.length <= SHORT_KEY_LENGTH ? text : shorten(text);
  } catch (error) {
    throw error instanceof KeyFault ? error.toArgumentError() : error;
  }
}

/**
 * `encodeKey` for the L1 hit: it neither scans a short string nor throws.
 * For an unusual or invalid key it may return text that no key encodes to, which is simply a miss.
 */
export function lookupKey(key: unknown): string {
  if (typeof key === 'string' && key !== '' && key.length <= SHORT_KEY_LENGTH && key.charCodeAt(0) !== MARKER_CODE)
    return key;
  if (typeof key === 'number' && Number.isFinite(key)) return `${key}`;
  try {
    return encodeKey(key);
  } catch {
    return NO_KEY;
  }
}

/** Escapes a tag or a field name as a key is escaped. Any string will do, and the result is never empty. */
export function encodeName(text: unknown, what: string): string {
  if (typeof text !== 'string') throw new CacheArgumentError(`The ${what} must be a string, not ${describe(text)}.`);
  return escape(text);
}

/** The inverse of `encodeName`. Text that it cannot have written stands for itself. */
export function decodeName(encoded: string): string {
  if (!encoded.startsWith(`${MARKER}"`)) return encoded;
  try {
    return JSON.parse(encoded.slice(1)) as string;
  } catch {
    return encoded;
  }
}

function escape(text: string): string {
  const ordinary =
    text !== '' && text.charCodeAt(0) !== MARKER_CODE && !CONTROL_CHARACTER.test(text) && text.isWellFormed();
  return ordinary ? text : MARKER + JSON.stringify(text);
}

function fullText(key: unknown): string {
  const plain = plainText(key);
  if (plain !== undefined) return escape(plain);
  if (key === null || (Array.isArray(key) && key.length === 0)) throw new KeyFault(`it is ${describe(key)}`);
  return MARKER + partText(key, 0, false);
}

function shorten(text: string): string {
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_KEY_BYTES) throw tooLong();
  return bytes <= MAX_STORED_BYTES ? text : `${MARKER}#${hash('sha256', text, 'base64url')}`;
}
