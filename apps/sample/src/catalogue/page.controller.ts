import { Controller, Get } from '@nestjs/common';
import { Cache, InjectCache } from 'nestjs-coherent-cache';
import type { CataloguePage } from './product.js';
import { ProductsService } from './products.service.js';

export const PAGE_KEY = 'all';

/** A derived value. No write names the page: it goes when anything that its loader read from a cache changes. */
@Controller('catalogue')
export class PageController {
  constructor(
    @InjectCache('pages') private readonly pages: Cache<CataloguePage>,
    private readonly products: ProductsService,
  ) {}

  @Get()
  page(): Promise<CataloguePage> {
    return this.pages.getOrAdd(PAGE_KEY, async () => {
      const products = await this.products.list({ sort: 'name' });
      const totalCents = products.reduce((total, { priceCents }) => total + priceCents, 0);
      return { products, totalCents, builtAt: new Date() };
    });
  }
}
