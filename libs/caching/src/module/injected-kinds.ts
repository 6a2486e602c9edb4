import { PARAMTYPES_METADATA, SELF_DECLARED_DEPS_METADATA } from '@nestjs/common/constants.js';
import { type BaseCache, Cache, type CacheKind, HashCache, SetCache } from '../caches/cache.interface.js';
import { CacheConfigurationError } from '../errors.js';

const KINDS = new Map<unknown, CacheKind>([
  [Cache, 'value'],
  [HashCache, 'hash'],
  [SetCache, 'set'],
]);

/** The type of a constructor parameter does not choose the kind of its cache, so a mismatch must stop start-up. */
export function checkInjectedKinds(consumer: Function, cachesByToken: ReadonlyMap<unknown, BaseCache>): void {
  const types = Reflect.getMetadata(PARAMTYPES_METADATA, consumer) as unknown[] | undefined;
  const injections = Reflect.getOwnMetadata(SELF_DECLARED_DEPS_METADATA, consumer) as
    { index: number; param: unknown }[] | undefined;
  for (const { index, param } of injections ?? []) {
    const cache = cachesByToken.get(param);
    const kind = KINDS.get(types?.[index]);
    if (!cache || !kind || kind === cache.kind) continue;
    throw new CacheConfigurationError(
      `${consumer.name} injects "${cache.name}" as a ${kind} cache, but it is a ${cache.kind} cache. ` +
        `Change the type, or define it with kind: '${kind}'.`,
    );
  }
}
