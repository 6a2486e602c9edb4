import { types } from 'node:util';
import { CacheArgumentError } from '../errors.js';
import { adapterFor } from './adapters/index.js';
import { builtInFor } from './built-ins.js';
import type { Fields } from './format.js';
import { findHiddenState, findUnseenPart } from './hidden-state.js';
import { chainOf, classNameOf, classOf, isEmpty, isNative, isRoot } from './prototypes.js';
import { formatPath, type Step } from './refusal.js';
import { namesSortOrder, sortedBy, sortScore } from './sort-orders.js';

// The text of a composite key is JSON in which numbers are strings and properties are sorted. Anything else is written
// as a call, such as `Date(5)`. No string can pass for one, since every string is in quotes.

export const MAX_KEY_BYTES: number = 1024 * 1024;
const MAX_KEY_DEPTH = 32;
/** An app's keys have few property names, but users' input may bring any number. */
const MOST_LABELS = 1000;
const LONGEST_LABEL = 64;

/** Printing a bigint takes more than linear time, so one of more digits than this is refused unprinted. */
const BIGINT_BOUND = 10n ** 4096n;
const NEGATIVE_BIGINT_BOUND = -BIGINT_BOUND;

/** Anything that JSON might not write as it stands. */
const JSON_SPECIAL = /[^ !#-[\]-\ud7ff\ue000-\uffff]/;
/** A class with one of these stands for a value, so it counts. A DTO is only its properties. */
const VALUE_METHODS = ['toString', 'valueOf', 'equals'];

/** Why something is no key. Keys often hold personal data, so it describes the key and does not show it. */
export class KeyFault extends Error {
  private readonly steps: Step[] = [];

  static under(error: unknown, step: Step): unknown {
    if (error instanceof KeyFault) error.steps.unshift(step);
    return error;
  }

  toArgumentError(): CacheArgumentError {
    return new CacheArgumentError(`Cannot use key${formatPath(this.steps)}: ${this.message}.`);
  }
}

export function tooLong(): KeyFault {
  return new KeyFault('a key may take at most 1 MiB. Use a digest of a longer one');
}

export function describe(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (Array.isArray(value)) return value.length === 0 ? 'an empty array' : 'an array';
  if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

/** The text of a part that is the same key as that string, since a route parameter would bring it as one. */
export function plainText(part: unknown): string | undefined {
  if (typeof part === 'string') return bounded(part);
  if (typeof part === 'number') return Number.isFinite(part) ? `${part}` : undefined;
  if (typeof part === 'bigint') {
    if (part < BIGINT_BOUND && part > NEGATIVE_BIGINT_BOUND) return `${part}`;
    throw new KeyFault('a bigint may have at most 4,096 digits');
  }
  const id = part as { _bsontype?: unknown; toHexString?: () => string } | null | undefined;
  return typeof id?.toHexString === 'function' && id._bsontype !== undefined ? id.toHexString() : undefined;
}

/** `sorts` says that the part is under a name like `orderBy`. */
export function partText(part: unknown, depth: number, sorts: boolean): string {
  const plain = plainText(part);
  if (plain !== undefined) return typeof part === 'number' ? `"${plain}"` : quote(plain);
  if (typeof part === 'boolean' || part === null) return `${part}`;
  if (typeof part === 'symbol' && depth > 0) return symbolText(part);
  if (typeof part !== 'object') throw new KeyFault(`it is ${describe(part)}`);
  if (depth >= MAX_KEY_DEPTH) throw new KeyFault(`it is nested more than ${MAX_KEY_DEPTH} levels deep, or has a cycle`);
  if (Array.isArray(part)) return listText(part, depth + 1, sorts);
  const prototype = Object.getPrototypeOf(part) as object | null;
  if (prototype === Object.prototype || prototype === null) return fieldsText(part, depth + 1, sorts);
  let write = writers.get(prototype);
  if (!write) writers.set(prototype, (write = writerFor(part, prototype)));
  return write(part, depth + 1, sorts);
}

function listText(parts: readonly unknown[], depth: number, sorts: boolean): string {
  let text = '[';
  let index = 0;
  try {
    for (; index < parts.length; index++) {
      text = bounded(text + (index === 0 ? '' : ',') + partText(parts[index], depth, sorts));
    }
  } catch (error) {
    throw KeyFault.under(error, index);
  }
  return `${text}]`;
}

function fieldsText(fields: object, depth: number, sorts: boolean): string {
  const symbols = Object.getOwnPropertySymbols(fields);
  let text = symbols.length > 0 ? operatorsText(fields, symbols, depth) : '';
  let name = '';
  let count = 0;
  let score = sorts ? 2 : 0;
  try {
    for (name of sorted(Object.keys(fields))) {
      const field = (fields as Fields)[name];
      if (field === undefined) continue;
      const label = labels.get(name) ?? labelOf(name);
      text = bounded(text + (text === '' ? label.first : label.later) + partText(field, depth, sorts || label.sorts));
      score += sortScore(field);
      count++;
    }
  } catch (error) {
    throw KeyFault.under(error, name);
  }
  return count > 1 && score > 1 ? withOrder(`{${text}}`, Object.entries(fields), depth, sorts) : `{${text}}`;
}

/** A property's name as it is written in the first place or a later one, and whether it announces a sort order. */
interface Label {
  readonly first: string;
  readonly later: string;
  readonly sorts: boolean;
}

const labels = new Map<string, Label>();

function labelOf(name: string): Label {
  const first = `${quote(name)}:`;
  const label = { first, later: `,${first}`, sorts: namesSortOrder(name) };
  if (labels.size >= MOST_LABELS) labels.clear();
  if (name.length <= LONGEST_LABEL) labels.set(name, label);
  return label;
}

/** Even an alphabetical order is written out, since release 0.2.0 stores every order under the bare text. */
function withOrder(text: string, entries: [unknown, unknown][], depth: number, sorts: boolean): string {
  const names = sortedBy(entries, sorts);
  return names.length > 1 ? `Order(${text},${listText(names, depth, false)})` : text;
}

/** Sequelize names its operators by symbols. */
function operatorsText(fields: object, symbols: symbol[], depth: number): string {
  const given = symbols.filter((symbol) => Reflect.get(fields, symbol) !== undefined);
  return unorderedText(
    given,
    (symbol) => `${symbolText(symbol)}:${partText(Reflect.get(fields, symbol), depth, false)}`,
  );
}

function symbolText(symbol: symbol): string {
  const name = Symbol.keyFor(symbol);
  if (name === undefined) throw new KeyFault('it has a symbol that other processes cannot know. Use Symbol.for');
  return `Symbol(${quote(bounded(name))})`;
}

function setText(set: Set<unknown>, depth: number, sorts: boolean): string {
  if (sorts) return `Set(${listText([...set], depth, sorts)})`;
  return `Set([${unorderedText(set, (member) => partText(member, depth, false))}])`;
}

function mapText(map: Map<unknown, unknown>, depth: number, sorts: boolean): string {
  if (sorts) return `Map(${listText([...map], depth, sorts)})`;
  const text = unorderedText(map, (entry) => listText(entry, depth, namesSortOrder(entry[0])));
  return withOrder(`Map([${text}])`, [...map], depth, false);
}

function unorderedText<Item>(items: Iterable<Item>, write: (item: Item) => string): string {
  let length = 0;
  const texts = Array.from(items, (item) => {
    const text = write(item);
    if ((length += text.length) > MAX_KEY_BYTES) throw tooLong();
    return text;
  });
  return texts.sort().join(',');
}

/** `sort` takes longer to set itself up than a few names take to insert. */
function sorted(names: string[]): string[] {
  if (names.length > 8) return names.sort();
  for (let next = 1; next < names.length; next++) {
    const name = names[next] as string;
    let index = next;
    for (; index > 0 && (names[index - 1] as string) > name; index--) names[index] = names[index - 1] as string;
    names[index] = name;
  }
  return names;
}

type Writer = (part: object, depth: number, sorts: boolean) => string;

const writers = new WeakMap<object, Writer>();

/** Decides once for each class how its instances are written. */
function writerFor(sample: object, prototype: object): Writer {
  if (isRoot(prototype) || isEmpty(prototype)) return fieldsText;
  if (types.isDate(sample)) return (date) => dateText(date, '');
  if (types.isUint8Array(sample)) return (bytes) => bytesText(bytes as Uint8Array);
  if (['$isDayjsObject', '_isAMomentObject', 'isLuxonDateTime'].some((brand) => brand in sample)) {
    return (date: { offset?: number; utcOffset?(): number }) => dateText(date, `,${date.offset ?? date.utcOffset?.()}`);
  }
  const name = classNameOf(sample);
  const type = classOf(sample, prototype);
  if (!type) throw new KeyFault('it has a prototype that belongs to no class');
  if (isNative(type)) {
    if (types.isSet(sample)) return setText as Writer;
    if (types.isMap(sample)) return mapText as Writer;
    if (types.isRegExp(sample)) return (pattern) => `RegExp(${quote(bounded((pattern as RegExp).toString()))})`;
  }
  const adapter = builtInFor(type, sample) ?? adapterFor(type);
  if (adapter && typeof attempt(() => adapter.encode(sample)) === 'string') {
    return (part) => `${quote(name)}(${quote(bounded(adapter.encode(part) as string))})`;
  }
  const hidden = adapter ? 'it is more than a value' : findHiddenState(sample);
  const isValue = chainOf(prototype).some((link) => VALUE_METHODS.some((method) => Object.hasOwn(link, method)));
  return (part, depth, sorts) => {
    const unseen = hidden ?? findUnseenPart(part, part as Fields);
    if (unseen) throw new KeyFault(`this ${name} is not told by its properties, because ${unseen}. Use its ID or text`);
    const text = fieldsText(part, depth, sorts);
    return isValue ? `${quote(name)}(${text})` : text;
  };
}

function attempt(encode: () => unknown): unknown {
  try {
    return encode();
  } catch {
    return undefined;
  }
}

function dateText(date: object, offset: string): string {
  const time = Number(date);
  if (Number.isNaN(time)) throw new KeyFault('it is an invalid date');
  return `Date(${time}${offset})`;
}

function bytesText(bytes: Uint8Array): string {
  if (bytes.length > MAX_KEY_BYTES) throw tooLong();
  return `Bytes(${Buffer.from(bytes).toString('base64url')})`;
}

function quote(text: string): string {
  return JSON_SPECIAL.test(text) ? JSON.stringify(text) : `"${text}"`;
}

function bounded(text: string): string {
  if (text.length > MAX_KEY_BYTES) throw tooLong();
  return text;
}
