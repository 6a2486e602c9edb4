import { Logger } from '@nestjs/common';
import type { Keyv } from 'keyv';
import type { Cache } from '../caches/cache.interface.js';
import { CacheConfigurationError } from '../errors.js';
import { flag, section, text, validate } from '../options/fields.js';
import { CacheKeyv } from './cache-keyv.js';
import { CacheStore } from './cache-store.js';
import type { Envelope } from './sighting.js';

export interface CreateKeyvOptions {
  /** An entry with no TTL never expires, as Keyv has it. By default it gets the cache's lifetime. */
  allowUnboundedEntries?: boolean;
  /** Default: `'keyv'`, which @nestjs/cache-manager 12 replaces with its own `namespace`. */
  namespace?: string;
}

const schema = section({ allowUnboundedEntries: flag, namespace: text });

/** Messages name a path in the value, of which there may be any number. */
const MAX_LOGGED_ERRORS = 20;

/** A Keyv that keeps its entries in `cache`, for the `stores` of @nestjs/cache-manager. */
export function createKeyv<T = unknown>(cache: Cache, options?: CreateKeyvOptions): Keyv<T> {
  if (cache?.kind !== 'value') throw new CacheConfigurationError('createKeyv needs a value cache.');
  const { allowUnboundedEntries, namespace = 'keyv' } = validate(schema, options, 'options of createKeyv') ?? {};
  const store = new CacheStore(cache as Cache<Envelope>, allowUnboundedEntries ? Infinity : undefined);
  const keyv = new CacheKeyv(store, namespace) as Keyv<T>;

  // Keyv turns a refused write into an event, to which cache-manager does not listen.
  const logger = new Logger('CachingModule');
  const logged = new Set<string>();
  keyv.on('error', (error: unknown) => {
    const message = `Keyv on the cache "${cache.name}": ${String(error)}`;
    if (logged.has(message) || logged.size >= MAX_LOGGED_ERRORS) return;
    logged.add(message);
    logger.error(message);
  });
  return keyv;
}
