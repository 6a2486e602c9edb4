import { expect } from '@jest/globals';
import type { BaseCache, Cache, CacheKey, HashCache, SetCache, WriteOptions } from 'nestjs-coherent-cache';
import { eventually } from '../rig/index.js';

export const KINDS = ['value', 'hash', 'set'] as const;
export const LOADING_KINDS = ['value', 'hash'] as const;

type Options = Parameters<Cache['getOrAdd']>[2];

// These treat each kind as a holder of one value a key: the value itself, a hash's only field, a set's only member.

export function write(cache: BaseCache, key: CacheKey, value: unknown, options?: WriteOptions): Promise<boolean> {
  if (cache.kind === 'set') return (cache as SetCache).add(key, value, options);
  return (cache as Cache).set(key, cache.kind === 'hash' ? { only: value } : value, options);
}

export async function read(cache: BaseCache, key: CacheKey): Promise<unknown> {
  if (cache.kind === 'set') return (await (cache as SetCache).members(key))[0];
  return cache.kind === 'hash' ? (await (cache as HashCache).get(key))?.only : (cache as Cache).get(key);
}

export async function load(cache: BaseCache, key: CacheKey, loader: () => unknown, options?: Options) {
  if (cache.kind === 'value') return (cache as Cache).getOrAdd(key, loader, options);
  return (await (cache as HashCache).getOrAdd(key, async () => ({ only: await loader() }), options)).only;
}

/** For a process that has to hear of a write first. */
export async function expectToReach(actual: () => unknown, expected: unknown): Promise<void> {
  await eventually(async () => expect(await actual()).toEqual(expected));
}

/** Redis counts down in real time, so a little may have gone. No test runs for longer than this allows. */
export function expectLifetime(actual: number | undefined, expected: number): void {
  expect(actual).toBeLessThanOrEqual(expected);
  expect(actual).toBeGreaterThanOrEqual(expected - 30_000);
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function sorted<T>(items: readonly T[]): T[] {
  return [...items].sort((first, second) => (first < second ? -1 : 1));
}

export function unexpectedLoad(): never {
  throw new Error('The loader was not meant to run.');
}

/** Passes what the types forbid, as a caller in JavaScript can. */
export function invalid(value: unknown): never {
  return value as never;
}
