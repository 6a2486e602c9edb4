import type { Reply } from '../redis/batch.js';
import { Unconfirmed } from '../redis/failures.js';
import type { Partition } from '../redis/partition.js';
import { retryUntilDone } from '../redis/retries.js';
import { RecordType } from '../topics/records.js';

/** A cache's undelivered invalidations collapse into a `clear` beyond this many. */
const MOST_UNDELIVERED = 10_000;

/** One partition's share, as stream records. The number tells a record that was added again from its earlier self. */
interface Lane {
  readonly records: Map<string, number>;
  /** Those that are not on their way. */
  readonly unsent: Set<string>;
  /** Settles when all that are on their way have been answered. */
  delivery: Promise<unknown>;
  retrying: boolean;
}

/** Invalidations that Redis has not confirmed. They are retried until it has, and Redis is not trusted meanwhile. */
export class Backlog {
  size: number = 0;

  private readonly lanes: Map<Partition, Lane> = new Map<Partition, Lane>();
  private readonly shutdown: AbortController = new AbortController();
  private serial: number = 0;

  constructor(private readonly send: (partition: Partition, record: string) => Promise<Reply>) {}

  add(partition: Partition, record: string): void {
    if (this.shutdown.signal.aborted) return;
    const lane = this.lanes.get(partition) ?? {
      records: new Map<string, number>(),
      unsent: new Set<string>(),
      delivery: Promise.resolve(),
      retrying: false,
    };
    const { records, unsent } = lane;
    this.lanes.set(partition, lane);
    const collapses = record === RecordType.clear || (this.size >= MOST_UNDELIVERED && !records.has(record));
    this.size -= records.size;
    if (collapses) for (const collection of [records, unsent]) collection.clear();
    const owed = collapses ? RecordType.clear : record;
    records.set(owed, ++this.serial);
    unsent.add(owed);
    this.size += records.size;
    if (!lane.retrying) void this.retry(partition, lane);
  }

  /** Whether what Redis holds for this key, with these tags, may be what an invalidation is yet to remove. */
  covers(partition: Partition, id: string, tags: readonly string[]): boolean {
    const records = this.size === 0 ? undefined : this.lanes.get(partition)?.records;
    if (!records) return false;
    return (
      records.has(RecordType.key + id) ||
      records.has(RecordType.clear) ||
      tags.some((tag) => records.has(RecordType.tag + tag))
    );
  }

  /** Sends what is waiting now. Called before each write too, so that an old invalidation does not undo a new value. */
  deliver(partition: Partition): void {
    const lane = partition.isDown ? undefined : this.lanes.get(partition);
    if (!lane || lane.unsent.size === 0) return;
    const records = [...lane.unsent];
    lane.unsent.clear();
    // Replies come in order, so the newest delivery is the last to settle.
    lane.delivery = Promise.all(records.map((record) => this.deliverOne(partition, lane, record)));
  }

  /** One last try on each partition, once it is up. */
  async finish(comesUp: (partition: Partition) => Promise<unknown>): Promise<void> {
    const lanes = [...this.lanes].filter(([, { records }]) => records.size > 0);
    await Promise.all(
      lanes.map(async ([partition, lane]) => {
        await comesUp(partition);
        this.deliver(partition);
        await lane.delivery;
      }),
    );
  }

  close(): void {
    this.shutdown.abort();
  }

  private async deliverOne(partition: Partition, { records, unsent }: Lane, record: string): Promise<void> {
    const serial = records.get(record);
    const reply = await this.send(partition, record);
    if (records.get(record) !== serial) return;
    if (reply instanceof Unconfirmed) unsent.add(record);
    else this.size -= Number(records.delete(record));
  }

  private async retry(partition: Partition, lane: Lane): Promise<void> {
    lane.retrying = true;
    const attempt = async (): Promise<void> => {
      this.deliver(partition);
      await lane.delivery;
      lane.retrying = lane.records.size > 0;
      if (lane.retrying) throw new Error('undelivered');
    };
    await retryUntilDone()
      .execute(attempt, this.shutdown.signal)
      .catch(() => undefined);
  }
}
