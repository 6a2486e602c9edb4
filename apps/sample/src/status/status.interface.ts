import type { CacheStats, CachingHealth } from 'nestjs-coherent-cache';
import type { Product, ProductUpdate } from '../catalogue/product.js';

export type Tier = 'local' | 'redis' | 'database';

/** One read of a product, and the state of the node that served it. */
export interface NodeStatus {
  product: Product;
  tier: Tier;
  pid: number;
  stats: CacheStats;
  /** From 0 to 1, over about the last five seconds. */
  hitRatio: number;
  redis: CachingHealth['redis'];
  undeliveredInvalidations: number;
  doorbellLive: boolean;
  pollInterval: number;
}

export interface ColdRead {
  /** Whether this very request read the database. */
  loaded: boolean;
  /** Whether it did so while Redis was away, or after waiting long enough to have given up on it. */
  withoutRedis: boolean;
}

/** How many more milliseconds the cached copies may live, where there are any. */
export interface Lifetimes {
  product?: number;
  page?: number;
}

/** `commit-and-stall` pauses between the database's commit and the cache's, where the demo kills the process. */
export const ENDINGS = ['commit', 'commit-and-stall', 'rollback'] as const;
export type Ending = (typeof ENDINGS)[number];

export interface Ended {
  /** Whether Redis has every invalidation that this process has sent so far. */
  delivered: boolean;
}

/** An update that is not committed yet. Its product is what the cache gave inside the transaction. */
export interface HeldUpdate extends ProductUpdate {
  transaction: string;
}
