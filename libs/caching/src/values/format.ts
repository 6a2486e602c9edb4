/**
 * A value is stored as JSON. What JSON cannot say becomes a tagged array, such as `["~date",0]`,
 * and text that holds any starts with the marker, so that plain data is read by `JSON.parse` alone.
 */
export const MARKER = '~';

export const Tag = {
  undefined: '~undefined',
  number: '~number',
  bigint: '~bigint',
  date: '~date',
  map: '~map',
  set: '~set',
  buffer: '~buffer',
  bytes: '~bytes',
  /** A user's array that would otherwise read as a tagged one. */
  array: '~array',
  /** An object with no prototype. */
  bare: '~bare',
  instance: '~instance',
  /** An instance with its own `encode` and `decode`. */
  custom: '~custom',
  /** An instance of a listed class, in the form that its adapter gives it. */
  adapted: '~adapted',
  /** An instance of a class that is not listed. */
  learned: '~learned',
  builtIn: '~builtin',
  /** An array, a built-in or an adapted instance, and the properties that were added to it. */
  with: '~with',
  /** The first appearance of an object that appears again, with the number that a `reference` names it by. */
  shared: '~shared',
  reference: '~reference',
} as const;

export const MAX_VALUE_BYTES: number = 32 * 1024 * 1024;
export const MAX_DEPTH = 200;

export type Fields = Record<string, unknown>;

export function looksTagged(items: readonly unknown[]): boolean {
  const first = items[0];
  return typeof first === 'string' && first.startsWith(MARKER);
}
