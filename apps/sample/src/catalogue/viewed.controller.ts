import { Controller, Get, HttpCode, Param, Put, ServiceUnavailableException } from '@nestjs/common';
import { CacheUnavailableError, InjectCache, SetCache } from 'nestjs-coherent-cache';
import { idSchema, slugSchema, type Product } from './product.js';
import { ProductsService } from './products.service.js';

/** What a visitor has looked at. It is cheap to lose, so it lives in a set alone and never reaches the database. */
@Controller('visitors/:visitor/viewed')
export class ViewedController {
  constructor(
    @InjectCache('viewed') private readonly viewed: SetCache<number>,
    private readonly products: ProductsService,
  ) {}

  @Get()
  async list(@Param('visitor', { schema: slugSchema }) visitor: string): Promise<Product[]> {
    const ids = await this.viewed.members(visitor).catch(asHttpError);
    return this.products.findMany(ids.toSorted((a, b) => a - b));
  }

  @Put(':id')
  @HttpCode(204)
  async add(
    @Param('visitor', { schema: slugSchema }) visitor: string,
    @Param('id', { schema: idSchema }) id: number,
  ): Promise<void> {
    await this.products.find(id);
    await this.viewed.add(visitor, id).catch(asHttpError);
  }
}

/** A set has no loader to fall back on, so it is the one cache that can fail a request. */
function asHttpError(error: unknown): never {
  throw error instanceof CacheUnavailableError
    ? new ServiceUnavailableException('Viewing history is unavailable.')
    : error;
}
