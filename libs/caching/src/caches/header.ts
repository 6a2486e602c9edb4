import { SEPARATOR } from '../redis/scripts/assembly.js';
import { type Life, NO_TAGS } from './copy.js';

const TAG_SEPARATOR = '\x1e';
const LIFE = /^(\d*)(!?)(?:@(\w*))?$/;

/** An entry is `<stamp> US <grace> US <tags> US <version> US <life> US <payload>`. The script adds the stamp. */
export interface Header {
  readonly grace: number;
  readonly tags: readonly string[];
  readonly version: string;
  readonly life: string;
  readonly payload: string;
}

export function writeHeader(grace: string, tags: readonly string[], version: string, life: Life): string {
  return `\x1f${grace}\x1f${writeTags(tags)}\x1f${version}\x1f${writeLife(life)}\x1f`;
}

export function readHeader(text: string): Header | undefined {
  const grace = text.indexOf(SEPARATOR) + 1;
  const tags = text.indexOf(SEPARATOR, grace) + 1;
  const version = text.indexOf(SEPARATOR, tags) + 1;
  const life = text.indexOf(SEPARATOR, version) + 1;
  const payload = text.indexOf(SEPARATOR, life) + 1;
  if (!(grace && tags && version && life && payload)) return undefined;
  return {
    grace: tags === grace + 1 ? 0 : Number(text.slice(grace, tags - 1)),
    tags: version === tags + 1 ? NO_TAGS : detach(text.slice(tags, version - 1)).split(TAG_SEPARATOR),
    version: text.slice(version, life - 1),
    life: text.slice(life, payload - 1),
    payload: text.slice(payload),
  };
}

export function writeTags(tags: readonly string[]): string {
  return tags.length === 0 ? '' : tags.join(TAG_SEPARATOR);
}

/** `<milliseconds, or nothing for unbounded>`, then `!` if the caller named it, then `@<revision>` if there is one. */
export function writeLife({ duration, named, revision }: Life): string {
  return `${duration === Infinity ? '' : duration}${named ? '!' : ''}${revision && `@${revision}`}`;
}

export function readLife(text: string): Life | undefined {
  const match = LIFE.exec(text);
  if (!match) return undefined;
  return { duration: match[1] ? Number(match[1]) : Infinity, named: match[2] === '!', revision: match[3] ?? '' };
}

/** A slice keeps its whole parent alive, and a copy in L1 must not keep the entry's text for the sake of its tags. */
function detach(slice: string): string {
  return Buffer.from(slice).toString();
}
