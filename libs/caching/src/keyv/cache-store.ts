import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { Cache, Loader, WriteOptions } from '../caches/cache.interface.js';
import { CoreValueCache } from '../caches/value-cache.js';
import { UNCHECKED } from '../coherence/flight.js';
import { Context } from '../coherence/load-context.js';
import type { LoaderWatch } from '../coherence/loader-watch.js';
import { thaw } from '../values/freezing.js';
import type { CacheKey } from '../values/keys.js';
import { type Envelope, takeSighting, withSighting } from './sighting.js';

/** The result of a `wrap` that takes longer than this is not stored. */
const TOKEN_TTL = '10m';

/** Keyv's storage adapter contract over a cache. Keyv 6 wants every batch method, or it prefixes the keys itself. */
export class CacheStore extends EventEmitter {
  readonly opts: object = {};
  /** Set by Keyv. */
  namespace: string | undefined = undefined;

  private readonly renewing: Set<string> = new Set<string>();

  constructor(
    private readonly cache: Cache<Envelope>,
    /** The lifetime of an entry that has no TTL. `undefined` leaves it to the cache. */
    private readonly defaultTtl: number | undefined,
  ) {
    super();
  }

  /** Code that was written for Keyv may change what it gets. */
  get(key: string): Promise<Envelope | undefined> {
    return this.cache.get(this.keyOf(key)).then(thaw);
  }

  async getMany(keys: string[]): Promise<(Envelope | undefined)[]> {
    return (await this.cache.getMany(keys.map((key) => this.keyOf(key)))).map(thaw);
  }

  /** Turns the answer to a raw `get` into one that makes the `set` which follows it conditional. */
  sight(key: string, envelope: Envelope | undefined): Envelope | Promise<Envelope> {
    if (!envelope) return this.sightMiss(key);
    // No write follows a hit that never expires, since there is nothing to refresh.
    if (typeof envelope.expires !== 'number' && envelope.value !== undefined) return envelope;
    return withSighting({ store: this, key, seen: envelope, used: false }, envelope);
  }

  has(key: string): Promise<boolean> {
    return this.cache.has(this.keyOf(key));
  }

  hasMany(keys: string[]): Promise<boolean[]> {
    return Promise.all(keys.map((key) => this.has(key)));
  }

  set(key: string, envelope: Envelope, ttl?: number): Promise<boolean> {
    const options = { ttl: ttl ?? this.defaultTtl, tags: [this.tag()] };
    const { seen, load } = takeSighting(this, key) ?? {};
    if (seen === undefined) return this.cache.set(this.keyOf(key), envelope, options);
    return typeof seen === 'string'
      ? this.fill(key, envelope, options, seen, load?.end())
      : this.renew(key, envelope, options, seen);
  }

  setMany(entries: { key: string; value: Envelope; ttl?: number }[]): Promise<boolean[]> {
    return Promise.all(entries.map(({ key, value, ttl }) => this.set(key, value, ttl)));
  }

  /** Keyv asks whether the key existed. The calls go in one tick, so that no later write can overtake the removal. */
  async delete(key: string): Promise<boolean> {
    const removed = [this.tokenKeyOf(key), this.keyOf(key)];
    const [existed, applied] = await Promise.all([this.has(key), this.cache.removeMany(removed)]);
    return existed && applied;
  }

  async deleteMany(keys: string[]): Promise<boolean> {
    return (await Promise.all(keys.map((key) => this.delete(key)))).every(Boolean);
  }

  /** Empties this namespace, and leaves the rest of the cache alone. */
  async clear(): Promise<void> {
    await this.cache.invalidateTag(this.tag());
  }

  private get watchOfSources(): LoaderWatch | undefined {
    const { cache } = this;
    return cache instanceof CoreValueCache && cache.loaders.seesQueries ? cache.loaders : undefined;
  }

  private async sightMiss(key: string): Promise<Envelope> {
    const options = { ttl: TOKEN_TTL, tags: [this.tag()] };
    const { value } = await this.cache.getOrAdd(this.tokenKeyOf(key), unaudited(newToken), options);
    return withSighting(
      { store: this, key, seen: value as string, loaders: this.watchOfSources, used: false },
      undefined,
    );
  }

  /** A deletion before this load has taken the token away, and the cache itself guards against one during it. */
  private async fill(
    key: string,
    envelope: Envelope,
    options: WriteOptions,
    token: string,
    takeSources: (() => void) | undefined,
  ): Promise<boolean> {
    const load = async (): Promise<Envelope | undefined> => {
      takeSources?.();
      return (await this.cache.get(this.tokenKeyOf(key)))?.value === token ? envelope : undefined;
    };
    const stored = await this.cache.getOrAdd(this.keyOf(key), unaudited(load), options);
    // The cache hands back the loader's own object only when it has not kept it.
    return stored !== undefined && stored !== envelope;
  }

  private async renew(key: string, envelope: Envelope, options: WriteOptions, seen: Envelope): Promise<boolean> {
    // Each `wrap` that shares a refresh writes its result. Only the first saw the key before the function started.
    if (this.renewing.has(key)) return false;
    this.renewing.add(key);
    const isSeen = (present: Envelope | undefined): boolean =>
      present !== undefined && present.expires === seen.expires;
    try {
      const [cache, id] = [this.cache, this.keyOf(key)];
      if (this.watchOfSources) {
        // A refresh cannot be recorded, since `wrap` does not say that one follows. The next `wrap` loads.
        if (isSeen(await cache.get(id))) await cache.remove(id);
        return false;
      }
      if (cache instanceof CoreValueCache) return await cache.replace(id, envelope, options, isSeen);
      // The user's own subclass, such as a test's double.
      return isSeen(await cache.get(id)) && (await cache.set(id, envelope, options));
    } finally {
      this.renewing.delete(key);
    }
  }

  private keyOf(key: string): CacheKey {
    return [this.namespace ?? '', key];
  }

  private tokenKeyOf(key: string): CacheKey {
    return [this.namespace ?? '', key, 'wrap'];
  }

  private tag(): string {
    return `keyv:${this.namespace ?? ''}`;
  }
}

function newToken(): Envelope {
  return { value: randomUUID() };
}

/** These loaders read no source, so the audit could learn nothing from them. */
function unaudited<Loaded>(loader: Loader<Loaded>): Loader<Loaded> {
  return (context) => (Context.checkOf(context) ? (UNCHECKED as never) : loader(context));
}
