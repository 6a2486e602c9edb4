import type { PartitionKeys } from '../redis/key-layout.js';
import { Route } from '../redis/partition/route.js';
import { encodeKey } from '../values/keys.js';
import { UsageError } from './arguments.js';
import type { NamedCache, StoredApp } from './stored-app.js';

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const STORED_FORM = /^~[^\p{Cc}]+$/u;

/** Where an entry is, or would be. */
export interface Place {
  readonly id: string;
  readonly partition: PartitionKeys;
  readonly key: string;
  /** As `PTTL` has it: -1 for ever, and -2 when there is no entry. */
  readonly left: number;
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
  if (cache.kind === 'source')
    throw new UsageError(
      `"${cache.name}" is a source, and has no entries. "clear" invalidates all that is built on it.`,
    );
  const looksComposite = !literal && /^\s*[[{]/.test(text);
  const composite = looksComposite ? parseComposite(text) : undefined;
  const stored = !literal && STORED_FORM.test(text) ? text : undefined;
  const ids = [composite, stored, encodeKey(text)].filter((id) => id !== undefined);
  const places = await Promise.all(ids.map((id) => placeOf(app, cache, id)));
  const taken = places.filter(({ left }) => left !== -2);
  if (taken.length > 0) return taken;
  if (looksComposite && composite === undefined) {
    throw new UsageError(
      `The key ${text} is not JSON, and has no entry as plain text. Put JSON in single quotes, or add --literal.`,
    );
  }
  return places;
}

async function placeOf(app: StoredApp, { stored, kind, home }: NamedCache, id: string): Promise<Place> {
  const { layout } = app.client;
  const partition = layout.keysOf(layout.partitionOf(id));
  const key = new Route(partition.root, stored, kind, home, []).entryOf(id);
  return { id, partition, key, left: await app.send<number>(partition, 'PTTL', [key]) };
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
