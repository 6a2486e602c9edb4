import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import type { Product, ProductUpdate } from '../../catalogue/product.js';
import type { Lifetimes } from '../../status/status.interface.js';
import { Fleet, type Replica } from '../fleet.js';
import { lifetimesOf, productOf, statusOf, type Answering } from '../replica-client.js';
import { Timeline, type Entry } from '../timeline.js';
import { Spread } from './spread.js';

/** Promise 2 of docs/guarantees.md. */
const STALENESS_BOUND = 6000;
const LONGEST_PAUSE = 500;

/** Where a write should show. */
export interface Subject {
  name: keyof Lifetimes;
  /** The product as a replica serves it there, or `undefined` if it does not answer. */
  look: (replica: Replica) => Promise<Product | undefined>;
}

export interface Write extends Pick<ProductUpdate, 'product' | 'delivered'> {
  text: string;
  /** As it answered before the write. */
  writer: Answering;
  /** How long the old price may be served. */
  bound?: number;
  subject?: Subject;
}

interface Watch {
  write: Write;
  entry: Entry;
  spread: Spread;
  elapsed: () => number;
}

const PRODUCT: Subject = { name: 'product', look: productOf };

/** Puts a write on the timeline, and keeps its bars and verdict up to date while it spreads. */
@Injectable()
export class WriteWatcher {
  constructor(
    private readonly fleet: Fleet,
    private readonly timeline: Timeline,
  ) {}

  watch(write: Write): Entry {
    const { text, writer, product, delivered, bound = STALENESS_BOUND } = write;
    const names = this.fleet.replicas.map(({ name }) => name);
    const spread = new Spread(names, writer.replica.name, product.revision, bound);
    if (delivered) spread.deliver(0);
    else if (!writer.replica.alive) spread.lose();

    const start = performance.now();
    const entry = this.timeline.add({ text, catchUps: spread.catchUps(), verdict: spread.verdict() });
    const watch: Watch = { write, entry, spread, elapsed: () => performance.now() - start };
    for (const replica of this.fleet.replicas) void this.repeat(watch, () => this.lookAt(replica, watch));
    if (spread.delivery === 'waiting') void this.repeat(watch, () => this.checkDelivery(watch));
    return entry;
  }

  /** Gives whether there is no more to see. */
  private async lookAt(replica: Replica, { write, spread, elapsed }: Watch): Promise<boolean> {
    const { product, subject = PRODUCT } = write;
    const askedAt = elapsed();
    const served = await subject.look(replica);
    const answeredAt = elapsed();
    const lifetimes = spread.delivery === 'lost' ? await lifetimesOf(replica) : undefined;
    const timeToLive = lifetimes?.[subject.name];
    spread.see(replica.name, { revision: served?.revision, askedAt, answeredAt, timeToLive });
    // While Redis still has the old price, a replica that has read the new one from the database can fall back.
    const canFallBack = spread.delivery !== 'delivered' && this.fleet.stored().revision === product.revision;
    return spread.hasReached(replica.name) && !canFallBack;
  }

  /** Gives whether the invalidation has stopped waiting. */
  private async checkDelivery({ write: { writer }, entry, spread, elapsed }: Watch): Promise<boolean> {
    const status = await statusOf(writer.replica);
    if (status ? status.pid !== writer.status.pid : !writer.replica.alive) {
      spread.lose();
    } else if (status?.undeliveredInvalidations === 0) {
      spread.deliver(elapsed());
      entry.note =
        'The invalidation had to wait for Redis, and has since been delivered. The time allowed ran from then.';
    }
    return spread.delivery !== 'waiting';
  }

  /** Repeats a step until it is done or the entry has left the timeline. */
  private async repeat({ entry, spread, elapsed }: Watch, step: () => Promise<boolean>): Promise<void> {
    while (this.timeline.holds(entry)) {
      const done = await step();
      entry.catchUps = spread.catchUps();
      entry.verdict = spread.verdict();
      if (done) return;
      // Pausing for a twentieth of the time so far keeps the figure within 5% and the load light.
      await sleep(Math.min(elapsed() / 20, LONGEST_PAUSE), undefined, { ref: false });
    }
  }
}
