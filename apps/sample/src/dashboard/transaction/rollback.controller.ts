import { Controller, HttpCode, Post } from '@nestjs/common';
import { Fleet } from '../fleet.js';
import { formatPrice } from '../price/money.js';
import { answering } from '../replica-client.js';
import { Timeline, type Outcome } from '../timeline.js';
import { Turns } from '../turns.js';
import { listed } from '../words.js';
import { judgeReads, readFrom } from './outside-reads.js';
import { beginPriceTransaction } from './price-transaction.js';

@Controller('dashboard/rollback')
export class RollbackController {
  constructor(
    private readonly fleet: Fleet,
    private readonly turns: Turns,
    private readonly timeline: Timeline,
  ) {}

  @Post()
  @HttpCode(200)
  show(): Promise<Outcome> {
    return this.turns.take(() => this.rollBack());
  }

  /** Reads from every replica while a price is uncommitted, and again after its rollback. */
  private async rollBack(): Promise<Outcome> {
    const replicas = await answering(this.fleet.replicas);
    const [{ replica: writer }] = replicas;
    // A plain mistake, which the viewer cannot confuse with a price that another showing commits.
    const mistake = this.fleet.stored().priceCents === 1 ? 0 : 1;
    const { product: uncommitted, end } = await beginPriceTransaction(writer, mistake);
    const during = await readFrom(replicas);
    await end('rollback');
    const reads = [...during, ...(await readFrom(replicas))];

    const served = listed([...new Set(reads.map(({ priceCents }) => formatPrice(priceCents)))]);
    return this.timeline.add({
      text:
        `Replica ${writer.name} read ${formatPrice(uncommitted.priceCents)} inside its transaction, and rolled back.` +
        (served && ` Everyone else got ${served}.`),
      verdict: judgeReads(reads, uncommitted),
    });
  }
}
