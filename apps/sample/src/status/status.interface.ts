import type { CacheStats, CachingHealth } from 'nestjs-coherent-cache';
import type { Product } from '../catalogue/product.js';

export type Tier = 'local' | 'redis' | 'database';

/** One read of a product, and the state of the node that served it. */
export interface NodeStatus {
  product: Product;
  tier: Tier;
  stats: CacheStats;
  redis: CachingHealth['redis'];
  undeliveredInvalidations: number;
  doorbellLive: boolean;
  pollInterval: number;
}
