import type { CacheEvent } from 'nestjs-coherent-cache';
import type { Checker, Write } from './checker.js';
import { layoutOf, RECEIPTS, type Member } from './fleet.js';

const MOST_AWAITED = 8_192;

/**
 * Tells which writes an app has received. An invalidation event names only a key, so a write is followed by the removal
 * of a key that is used just once, in the same partition. Calls keep their order, and so does the stream: an app that
 * hears of that key has had the write, usually in the same stream entry.
 */
export class Receipts {
  private readonly awaited = Array.from<{ serial: number; write: Write } | undefined>({ length: MOST_AWAITED });
  private readonly layout: ReturnType<typeof layoutOf>;
  private serial = 0;

  constructor(
    private readonly checker: Checker,
    partitions: number,
  ) {
    this.layout = layoutOf(partitions);
  }

  partitionOf(key: string): number {
    return this.layout.partitionOf(key);
  }

  request({ app }: Member, write: Write, partition: number): void {
    const serial = ++this.serial;
    let salt = 0;
    while (this.partitionOf(`${serial}-${salt}`) !== partition) salt++;
    this.awaited[serial % MOST_AWAITED] = { serial, write };
    void app.cache(RECEIPTS).remove(`${serial}-${salt}`);
  }

  /** Whether the event was a receipt. */
  hear(app: number, event: CacheEvent): boolean {
    if (event.type !== 'invalidation' || event.cache !== RECEIPTS || event.key === undefined) return false;
    const serial = Number.parseInt(event.key);
    const awaited = this.awaited[serial % MOST_AWAITED];
    if (awaited?.serial === serial) awaited.write.received[app] ??= this.checker.tick();
    return true;
  }
}
