import { Unconfirmed } from '../redis/failures.js';
import type { Partition } from '../redis/partition.js';
import { SWEEP_LOCK } from '../redis/scripts/invalidation.lua.js';
import { type Operation, Operations } from '../redis/scripts/operations.js';

const KEYS_PER_SCAN = 1000;

/** Where a cache's entries are. */
interface Territory {
  readonly partitions: readonly Partition[];
  readonly scope: string;
  /** What stands between a partition's base and a key. */
  readonly infix: string;
  readonly pattern: string;
}

/** Gives back, in the background and in small steps, the memory of entries that `clear` or a tag has invalidated. */
export class Sweeper {
  private readonly emptying: Set<Partition> = new Set<Partition>();
  private sweeping: boolean = false;
  private sweepAgain: boolean = false;
  private recheck: NodeJS.Timeout | undefined;

  constructor(private readonly territory: Territory) {}

  async emptyTrash(partition: Partition): Promise<void> {
    if (this.emptying.has(partition)) return;
    this.emptying.add(partition);
    while ((await partition.call(Operations.emptyTrash, this.territory.scope, [])) === 1);
    this.emptying.delete(partition);
  }

  /** Runs the sweeps that Redis has marked as due. One that fails stays marked, and upkeep starts it again. */
  async sweep(): Promise<void> {
    this.sweepAgain = true;
    if (this.sweeping) return;
    this.sweeping = true;
    while (this.sweepAgain) {
      this.sweepAgain = false;
      await this.sweepMarked();
    }
    this.sweeping = false;
  }

  /** Applies an operation to each entry's key. Returns whether it reached them all. */
  async visit(
    operation: Operation,
    partitions: readonly Partition[] = this.territory.partitions,
    onProgress?: (partition: Partition) => void,
  ): Promise<boolean> {
    const wereUp = await Promise.all(partitions.map((partition) => partition.settled()));
    const homes = partitions.map(({ server }) => server);
    const complete = await Promise.all(
      [...new Set(homes)].map((server) =>
        this.visitServer(
          operation,
          partitions.filter((_, index) => homes[index] === server),
          onProgress,
        ),
      ),
    );
    return [...wereUp, ...complete].every(Boolean) && partitions.every(({ server }, index) => server === homes[index]);
  }

  private async sweepMarked(): Promise<void> {
    const { partitions, scope } = this.territory;
    const replies = await Promise.all(partitions.map((partition) => partition.call(Operations.beginSweep, scope, [])));
    const marks = new Map(
      partitions.flatMap((partition, index) => {
        const reply = replies[index];
        return Array.isArray(reply) ? [[partition, reply[0] as string] as const] : [];
      }),
    );
    const report = (partition: Partition, complete: boolean): void =>
      void partition.call(Operations.reportSweep, scope, [marks.get(partition) as string, Number(complete)]);
    const complete = await this.visit(Operations.sweep, [...marks.keys()], (partition) => report(partition, false));
    if (complete) for (const partition of marks.keys()) report(partition, true);
    // The process that is sweeping may die before it is done.
    if (replies.includes(1)) {
      clearTimeout(this.recheck);
      this.recheck = setTimeout(() => void this.sweep(), SWEEP_LOCK).unref();
    }
  }

  /** `SCAN` covers a whole server, so one pass serves all the partitions that it has. */
  private async visitServer(
    operation: Operation,
    partitions: readonly Partition[],
    onProgress: ((partition: Partition) => void) | undefined,
  ): Promise<boolean> {
    const { scope, infix, pattern } = this.territory;
    const [scanner] = partitions as [Partition];
    let cursor = '0';
    do {
      const page = await scanner.command('SCAN', [cursor, 'MATCH', pattern, 'COUNT', KEYS_PER_SCAN]);
      if (page instanceof Unconfirmed) return false;
      const [next, keys] = page as [string, string[]];
      const calls = keys.flatMap((key) => {
        const partition = partitions.find(({ keys: { base } }) => key.startsWith(base + infix));
        return partition?.call(operation, scope, [key.slice(partition.keys.base.length + infix.length)]) ?? [];
      });
      if ((await Promise.all(calls)).some((reply) => reply instanceof Unconfirmed)) return false;
      if (onProgress) partitions.forEach(onProgress);
      cursor = next;
    } while (cursor !== '0');
    return true;
  }
}
