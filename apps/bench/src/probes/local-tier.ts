import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import type { Cache } from 'nestjs-coherent-cache';
import { openCache } from '../app.js';
import { keysUpTo, range } from '../rows.js';
import { seededRandom, zipf } from '../statistics.js';

export interface HitRatio {
  readonly trace: string;
  readonly entries: number;
  readonly ours: number;
  readonly lru: number;
}

export interface Footprint {
  readonly entries: number;
  readonly bytesWhenFilled: number;
  readonly bytesAfterTurnover: number;
  readonly longestPause: number;
}

const memoryCache = (localMaxEntries: number): Promise<Cache<number>> =>
  openCache(undefined, { policy: { localMaxEntries, localMaxBytes: 2 ** 30 } });

/** Synthetic traces, for an L1 of 1,000 entries. The last one is LRU's best case. */
function syntheticTraces(): Record<string, number[]> {
  const random = seededRandom(2);
  const popular = zipf(10_000, 0.99, random);
  const requests = range(100_000);
  return {
    'Zipf(0.99) over 10,000 keys': requests.map(popular),
    'The same, with scans': requests.map((n) => (n % 10_000 < 2000 ? 10_000 + n : popular())),
    'A loop over 1,200 keys': requests.map((n) => n % 1200),
    '800 keys, replaced every 10,000 requests': requests.map(
      (n) => Math.floor(n / 10_000) * 800 + Math.floor(random() * 800),
    ),
  };
}

/** `path` names a file with one key a line, gzipped if it ends in `.gz`. */
export async function measureHitRatios(path: string | undefined, sizes: number[]): Promise<HitRatio[]> {
  const ratios: HitRatio[] = [];
  if (path !== undefined) {
    const file = await readFile(path);
    const keys = (path.endsWith('.gz') ? gunzipSync(file) : file).toString().split(/\r?\n/).filter(Boolean);
    for (const size of sizes) ratios.push(await replay(path.split(/[\\/]/).at(-1)!, keys, size));
  }
  for (const [name, keys] of Object.entries(syntheticTraces())) ratios.push(await replay(name, keys.map(String), 1000));
  return ratios;
}

async function replay(trace: string, keys: readonly string[], entries: number): Promise<HitRatio> {
  const cache = await memoryCache(entries);
  const lru = new Set<string>();
  let [loads, lruHits] = [0, 0];
  for (const key of keys) {
    await cache.getOrAdd(key, () => ++loads);
    if (lru.delete(key)) lruHits++;
    if (lru.add(key).size > entries) lru.delete(lru.values().next().value!);
  }
  return { trace, entries, ours: 1 - loads / keys.length, lru: lruHits / keys.length };
}

/** Fills L1, then replaces all of it. The keys exist beforehand and the value is a digit, so neither is counted. */
export async function measureFootprint(entries: number): Promise<Footprint> {
  const keys = JSON.parse(JSON.stringify(keysUpTo(2 * entries))) as string[];
  const cache = await memoryCache(entries);
  const load = (): number => 7;
  let longestPause = 0;
  const fill = async (from: number): Promise<void> => {
    for (let index = from, last = performance.now(); index < from + entries; index++) {
      await cache.getOrAdd(keys[index]!, load);
      assert.equal(await cache.getOrAdd(keys[index]!, load), 7);
      if (index % 100 === 0) await nextTurn();
      const now = performance.now();
      longestPause = Math.max(longestPause, now - last);
      last = now;
    }
    assert.equal(cache.stats().entries, entries);
  };
  const empty = bytesInUse();
  await fill(0);
  const bytesWhenFilled = (bytesInUse() - empty) / entries;
  await fill(entries);
  const bytesAfterTurnover = (bytesInUse() - empty) / entries;
  // Keeps the cache and the keys alive through the last collection.
  assert(await cache.has(keys.at(-1)!));
  return { entries, bytesWhenFilled, bytesAfterTurnover, longestPause };
}

function bytesInUse(): number {
  gc!();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
