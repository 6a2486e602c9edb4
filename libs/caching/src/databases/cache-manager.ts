import { isDeepStrictEqual } from 'node:util';
import type { LoaderWatch } from '../coherence/loader-watch.js';
import { hasOwnValues, type Library, ownValue } from './follower.js';

interface Manager {
  readonly stores: readonly [Keyv];
  wrap(key: string, ...args: unknown[]): Promise<unknown>;
}

interface Keyv {
  get(...args: unknown[]): Promise<unknown>;
  getRaw(key: string): Promise<{ readonly value?: unknown } | undefined>;
}

/** cache-manager joins calls of `wrap` for one key. Only the first asks the store, so the others would have no sources. */
export const cacheManager: Library<Manager> = {
  hasOnlyCallbacks: true,
  sourceOf: (client) => (isCacheManager(client) ? (client as Manager) : undefined),
  follow(manager, follower) {
    const [keyv] = manager.stores;
    let looks = 0;
    follower.intercept(keyv, 'get', (get, ...args) => (looks++, get(...args)));
    follower.intercept(manager, 'wrap', (wrap, key, ...args) => {
      const before = looks;
      const result = wrap(key, ...args);
      const hasJoined = looks === before && follower.loaders.isRecording;
      return hasJoined ? withSources(result, keyv, key, follower.loaders) : result;
    });
  },
};

/** One whose first store is from `createKeyv`. */
export function isCacheManager(client: object): boolean {
  return hasOwnValues(client, 'wrap') && hasOwnValues(ownValue(ownValue(client, 'stores'), '0'), 'cacheStore');
}

/** Reading the entry makes it a source of the loader, which is enough if it holds that very result. */
async function withSources(joined: Promise<unknown>, keyv: Keyv, key: string, loaders: LoaderWatch): Promise<unknown> {
  let isStored = false;
  try {
    const result = await joined;
    const entry = await keyv.getRaw(key).catch(() => undefined);
    isStored = entry !== undefined && isDeepStrictEqual(entry.value, result);
    return result;
  } finally {
    if (!isStored) loaders.refuse("It joined another caller's wrap in cache-manager, whose result was not stored.");
  }
}
