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
    const running = new WeakMap<object, Map<string, Promise<unknown>>>();
    follower.intercept(keyv, 'get', (get, ...args) => (looks++, get(...args)));
    follower.intercept(manager, 'wrap', (wrap, key, ...args) => {
      const { reader } = follower.loaders;
      if (!reader) return wrap(key, ...args);
      // A loader that joins its own call has the sources already.
      const own = running.get(reader) ?? new Map<string, Promise<unknown>>();
      const known = own.get(key);
      if (known) return known;
      const before = looks;
      const result = wrap(key, ...args);
      const isRaw = Boolean((args[1] as { raw?: unknown } | undefined)?.raw);
      const read = looks === before ? readAfter(result, keyv, key, isRaw, follower.loaders) : result;
      const answer = read.finally(() => own.delete(key));
      running.set(reader, own.set(key, answer));
      return answer;
    });
  },
};

/** One whose first store is from `createKeyv`. */
export function isCacheManager(client: object): boolean {
  return hasOwnValues(client, 'wrap') && hasOwnValues(ownValue(ownValue(client, 'stores'), '0'), 'cacheStore');
}

/** Answers from the entry that the joined call has left, which makes that a source of the loader. */
async function readAfter(
  joined: Promise<unknown>,
  keyv: Keyv,
  key: string,
  isRaw: boolean,
  loaders: LoaderWatch,
): Promise<unknown> {
  const entry = await joined.then(() => keyv.getRaw(key)).catch(() => undefined);
  // To `wrap`, a stored `undefined` is a miss.
  if (entry && (entry.value !== undefined || (await joined) === undefined)) return isRaw ? entry : entry.value;
  loaders.refuse("It joined another caller's wrap in cache-manager, whose result was not stored.");
  return joined;
}
