import { Controller, HttpCode, Post } from '@nestjs/common';
import type { Product } from '../../catalogue/product.js';
import { Fleet, SHOWN_ID, type Replica } from '../fleet.js';
import { anotherPrice, formatChange, formatPrice } from '../price/money.js';
import { WriteWatcher } from '../price/write-watcher.js';
import { answering, pageOf, savePrice } from '../replica-client.js';
import type { Outcome } from '../timeline.js';
import { Turns } from '../turns.js';

@Controller('dashboard/derived')
export class DerivedController {
  constructor(
    private readonly fleet: Fleet,
    private readonly turns: Turns,
    private readonly watcher: WriteWatcher,
  ) {}

  @Post()
  @HttpCode(200)
  show(): Promise<Outcome> {
    return this.turns.take(() => this.follow());
  }

  /** Changes the price alone, and times how soon each replica's catalogue page has it. */
  private async follow(): Promise<Outcome> {
    const replicas = await answering(this.fleet.replicas);
    const [writer] = replicas;
    // Every replica caches the page first, or there would be nothing to invalidate.
    const [before] = await Promise.all(replicas.map(({ replica }) => pageOf(replica)));

    const { priceCents } = this.fleet.stored();
    const { product, changed, delivered } = await savePrice(writer.replica, anotherPrice(priceCents));
    if (!changed) return { text: `The price was already ${formatPrice(product.priceCents)}.` };

    const text = `Replica ${writer.replica.name} changed the price ${formatChange(priceCents, product.priceCents)}.`;
    // The totals join the text when the first new page is seen, however long a slow Redis takes over it.
    const look = async (replica: Replica): Promise<Product | undefined> => {
      const page = await pageOf(replica);
      const shown = page?.products.find(({ id }) => id === SHOWN_ID);
      if (before && page && shown?.revision === product.revision) {
        entry.text = `${text} The page’s total went ${formatChange(before.totalCents, page.totalCents)}.`;
      }
      return shown;
    };
    const entry = this.watcher.watch({ text, writer, product, delivered, subject: { name: 'page', look } });
    return entry;
  }
}
