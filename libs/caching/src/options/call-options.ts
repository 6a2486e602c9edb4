import { types } from 'node:util';
import { CacheArgumentError } from '../errors.js';
import { isElapsed, parseDuration } from './duration.js';
import { encodeName, MOST_TAGS } from '../values/keys.js';

export const NO_TAGS: readonly string[] = Object.freeze([]);

const LONGEST_TAG = 4096;
const MOST_ITEMS = 10_000_000;

/** A call's options, checked. */
export interface CallOptions {
  readonly ttl: number | ((value: unknown) => unknown) | undefined;
  readonly expiresAt: number | undefined;
  readonly tags: readonly string[];
  /** Gives further tags for a loaded value. */
  readonly resultTags: ((value: unknown) => unknown) | undefined;
}

/** A function for the option `tags`, which also carries those that do not depend on the value. */
type ResultTags = ((value: unknown) => readonly string[]) & { readonly known?: readonly string[] };

export const LIFETIME_OPTIONS: readonly string[] = ['ttl', 'expiresAt'];
export const WRITE_OPTIONS: readonly string[] = [...LIFETIME_OPTIONS, 'tags'];

const NO_OPTIONS: CallOptions = { ttl: undefined, expiresAt: undefined, tags: NO_TAGS, resultTags: undefined };

/** Only a load has a value to compute a `ttl` or `tags` from. */
export function parseCallOptions(options: unknown, known: readonly string[], isLoad: boolean = false): CallOptions {
  if (options === undefined || options === null) return NO_OPTIONS;
  if (typeof options !== 'object' || Array.isArray(options)) {
    throw new CacheArgumentError(`The options must be an object, such as { ttl: '5m' }.`);
  }
  const { ttl, expiresAt, tags } = options as Record<string, unknown>;
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || known.includes(name)) continue;
    throw new CacheArgumentError(`This call has no option ${JSON.stringify(name)}. It takes ${known.join(', ')}.`);
  }
  if (isSet(ttl) && isSet(expiresAt)) throw new CacheArgumentError('Give ttl or expiresAt, not both.');
  const resultTags = isLoad && typeof tags === 'function' ? (tags as ResultTags) : undefined;
  const fixedTags = resultTags ? resultTags.known : tags;
  return {
    ttl: isLoad && typeof ttl === 'function' ? (ttl as (value: unknown) => unknown) : parseTtl(ttl),
    expiresAt: isSet(expiresAt) ? parseExpiration(expiresAt) : undefined,
    tags: isSet(fixedTags) ? parseTags(fixedTags) : NO_TAGS,
    resultTags,
  };
}

/** The option `tags` of a load that has both sorts. */
export function loadTags(
  known: readonly string[] | undefined,
  computed: ResultTags | undefined,
): readonly string[] | ResultTags | undefined {
  return computed ? Object.assign(computed, { known }) : known;
}

export function parseTtl(ttl: unknown): number | undefined {
  return isSet(ttl) ? parseDuration(ttl, 'ttl') : undefined;
}

/** What a `ttl` function gives for a value that is not to be cached, such as a token that has expired. */
export function declines(ttl: unknown): boolean {
  return isElapsed(ttl);
}

export function parseTag(tag: unknown): string {
  if (tag === '') throw new CacheArgumentError('A tag must not be empty.');
  if (typeof tag === 'string' && (tag.length > LONGEST_TAG || Buffer.byteLength(tag) > LONGEST_TAG)) {
    throw new CacheArgumentError('A tag may take at most 4 KiB.');
  }
  return encodeName(tag, 'tag');
}

/** The tags of both, those of `held` first. Throws when they are too many. */
export function uniteTags(held: readonly string[], added: readonly string[]): readonly string[] {
  const united = [...new Set([...held, ...added])];
  if (united.length > MOST_TAGS) throw tooManyTags();
  return united;
}

function tooManyTags(): CacheArgumentError {
  return new CacheArgumentError(`An entry may have at most ${MOST_TAGS} tags.`);
}

/** A string is iterable too, but one in place of a list is a mistake. */
export function listOf<T>(items: Iterable<T>, what: string): T[] {
  if (typeof items !== 'object' || items === null || !(Symbol.iterator in items)) {
    throw new CacheArgumentError(`The ${what} must be an array or another iterable.`);
  }
  const tooMany = (): Error => new CacheArgumentError(`A call may have at most ${MOST_ITEMS} ${what}. Split it.`);
  if (Array.isArray(items) && items.length > MOST_ITEMS) throw tooMany();
  const list: T[] = [];
  for (const item of items) if (list.push(item) > MOST_ITEMS) throw tooMany();
  return list;
}

export function parseTags(tags: unknown): readonly string[] {
  if (!Array.isArray(tags)) throw new CacheArgumentError('tags must be an array of strings.');
  const distinct = new Set<string>();
  for (const tag of tags) if (distinct.add(parseTag(tag)).size > MOST_TAGS) throw tooManyTags();
  return distinct.size === 0 ? NO_TAGS : [...distinct].sort();
}

function parseExpiration(expiresAt: unknown): number {
  const time = types.isDate(expiresAt) ? expiresAt.getTime() : expiresAt;
  if (typeof time === 'number' && !Number.isNaN(time)) return time;
  throw new CacheArgumentError('expiresAt must be a valid Date, or a number of epoch milliseconds.');
}

function isSet(option: unknown): boolean {
  return option !== undefined && option !== null;
}

/** All the tags of a loaded value. They are unknown if they come from a value, and there is none. */
export function withResultTags(
  tags: readonly string[],
  { resultTags }: CallOptions,
  value: unknown,
): readonly string[] | undefined {
  if (!resultTags) return tags;
  return isSet(value) ? uniteTags(tags, parseTags(resultTags(value) ?? [])) : undefined;
}

export function haveSameTags(some: readonly string[], others: readonly string[]): boolean {
  return some === others || (some.length === others.length && some.every((tag, at) => tag === others[at]));
}
