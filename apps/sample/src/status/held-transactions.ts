import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, NotFoundException } from '@nestjs/common';
import { CacheFactory } from 'nestjs-coherent-cache';
import { CatalogueRepository } from '../catalogue/catalogue.repository.js';
import type { ProductChange } from '../catalogue/product.js';
import { ProductsService } from '../catalogue/products.service.js';
import type { Ended, Ending, HeldUpdate } from './status.interface.js';

/** Shorter than other writers wait for the database's lock. */
const LONGEST_HOLD = 4000;

interface Order {
  ending: Ending;
  done: () => void;
  fail: (error: unknown) => void;
}

class Rollback extends Error {}

/** Updates that pause before and after their commit, so that the page can look at moments that are usually too short. */
@Injectable()
export class HeldTransactions {
  private readonly waiting: Map<string, (order: Order) => void> = new Map();

  constructor(
    private readonly caches: CacheFactory,
    private readonly products: ProductsService,
    private readonly repository: CatalogueRepository,
  ) {}

  /** Resolves while the transaction is still open. It rolls back by itself unless `end` follows soon. */
  begin(id: number, change: ProductChange): Promise<HeldUpdate> {
    return new Promise((resolve, reject) => {
      let order: Order | undefined;
      // The cache's transaction goes around the database's, so that it ends after the commit.
      const running = this.caches.transaction(async () => {
        await this.repository.transaction(async (inside) => {
          const update = await this.products.update(id, change, inside);
          const transaction = randomUUID();
          resolve({ ...update, product: await this.products.find(id, inside), transaction });
          order = await this.orderFor(transaction);
          if (!order || order.ending === 'rollback') throw new Rollback();
        });
        if (order?.ending !== 'commit-and-stall') return;
        order.done();
        // The demo kills the process here, before the cache has repeated the invalidations.
        await sleep(LONGEST_HOLD, undefined, { ref: false });
      });
      running.then(
        () => order?.done(),
        (error: unknown) => (error instanceof Rollback ? order?.done() : (order?.fail ?? reject)(error)),
      );
    });
  }

  /** Resolves once the transaction has ended, or has stalled as it was told to. */
  async end(transaction: string, ending: Ending): Promise<Ended> {
    const give = this.waiting.get(transaction);
    if (!give) throw new NotFoundException('The transaction is no longer open');
    await new Promise<void>((done, fail) => give({ ending, done, fail }));
    return { delivered: this.caches.health().undeliveredInvalidations === 0 };
  }

  private orderFor(transaction: string): Promise<Order | undefined> {
    return new Promise((resolve) => {
      const give = (order?: Order): void => {
        clearTimeout(deadline);
        this.waiting.delete(transaction);
        resolve(order);
      };
      const deadline = setTimeout(give, LONGEST_HOLD).unref();
      this.waiting.set(transaction, give);
    });
  }
}
