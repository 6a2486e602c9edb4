import { Controller, HttpCode, Post } from '@nestjs/common';
import { Fleet } from '../fleet.js';
import { anotherPrice, formatChange } from '../price/money.js';
import { WriteWatcher } from '../price/write-watcher.js';
import { answering } from '../replica-client.js';
import { Timeline, type Outcome } from '../timeline.js';
import { Turns } from '../turns.js';
import { judgeReads, readFrom } from './outside-reads.js';
import { beginPriceTransaction } from './price-transaction.js';

@Controller('dashboard/commit')
export class CommitController {
  constructor(
    private readonly fleet: Fleet,
    private readonly turns: Turns,
    private readonly timeline: Timeline,
    private readonly watcher: WriteWatcher,
  ) {}

  @Post()
  @HttpCode(200)
  show(): Promise<Outcome> {
    return this.turns.take(() => this.commit());
  }

  /** The reads before the commit also put the old price back into the cache, so the commit has to drop it again. */
  private async commit(): Promise<Outcome> {
    const replicas = await answering(this.fleet.replicas);
    const [writer] = replicas;
    const { priceCents } = this.fleet.stored();
    const { product, end } = await beginPriceTransaction(writer.replica, anotherPrice(priceCents));
    const reads = await readFrom(replicas);
    const { delivered } = await end('commit');

    const text = `Replica ${writer.replica.name} committed a change ${formatChange(priceCents, product.priceCents)}.`;
    const verdict = judgeReads(reads, product);
    if (verdict.standing !== 'kept') return this.timeline.add({ text, verdict });
    return this.watcher.watch({
      text: `${text} Before that, 0 of ${reads.length} reads saw it.`,
      writer,
      product,
      delivered,
    });
  }
}
