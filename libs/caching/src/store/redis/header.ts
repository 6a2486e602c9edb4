import type { Renewal, Timing } from '../../local/entry.js';
import { type Mark, markName } from '../../local/marks.js';
import { NO_TAGS } from '../../options/call-options.js';
import { US } from '../../redis/scripts/prelude.lua.js';

const RS = '\x1e';
/** The format version, and the time of writing in 13 digits. */
const OPENING_LENGTH = 14;
const RENEWAL = /^(\d*)(!?)(?:@(\w*))?$/;

/**
 * An entry is `2<written at><stamp> US <identity> <timing> <payload>`. The script adds what comes before the first US.
 * - The stamp is `<generation>,<token of the cache>` and then `,<token>` for each tag.
 * - The identity is `<version> US <grace> US <tags> US <sources> US`.
 * - The timing is `<lifetime> US <renewal> US`.
 */
export interface Header {
  /** All of it, without the payload. */
  readonly text: string;
  readonly writtenAt: number;
  readonly stamp: string;
  readonly version: string;
  readonly grace: string;
  readonly tags: readonly string[];
  /** Marks and their tokens, in turn. */
  readonly sources: readonly string[];
  readonly lifetime: number;
  readonly renewal: string;
  readonly payload: string;
}

export function writeIdentity(
  version: string,
  grace: string,
  tags: readonly string[],
  sources: readonly string[] = NO_TAGS,
): string {
  return `\x1f${version}\x1f${grace}\x1f${writeList(tags)}\x1f${writeList(sources)}\x1f`;
}

/** The renewal is its nominal lifetime, then `!` if the caller named it, then `@<revision>` if there is one. */
export function writeTiming({ lifetime, renewal }: Timing): string {
  const { nominal, named, revision } = renewal as Renewal;
  return `${writeDuration(lifetime)}\x1f${writeDuration(nominal)}${named ? '!' : ''}${revision && `@${revision}`}\x1f`;
}

export function writeList(items: readonly string[]): string {
  return items.length === 0 ? '' : items.join(RS);
}

export function readHeader(text: string): Header | undefined {
  const version = text.indexOf(US) + 1;
  const grace = text.indexOf(US, version) + 1;
  const tags = text.indexOf(US, grace) + 1;
  const sources = text.indexOf(US, tags) + 1;
  const lifetime = text.indexOf(US, sources) + 1;
  const renewal = text.indexOf(US, lifetime) + 1;
  const payload = text.indexOf(US, renewal) + 1;
  if (!(text[0] === '2' && version && grace && tags && sources && lifetime && renewal && payload)) return undefined;
  return {
    text: text.slice(0, payload),
    writtenAt: Number(text.slice(1, OPENING_LENGTH)),
    stamp: text.slice(OPENING_LENGTH, version - 1),
    version: text.slice(version, grace - 1),
    grace: text.slice(grace, tags - 1),
    tags: readList(text.slice(tags, sources - 1)),
    sources: readList(text.slice(sources, lifetime - 1)),
    lifetime: renewal === lifetime + 1 ? Infinity : Number(text.slice(lifetime, renewal - 1)),
    renewal: text.slice(renewal, payload - 1),
    payload: text.slice(payload),
  };
}

/** A slice keeps its whole parent alive, and a copy in L1 must not keep the entry's text for the sake of its tags. */
export function readList(text: string): readonly string[] {
  return text === '' ? NO_TAGS : Buffer.from(text).toString().split(RS);
}

export function readRenewal(text: string): Renewal | undefined {
  const match = RENEWAL.exec(text);
  if (!match) return undefined;
  return { nominal: match[1] ? Number(match[1]) : Infinity, named: match[2] === '!', revision: match[3] ?? '' };
}

/** What is left of the lifetime, by the server's clock. */
export function lifetimeLeft({ lifetime, writtenAt }: Header, now: number): number {
  return lifetime - Math.max(0, now - writtenAt);
}

/** Every mark that the entry was made under, with the token that it had. */
export function marksOf({ stamp, tags, sources }: Header, partition: number, cache: string): Map<Mark, string> {
  const [generation, cacheToken, ...tagTokens] = stamp.split(',');
  const marks = new Map<Mark, string>();
  for (let at = 0; at < sources.length; at += 2) marks.set(sources[at] as Mark, sources[at + 1] ?? '');
  marks.set(partition + markName.all(cache), `${generation},${cacheToken}`);
  for (const [at, tag] of tags.entries()) marks.set(partition + markName.tag(cache, tag), tagTokens[at] ?? '');
  return marks;
}

function writeDuration(duration: number): string {
  return duration === Infinity ? '' : String(duration);
}
