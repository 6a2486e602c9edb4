import { type MarkName, parseMark } from '../../local/marks.js';
import { Partition } from '../../redis/partition/partition.js';
import type { RedisClient } from '../../redis/redis-client.js';
import { migrateFormatOne } from '../migration/format-one.js';
import { Backlog } from './backlog.js';

/**
 * For a process that disagrees with Redis on the partition count. It can deliver nothing itself, and the others would
 * serve old values until those expire. So what it owes also goes to their partitions, as the command would send it.
 */
export class Courier {
  private readonly backlog: Backlog = new Backlog(() => undefined);
  private readonly client: RedisClient;
  private readonly partitions: readonly Partition[];

  constructor(
    own: RedisClient,
    readonly count: string,
  ) {
    const client = (this.client = own.withCount(count));
    const open = (_: unknown, index: number): Partition => new Partition(client, index, migrateFormatOne);
    this.partitions = Array.from({ length: client.layout.partitions }, open);
  }

  carry(name: string, sparesEntry: boolean, fields?: readonly string[]): void {
    const { type, subject } = parseMark(name) as MarkName;
    const home = type === 'key' ? this.client.layout.partitionOf(subject) : undefined;
    for (const partition of home === undefined ? this.partitions : this.partitions.slice(home, home + 1))
      this.backlog.owe(partition, name, sparesEntry, fields);
  }

  close(): void {
    this.backlog.close();
    for (const partition of this.partitions) partition.close();
    this.client.close();
  }
}
