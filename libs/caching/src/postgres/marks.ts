/**
 * The IDs of a database's marks, and how a trigger and a query come to the same one. Names are percent-encoded.
 *
 *   public.tasks                 goes with any change to the table
 *   public.tasks:*               goes with all its rows at once, or with its definition
 *   public.tasks:project_id=7    goes with a row that has or had this value
 *   public.tasks:a=7,b=9         the same for the first two columns of an index together
 *   public.tasks?unbound         never goes, and tells `inspect` why the entry has the first
 */
import { createHash } from 'node:crypto';
import { quoteName } from './database.js';

/** The types of column whose values have one spelling, or can be brought to one. An enum is `text`. */
export type KeyType = 'integer' | 'uuid' | 'text';

export const WHY_WHOLE = {
  unbound: 'the query binds none of its key columns to values',
  many: 'the query binds a key column to too many values',
  spelling: 'a value of a key column is not a plain number or string',
  ambiguous: 'several schemas have a table of this name, or it uses inheritance',
} as const;

export type WhyWhole = keyof typeof WHY_WHOLE;

export const markId = {
  anyRow: (relation: string): string => encodeURIComponent(relation),
  everyRow: (relation: string): string => `${encodeURIComponent(relation)}:*`,
  rows: (relation: string, key: string): string => `${encodeURIComponent(relation)}:${key}`,
  why: (relation: string, reason: WhyWhole): string => `${encodeURIComponent(relation)}?${reason}`,
};

const HASH_LENGTH = 16;
/** What `keyOf` gives, and so what a trigger logs. */
export const KEY: RegExp = /^[\w%.!~*'()-]+=-?\w+(?:,[\w%.!~*'()-]+=-?\w+)?$/;

/** `undefined` where it is not certain which rows PostgreSQL would match. */
export function keyOf(column: string, type: KeyType, value: unknown): string | undefined {
  if (typeof value !== 'string' && typeof value !== 'bigint' && !Number.isSafeInteger(value)) return undefined;
  const spelled = SPELLINGS[type](String(value));
  return spelled && `${encodeURIComponent(column)}=${spelled}`;
}

/** The same in SQL, for the row `r`. It fails, and logs no value, if the column is no longer of an integer type. */
export function keyInSql(column: string, type: KeyType): string {
  const value = `r.${quoteName(column)}`;
  const hashed = `left(encode(sha256(convert_to(rtrim(${value}::text), 'UTF8')), 'hex'), ${HASH_LENGTH})`;
  return `'${encodeURIComponent(column).replaceAll("'", "''")}=' || ${type === 'integer' ? `(${value} + 0)` : hashed}`;
}

const SPELLINGS: Record<KeyType, (text: string) => string | undefined> = {
  integer: (text) => (/^ *[+-]?\d{1,20} *$/.test(text) ? String(BigInt(text)) : undefined),
  uuid(text) {
    const parts = /^(.{8})(.{4})(.{4})(.{4})(.{12})$/.exec(text.replaceAll(/[{}-]/g, '').toLowerCase());
    return parts ? hash(parts.slice(1).join('-')) : undefined;
  },
  // A comparison as `char(n)` ignores trailing spaces.
  text: (text) => hash(text.replace(/(?<! ) +$/, '')),
};

function hash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, HASH_LENGTH);
}
