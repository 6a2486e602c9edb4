// Sees each invalidation that the by-hand tracker asks for, and can leave one out. Import the tracker after this.
import { readdirSync, readFileSync } from 'node:fs';
import { jest } from '@jest/globals';
import * as library from 'nestjs-coherent-cache';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { TRACKER_FOLDER } from './tracker-rig.js';

const BY_HAND = `${TRACKER_FOLDER}by-hand/`;
/** Every way to invalidate, also those that this file cannot intercept yet. */
const INVALIDATING = /\.(remove\w*|invalidateTag|clear|set|setMany)\(|@Cache(Evict|Put)\(/g;

let watch: { asked: string[]; leftOut: string | undefined } | undefined;
/** Such as `tasks.service.ts:58:3`. */
const reached = new Set<string>();

/** Gives the invalidations that `work` asks for, such as `tasks [1,3]` and `tag user:2`. */
export async function invalidationsOf(work: () => Promise<unknown>, leftOut?: string): Promise<string[]> {
  const asked: string[] = [];
  watch = { asked, leftOut };
  await work().finally(() => (watch = undefined));
  return asked.sort();
}

/** A file's name for each place in it that invalidates: as written, and as reached so far. */
export function invalidatingPlaces(): { written: string[]; reached: string[] } {
  const written = readdirSync(BY_HAND).flatMap(
    (file) =>
      readFileSync(BY_HAND + file, 'utf8')
        .match(INVALIDATING)
        ?.map(() => file) ?? [],
  );
  return { written: written.sort(), reached: [...reached].map((place) => place.split(':')[0]).sort() };
}

/** Of the code that called this function's caller, if that is the tracker's and not the library's. */
function callingPlace(): string | undefined {
  return new Error()
    .stack!.split('\n')[3]
    .split(BY_HAND)[1]
    ?.replace(/\?run=[\w-]+/, '');
}

function passes(invalidation: string, place: string | undefined): boolean {
  if (!watch || !place) return true;
  reached.add(place);
  watch.asked.push(invalidation);
  return invalidation !== watch.leftOut;
}

const ofKey = (cache: string, key: unknown): string => `${cache} ${JSON.stringify(key)}`;

// Jest gives each spec its own copy of the library, so nothing has to be put back.
const caches = Object.getPrototypeOf(createTestCache());
const { remove, removeMany } = caches;
caches.remove = async function (key: unknown) {
  return passes(ofKey(this.name, key), callingPlace()) ? remove.call(this, key) : true;
};
caches.removeMany = function (keys: unknown[]) {
  const place = callingPlace();
  return removeMany.call(
    this,
    [...keys].filter((key) => passes(ofKey(this.name, key), place)),
  );
};

const caching = Object.getPrototypeOf(library.CacheFactory.prototype);
const { invalidateTag } = caching;
caching.invalidateTag = async function (tag: string) {
  return passes(`tag ${tag}`, callingPlace()) ? invalidateTag.call(this, tag) : true;
};

function CacheEvict({ cache, key, tags, ...others }: Record<string, any>): unknown {
  const place = callingPlace();
  return library.CacheEvict({
    ...others,
    cache,
    key: key && ((...args) => (passes(ofKey(cache.name, key(...args)), place) ? key(...args) : 'no such key')),
    tags: tags && ((...args) => tags(...args).map((tag) => (passes(`tag ${tag}`, place) ? tag : 'no such tag'))),
  });
}
jest.unstable_mockModule('nestjs-coherent-cache', () => ({ ...library, CacheEvict }));
