import type { PartitionKeys } from '../redis/key-layout.js';
import { Route } from '../redis/partition/route.js';
import { decodeName, encodeKey } from '../values/keys.js';
import { UsageError } from './arguments.js';
import { routeKeyIn } from './route-response.js';
import type { NamedCache, StoredApp } from './stored-app.js';
import { printable } from './terminal.js';

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const STORED_FORM = /^~[^\p{Cc}]+$/u;
/** A plain key that would pass for a composite one, an option or a pasted header, or whose edges cannot be seen. */
const MISLEADING = /^(?:[-"[{\s]|key=)|\s$/;
const ESCAPE = /\\(?:u[\da-f]{4}|.)/g;

/** Where an entry is, or would be. */
export interface Place {
  readonly id: string;
  readonly partition: PartitionKeys;
  readonly key: string;
  /** As `PTTL` has it: -1 for ever, and -2 when there is no entry. */
  readonly left: number;
}

/** A key's stored text in a form that is safe to print, and that `placesOf` takes for this key alone. */
export function printKey(id: string): string {
  const isQuoted = !id.startsWith('~') && (MISLEADING.test(id) || printable(id) !== id);
  return printable(isQuoted ? `~${JSON.stringify(id)}` : id);
}

/**
 * What a key on the command line stands for. `["a"]` may be a composite key or that very text, so it is whichever has an
 * entry, and both when neither has.
 */
export async function placesOf(
  app: StoredApp,
  cache: NamedCache,
  text: string,
  literal: boolean = false,
): Promise<Place[]> {
  const looksComposite = !literal && /^\s*[[{]/.test(text);
  const composite = looksComposite ? parseComposite(text) : undefined;
  const stored = !literal && STORED_FORM.test(text) ? parsePrinted(text) : undefined;
  const ids = [stored, composite, encodeKey(text), literal ? undefined : routeKeyIn(text)];
  const places = await Promise.all([...new Set(ids)].flatMap((id) => (id ? placeOf(app, cache, id) : [])));
  const taken = places.filter(({ left }) => left !== -2);
  if (taken.length > 0) return taken[0]?.id === stored ? taken.slice(0, 1) : taken;
  if (looksComposite && composite === undefined) {
    throw new UsageError(
      `The key ${text} is not JSON, and has no entry as plain text. Put JSON in single quotes, or add --literal.`,
    );
  }
  return places;
}

export function routeOf({ root }: PartitionKeys, { name, stored, kind, home }: NamedCache): Route {
  if (kind === 'source')
    throw new UsageError(`"${name}" is a source, and has no entries. "clear" invalidates all that is built on it.`);
  return new Route(root, stored, kind, home, []);
}

async function placeOf(app: StoredApp, cache: NamedCache, id: string): Promise<Place> {
  const { layout } = app.client;
  const partition = layout.keysOf(layout.partitionOf(id));
  const key = routeOf(partition, cache).entryOf(id);
  return { id, partition, key, left: await app.send<number>(partition, 'PTTL', [key]) };
}

/** The inverse of `printKey`. A stored key has only the escapes that `JSON.stringify` writes. */
function parsePrinted(text: string): string {
  if (decodeName(text) !== text) return encodeKey(decodeName(text));
  return text.replace(ESCAPE, (escape) =>
    escape.length > 2 ? JSON.stringify(JSON.parse(`"${escape}"`)).slice(1, -1) : escape,
  );
}

function parseComposite(text: string): string | undefined {
  // A number is the same key as its digits, and a long one would be rounded.
  const exact = text.replace(JSON_TOKEN, (token) => (/^-?\d+$/.test(token) ? `"${token}"` : token));
  try {
    return encodeKey(JSON.parse(exact));
  } catch {
    return undefined;
  }
}
