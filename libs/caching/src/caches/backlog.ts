import type { Reply } from '../redis/batch.js';
import { Unconfirmed } from '../redis/failures.js';
import type { Partition } from '../redis/partition.js';
import { retryUntilDone } from '../redis/retries.js';
import { Record } from '../topics/records.js';

/** A cache's undelivered invalidations collapse into a `clear` beyond this many. */
const MOST_UNDELIVERED = 10_000;

/** One partition's share, as stream records. The number tells a record that was added again from its earlier self. */
interface Lane {
  readonly records: Map<string, number>;
  delivery: Promise<void> | undefined;
  retrying: boolean;
}

/** Invalidations that Redis has not confirmed. They are retried until it has, and Redis is not trusted meanwhile. */
export class Backlog {
  size: number = 0;

  private readonly lanes: Map<Partition, Lane> = new Map<Partition, Lane>();
  private readonly lifetime: AbortController = new AbortController();
  private serial: number = 0;

  constructor(private readonly send: (partition: Partition, record: string) => Promise<Reply>) {}

  add(partition: Partition, record: string): void {
    if (this.lifetime.signal.aborted) return;
    const lane = this.lanes.get(partition) ?? {
      records: new Map<string, number>(),
      delivery: undefined,
      retrying: false,
    };
    const { records } = lane;
    this.lanes.set(partition, lane);
    const collapses = record === Record.clear || (this.size >= MOST_UNDELIVERED && !records.has(record));
    this.size -= records.size;
    if (collapses) records.clear();
    records.set(collapses ? Record.clear : record, ++this.serial);
    this.size += records.size;
    if (!lane.retrying) void this.retry(partition, lane);
  }

  /** Whether what Redis holds for this key, with these tags, may be what an invalidation is yet to remove. */
  covers(partition: Partition, id: string, tags: readonly string[]): boolean {
    const records = this.size === 0 ? undefined : this.lanes.get(partition)?.records;
    if (!records) return false;
    return (
      records.has(Record.key + id) || records.has(Record.clear) || tags.some((tag) => records.has(Record.tag + tag))
    );
  }

  /** Sends what is waiting now. Called before each write too, so that an old invalidation does not undo a new value. */
  deliver(partition: Partition): Promise<void> | undefined {
    const lane = this.size === 0 || partition.isDown ? undefined : this.lanes.get(partition);
    if (!lane || lane.records.size === 0) return undefined;
    return (lane.delivery ??= this.sendAll(partition, lane).finally(() => (lane.delivery = undefined)));
  }

  /** One last try on each partition, once it is up. */
  async finish(comesUp: (partition: Partition) => Promise<unknown>): Promise<void> {
    const lanes = [...this.lanes].filter(([, { records }]) => records.size > 0);
    await Promise.all(
      lanes.map(async ([partition, lane]) => {
        await comesUp(partition);
        await lane.delivery;
        await this.deliver(partition);
      }),
    );
  }

  close(): void {
    this.lifetime.abort();
  }

  private async sendAll(partition: Partition, { records }: Lane): Promise<void> {
    await Promise.all(
      [...records].map(async ([record, serial]) => {
        const reply = await this.send(partition, record);
        if (reply instanceof Unconfirmed || records.get(record) !== serial) return;
        records.delete(record);
        this.size--;
      }),
    );
  }

  private async retry(partition: Partition, lane: Lane): Promise<void> {
    lane.retrying = true;
    const attempt = async (): Promise<void> => {
      await this.deliver(partition);
      lane.retrying = lane.records.size > 0;
      if (lane.retrying) throw new Error('undelivered');
    };
    await retryUntilDone()
      .execute(attempt, this.lifetime.signal)
      .catch(() => undefined);
  }
}
