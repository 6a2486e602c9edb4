import { BadGatewayException, BadRequestException, Body, Controller, HttpCode, Post } from '@nestjs/common';
import { z } from 'zod';
import { Fleet, replicaNamed, type Replica } from '../fleet.js';
import { savePrice, statusOf } from '../replica-client.js';
import type { Outcome } from '../timeline.js';
import { Turns } from '../turns.js';
import { formatPrice, parsePrice } from './money.js';
import { WriteWatcher } from './write-watcher.js';

const formSchema = z.strictObject({ replica: z.string(), price: z.string() });

@Controller('dashboard/price')
export class PriceController {
  constructor(
    private readonly fleet: Fleet,
    private readonly turns: Turns,
    private readonly watcher: WriteWatcher,
  ) {}

  @Post()
  @HttpCode(200)
  async save(@Body({ schema: formSchema }) { replica, price }: z.infer<typeof formSchema>): Promise<Outcome> {
    const priceCents = parsePrice(price);
    if (priceCents === undefined) {
      throw new BadRequestException('Write a price like 12.50 or 12,50, from 0 to 1000000. Nothing was saved.');
    }
    const writer = replicaNamed(this.fleet.replicas, replica);
    return this.turns.take(() => this.saveThrough(writer, priceCents));
  }

  private async saveThrough(replica: Replica, priceCents: number): Promise<Outcome> {
    // Asked first, because a suspended process would carry out the write when it wakes, long after the error.
    const status = await statusOf(replica);
    if (!status) throw new BadGatewayException(`Replica ${replica.name} did not answer. Nothing was saved.`);

    const { product, changed, delivered } = await savePrice(replica, priceCents);
    if (!changed) return { text: `The price was already ${formatPrice(priceCents)}.` };
    const text = `Price set to ${formatPrice(priceCents)} through replica ${replica.name}.`;
    return this.watcher.watch({ text, writer: { replica, status }, product, delivered });
  }
}
