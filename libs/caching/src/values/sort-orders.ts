import type { Fields } from './format.js';

// The order of a key's properties counts only where they say how to sort, as they do for TypeORM, Mongoose and MikroORM.

/** Under one of these names, 1 and -1 are directions. Elsewhere they are usually IDs or page numbers. */
const SORT_NAME = /(^|_)(sort(s|ing|ers?)?|(sort|order)(ed)?_?by|sortorder|orderings?)(_|$)/;
/** An order is as often a purchase, so that word counts only alone or beside these. */
const ORDER_NAME =
  /^_?((default|initial|populate|secondary|custom)_)?order(_(option|field|column|clause|spec|param|direction|condition)s?|_criteria)?$/;
const DIRECTION = /^(asc|desc)(ending)?([ _]nulls[ _](first|last))?$/i;
const SIGNS: readonly unknown[] = [1, -1, '1', '-1'];
/** What may stand beside a direction, or in its place. */
const MODIFIERS = ['nulls', '$meta'];
/** Elasticsearch's, which are common names elsewhere. */
const OPTIONS = ['mode', 'missing', 'nested', 'format', 'unmapped_type', 'numeric_type'];

type Entry = readonly [name: unknown, value: unknown];

export function namesSortOrder(name: unknown): boolean {
  if (typeof name !== 'string' || !/sort|order/i.test(name)) return false;
  const words = name.replace(/[^a-zA-Z]+|(?<=[a-z])(?=[A-Z])/g, '_').toLowerCase();
  return SORT_NAME.test(words) || ORDER_NAME.test(words);
}

/** A quick test, which spares most keys the full one. A sort order that no name announces scores at least 2. */
export function sortScore(value: unknown): number {
  if (typeof value === 'string') return value === '-1' ? 2 : Number(isWord(value));
  if (typeof value !== 'object') return value === -1 ? 2 : 0;
  if (value === null || Array.isArray(value) || ArrayBuffer.isView(value)) return 0;
  if (isWord((value as Fields).order)) return 1;
  for (const name in value) {
    const field = (value as Fields)[name];
    if (field !== undefined && field !== null) return name === 'nulls' || sortScore(field) > 0 ? 1 : 0;
  }
  return 0;
}

/** The names by which these entries sort, first to last. `isAnnounced` says that they are under a name like `orderBy`. */
export function sortedBy(entries: readonly Entry[], isAnnounced: boolean): unknown[] {
  const given = entries.filter(([name, value]) => isGiven(value) && name !== 'nulls');
  const descends =
    given.some(([, value]) => value === -1 || value === '-1') && given.every(([name]) => name !== 'page');
  const isWhole = (isAnnounced || descends) && given.every((entry) => isDirection(entry, true));
  return (
    isWhole ? given : given.filter((entry) => isDirection(entry, false) || (isAnnounced && isClause(entry[1])))
  ).map(([name]) => name);
}

/** A relation's own sort order counts as a direction of the one that holds it. */
function isDirection([name, value]: Entry, isInSortOrder: boolean): boolean {
  if (typeof value !== 'object') return isWord(value) || (isInSortOrder && SIGNS.includes(value));
  if (ArrayBuffer.isView(value) || (!isInSortOrder && namesSortOrder(name))) return false;
  const given = Object.entries(value as Fields).filter(([, field]) => isGiven(field));
  if (isInSortOrder && isClause(value)) return true;
  const modifiers = isInSortOrder || isClause(value) ? [...MODIFIERS, ...OPTIONS] : MODIFIERS;
  return given.length > 0 && given.every((entry) => modifiers.includes(entry[0]) || isDirection(entry, isInSortOrder));
}

/** A direction with settings of its own, as in `{ order: 'asc', unit: 'km' }`. */
function isClause(value: unknown): boolean {
  return ['order', 'direction', 'dir', 'sort'].some((name) => isWord((value as Fields)[name]));
}

function isWord(value: unknown): boolean {
  if (typeof value !== 'string') return false;
  const initial = value.charCodeAt(0) | 0x20;
  return (initial === 0x61 || initial === 0x64) && DIRECTION.test(value);
}

function isGiven(value: unknown): boolean {
  return value !== undefined && value !== null;
}
