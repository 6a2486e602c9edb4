import type { Entry } from '../../local/entry.js';
import type { Items } from '../../local/items.js';
import type { Argument } from '../../redis/connection/request.js';
import { type ChangeRequest, lifetimeArgument } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import { STAGE } from '../../redis/scripts/entries.lua.js';
import { US } from '../../redis/scripts/prelude.lua.js';
import type { Operation } from '../../redis/scripts/script.js';
import { chunksOf } from './chunks.js';
import { compress } from './compression.js';
import { writeIdentity, writeTiming } from './header.js';
import { graceOf, type StoredCache } from './stored-cache.js';

/** What a call has before those of its entry. */
export interface Preamble {
  readonly keys?: readonly string[];
  readonly args: readonly Argument[];
  /** Set if the script builds the start of the header. */
  readonly headerAfterSources?: boolean;
}

/** A call of an operation that stores the entry. All but the last part of a large hash is sent ahead. */
export function storeRequest(
  operation: Operation,
  cache: StoredCache,
  partition: Partition,
  id: string,
  entry: Entry,
  preamble?: Preamble,
): ChangeRequest {
  const { content, tags } = entry;
  const lifetime = entry.lifetime + cache.grace;
  const identity = preamble?.headerAfterSources ? US : writeIdentity(cache.version, graceOf(cache), tags);
  const header = identity + writeTiming(entry);
  const args: Argument[] = preamble ? [...preamble.args, lifetimeArgument(lifetime)] : [lifetimeArgument(lifetime)];
  let keys = preamble?.keys;
  if (typeof content === 'string') {
    args.push(header + compress(content, cache.compressAbove));
  } else {
    const chunks = chunksOf(pairsOf(content, cache), 2);
    const last = chunks.pop() ?? [];
    const stage = chunks.length > 0 ? [`${partition.keys.root}@stage:${partition.session.client.nextToken()}`] : [];
    for (const chunk of chunks) void partition.call({ operation: STAGE, keys: stage, args: [chunk.length, ...chunk] });
    keys = [...(keys ?? []), ...stage];
    args.push(header, content.count - last.length / 2, last.length, ...last);
  }
  return { operation, cache: cache.name, id, tags, lifetime, keys, args };
}

/** The fields and values of a hash, in turn. */
export function pairsOf({ texts }: Items, { compressAbove }: StoredCache): string[] {
  const pairs: string[] = [];
  for (const [field, text] of texts) pairs.push(field, compress(text, compressAbove));
  return pairs;
}
