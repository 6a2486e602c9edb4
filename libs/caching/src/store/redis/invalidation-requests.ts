import { markName, type MarkName } from '../../local/marks.js';
import { hideBraces } from '../../redis/key-layout.js';
import type { ChangeRequest } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import { REMOVE, REMOVE_FIELDS } from '../../redis/scripts/entries.lua.js';
import { INVALIDATE } from '../../redis/scripts/marks.lua.js';
import { chunksOf } from './chunks.js';
import { scanSets } from './scan.js';
import type { StoredCache } from './stored-cache.js';

/** Deletes a mark. That of a key takes its entry along, unless `sparesEntry`. */
export function invalidationOf({ keys }: Partition, mark: MarkName, sparesEntry: boolean = false): ChangeRequest {
  const { cache, type, subject } = mark;
  if (type === 'key' && !sparesEntry) return { operation: REMOVE, cache, id: subject };
  const key = keys.root + markName[type](cache, hideBraces(subject));
  return { operation: INVALIDATE, cache, keys: [key], args: [cache, Number(type === 'all')] };
}

/** Deletes the mark of a hash's key, and these fields. */
export function removalOfFields({ cache, subject: id }: MarkName, fields: readonly string[]): ChangeRequest[] {
  return chunksOf(fields).map((some) => ({ operation: REMOVE_FIELDS, cache, id, args: [some.length, ...some] }));
}

/** Sets go one by one, after the cache's marks. A mark alone would be quicker, but its eviction would empty every set. */
export async function clearCache(
  partitions: readonly Partition[],
  { name, kind }: Pick<StoredCache, 'name' | 'kind'>,
  invalidateAll: () => Promise<boolean>,
  remove: (partition: Partition, id: string) => Promise<boolean>,
): Promise<boolean> {
  return (await invalidateAll()) && (kind !== 'set' || scanSets(partitions, name, remove));
}
