import type { Cache } from 'nestjs-coherent-cache';
import { openCache } from '../app.js';
import type { Row } from '../rows.js';
import type { OpenNode } from './contestant.js';

/** Default settings, but for the size of L1. */
export const open: OpenNode = async ({ servers, localEntries, load }) => {
  const cache = await openCache<Cache<Row>>(servers, { policy: { localMaxEntries: localEntries } });
  return {
    getOrAdd: (key) => cache.getOrAdd(key, () => load(key)),
    set: (key, row) => cache.set(key, row),
    remove: (key) => cache.remove(key),
  };
};
