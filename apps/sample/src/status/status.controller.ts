import { Body, Controller, Delete, Get, HttpCode, Param, Patch } from '@nestjs/common';
import { Cache, CacheFactory, TopicFactory, type Topic } from 'nestjs-coherent-cache';
import { firstValueFrom } from 'rxjs';
import { CATALOGUE_TOPIC } from '../catalogue/catalogue.module.js';
import { CatalogueRepository } from '../catalogue/catalogue.repository.js';
import { PAGE_KEY } from '../catalogue/page.controller.js';
import {
  changeSchema,
  idSchema,
  slugSchema,
  type Product,
  type ProductChange,
  type ProductUpdate,
} from '../catalogue/product.js';
import { ProductsService } from '../catalogue/products.service.js';
import { HitRatio } from './hit-ratio.js';
import type { ColdRead, Lifetimes, NodeStatus, Tier } from './status.interface.js';

/** Half the library's default `timeout`. After a look-up that slow, it loads without a lease. */
const SLOW_LOOK_UP = 500;

/** Shows the cache at work on this node. */
@Controller('status/products/:id')
export class StatusController {
  private readonly cache: Cache;
  private readonly topic: Topic;

  constructor(
    private readonly products: ProductsService,
    private readonly repository: CatalogueRepository,
    private readonly hitRatio: HitRatio,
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
      pid: process.pid,
      stats: this.cache.stats(),
      hitRatio: this.hitRatio.recent(),
      redis,
      undeliveredInvalidations,
      doorbellLive: await firstValueFrom(this.topic.doorbellLive$),
      pollInterval: await firstValueFrom(this.topic.pollInterval$),
    };
  }

  /** Reads under a key that belongs to one run, so that it starts cold and no other traffic touches it. */
  @Get('cold/:run')
  async readCold(
    @Param('id', { schema: idSchema }) id: number,
    @Param('run', { schema: slugSchema }) run: string,
  ): Promise<ColdRead> {
    const start = performance.now();
    const read: ColdRead = { loaded: false, withoutRedis: false };
    await this.cache.getOrAdd([id, run], () => {
      const { redis } = this.caches.health();
      read.loaded = true;
      read.withoutRedis = redis === 'down' || redis === 'degraded' || performance.now() - start >= SLOW_LOOK_UP;
      return this.repository.find([id])[0] ?? null;
    });
    return read;
  }

  @Get('lifetimes')
  async lifetimes(@Param('id', { schema: idSchema }) id: number): Promise<Lifetimes> {
    const [product, page] = await Promise.all([
      this.cache.timeToLive(id),
      this.caches.get('pages').timeToLive(PAGE_KEY),
    ]);
    return { product, page };
  }

  @Patch()
  update(
    @Param('id', { schema: idSchema }) id: number,
    @Body({ schema: changeSchema }) change: ProductChange,
  ): Promise<ProductUpdate> {
    return this.products.update(id, change);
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
