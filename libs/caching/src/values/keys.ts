import { CacheArgumentError } from '../errors.js';

type KeyPart = string | number | bigint;

/** `42`, `42n` and `'42'` are one key. An array is a composite key, and never equals a plain one. */
export type CacheKey = KeyPart | readonly KeyPart[];

export const MOST_TAGS: number = 100;

const MAX_KEY_BYTES = 4096;
/** Printing a bigint takes more than linear time, so one that cannot fit is refused unprinted. */
const BIGINT_BOUND = 10n ** BigInt(MAX_KEY_BYTES);
const NEGATIVE_BIGINT_BOUND = -BIGINT_BOUND;

/** Starts every escaped form, and is followed by JSON: a string, or the array of a composite key. */
const MARKER = '~';
const MARKER_CODE = MARKER.charCodeAt(0);
const CONTROL_CHARACTER = /[^ -\uffff]/;
const NO_KEY = '';

/** The key's one text form: well-formed Unicode, with no character below U+0020. */
export function encodeKey(key: unknown): string {
  const text = typeof key === 'string' && key !== '' && key.length <= MAX_KEY_BYTES ? escape(key) : lookupKey(key);
  // No UTF-16 unit takes more than three bytes, so short keys need no counting.
  if (text === NO_KEY || (text.length > MAX_KEY_BYTES / 3 && exceedsLimit(text))) {
    // Keys often hold personal data, so the message describes the key and does not show it.
    throw new CacheArgumentError(describeFault(key));
  }
  return text;
}

/**
 * `encodeKey` for the L1 hit: it neither scans a string nor throws.
 * For an unusual or invalid key it may return text that no key encodes to, which is simply a miss.
 */
export function lookupKey(key: unknown): string {
  if (typeof key === 'string') return key.charCodeAt(0) === MARKER_CODE ? NO_KEY : key;
  return Array.isArray(key) ? compositeText(key) : (partText(key) ?? NO_KEY);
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

function partText(part: unknown): string | undefined {
  if (typeof part === 'string') return part;
  if (typeof part === 'number') return Number.isFinite(part) ? `${part}` : undefined;
  if (typeof part === 'bigint' && part < BIGINT_BOUND && part > NEGATIVE_BIGINT_BOUND) return `${part}`;
  return undefined;
}

/** Anything that JSON might not write as it stands. */
const JSON_SPECIAL = /[^ !#-[\]-\ud7ff\ue000-\uffff]/;

function compositeText(parts: readonly unknown[]): string {
  let text = `${MARKER}[`;
  for (let index = 0; index < parts.length; index++) {
    const part = partText(parts[index]);
    if (part === undefined || text.length + part.length > MAX_KEY_BYTES) return NO_KEY;
    text += (index === 0 ? '' : ',') + (JSON_SPECIAL.test(part) ? JSON.stringify(part) : `"${part}"`);
  }
  return parts.length === 0 ? NO_KEY : `${text}]`;
}

function exceedsLimit(text: string): boolean {
  return text.length > MAX_KEY_BYTES || Buffer.byteLength(text) > MAX_KEY_BYTES;
}

function isKeyPart(part: unknown): boolean {
  return typeof part === 'string' || typeof part === 'bigint' || Number.isFinite(part);
}

function describeFault(key: unknown): string {
  const rule = 'A key must be a non-empty string, a finite number, a bigint, or a non-empty array of these';
  if (Array.isArray(key) && key.length > 0) {
    const index = key.findIndex((part) => !isKeyPart(part));
    if (index >= 0) return `${rule}, but item ${index} of this one is ${describe(key[index])}.`;
  } else if (key === '' || !isKeyPart(key)) {
    return `${rule}, not ${describe(key)}.`;
  }
  return `A key may take at most 4 KiB (${MAX_KEY_BYTES} bytes). Use a digest of a longer one, such as its SHA-256.`;
}

function describe(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (value === '') return 'an empty string';
  if (Array.isArray(value)) return value.length === 0 ? 'an empty array' : 'an array';
  if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}
