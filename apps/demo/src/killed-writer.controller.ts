import { ConflictException, Controller, HttpCode, Post } from '@nestjs/common';
import { replicaNamed } from '../../sample/src/dashboard/fleet.js';
import { anotherPrice, formatChange } from '../../sample/src/dashboard/price/money.js';
import { WriteWatcher } from '../../sample/src/dashboard/price/write-watcher.js';
import { answering, productOf } from '../../sample/src/dashboard/replica-client.js';
import type { Outcome } from '../../sample/src/dashboard/timeline.js';
import { beginPriceTransaction } from '../../sample/src/dashboard/transaction/price-transaction.js';
import { Turns } from '../../sample/src/dashboard/turns.js';
import { DemoFleet } from './demo-fleet.js';

/** Promise 9 of docs/guarantees.md. */
const DEAD_WRITER_BOUND = 10_000;

@Controller('faults/writer')
export class KilledWriterController {
  constructor(
    private readonly fleet: DemoFleet,
    private readonly turns: Turns,
    private readonly watcher: WriteWatcher,
  ) {}

  @Post()
  @HttpCode(200)
  show(): Promise<Outcome> {
    return this.turns.take(() => this.kill());
  }

  /** Kills a replica between its commit and the invalidations that should follow. */
  private async kill(): Promise<Outcome> {
    const replicas = await answering(this.fleet.replicas);
    const writer = replicas.slice(1).at(-1);
    if (!writer) throw new ConflictException('Only one replica answered, and this needs a survivor. Restart another.');
    const { name } = writer.replica;

    const { priceCents } = this.fleet.stored();
    const { product, delivered, end } = await beginPriceTransaction(writer.replica, anotherPrice(priceCents));
    // The update has emptied the cache. These reads put the old price back, as a shop's customers would.
    await Promise.all(replicas.map(({ replica }) => productOf(replica)));
    await end('commit-and-stall');
    await replicaNamed(this.fleet.replicas, name).kill();

    const text = `Replica ${name} committed a change ${formatChange(priceCents, product.priceCents)}, and was killed.`;
    return this.watcher.watch({ text, writer, product, delivered, bound: DEAD_WRITER_BOUND });
  }
}
