import { Controller, Delete, Get, HttpCode, Param } from '@nestjs/common';
import { Cache, CacheFactory, TopicFactory, type Topic } from 'nestjs-coherent-cache';
import { firstValueFrom } from 'rxjs';
import { CATALOGUE_TOPIC } from '../catalogue/catalogue.module.js';
import { idSchema, type Product } from '../catalogue/product.js';
import { ProductsService } from '../catalogue/products.service.js';
import type { NodeStatus, Tier } from './status.interface.js';

/** Shows the cache at work on this node. */
@Controller('status/products/:id')
export class StatusController {
  private readonly cache: Cache;
  private readonly topic: Topic;

  constructor(
    private readonly products: ProductsService,
    private readonly caches: CacheFactory,
    topics: TopicFactory,
  ) {
    this.cache = caches.get('products');
    this.topic = topics.get(CATALOGUE_TOPIC);
  }

  @Get()
  async status(@Param('id', { schema: idSchema }) id: number): Promise<NodeStatus> {
    const served = await this.read(id);
    const { redis, undeliveredInvalidations } = this.caches.health();
    return {
      ...served,
      stats: this.cache.stats(),
      redis,
      undeliveredInvalidations,
      doorbellLive: await firstValueFrom(this.topic.doorbellLive$),
      pollInterval: await firstValueFrom(this.topic.pollInterval$),
    };
  }

  @Delete()
  @HttpCode(204)
  async evict(@Param('id', { schema: idSchema }) id: number): Promise<void> {
    await this.cache.remove(id);
  }

  private async read(id: number): Promise<{ product: Product; tier: Tier }> {
    let tier: Tier | undefined;
    const listening = this.caches.events$.subscribe((event) => {
      if ((event.type === 'hit' || event.type === 'miss') && event.cache === this.cache.name && event.key === `${id}`) {
        tier ??= event.type === 'hit' ? event.tier : 'database';
      }
    });
    try {
      return { product: await this.products.find(id), tier: tier ?? 'database' };
    } finally {
      listening.unsubscribe();
    }
  }
}
