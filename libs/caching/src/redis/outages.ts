import type { Reporter } from '../reporting/reporter.js';
import type { TimeProvider } from '../time/time-provider.js';

/** A refusal that has not recurred for this long is over, and is logged anew if it does. */
const REFUSAL_MEMORY = 60_000;
const MOST_REFUSALS = 16;

/** Logs trouble with a server when it starts and when it ends, however many partitions and calls meet it. */
export class Outages {
  private readonly affected: Map<string, Set<object>> = new Map<string, Set<object>>();
  /** When each was last seen, by `<server> <cause>`. The newest is last. */
  private readonly refusals: Map<string, number> = new Map<string, number>();

  constructor(
    private readonly reporter: Reporter,
    private readonly time: TimeProvider,
  ) {}

  begin(server: string, partition: object, cause: string): void {
    const partitions = this.affected.get(server) ?? new Set<object>();
    if (partitions.size === 0) {
      this.reporter.logger.warn(`Redis at ${server} is unavailable: ${cause}. The caches go on without it.`);
      this.reporter.emit({ type: 'connection', server, up: false, cause });
    }
    this.affected.set(server, partitions.add(partition));
  }

  /** `successor` is the server that has the partition now, which may be the same one. */
  end(server: string, partition: object, successor: string): void {
    const partitions = this.affected.get(server);
    if (!partitions?.delete(partition) || partitions.size > 0) return;
    this.affected.delete(server);
    const instead = successor === server ? '' : `, in place of ${server}`;
    this.reporter.logger.log(`Redis at ${successor} is available again${instead}.`);
    this.reporter.emit({ type: 'connection', server: successor, up: true });
  }

  refused(server: string, cause: string): void {
    const refusal = `${server} ${cause}`;
    const now = this.time.now();
    if (!(now - (this.refusals.get(refusal) ?? NaN) < REFUSAL_MEMORY)) {
      this.reporter.logger.warn(`Redis at ${server} refuses a command: ${cause}.`);
    }
    this.refusals.delete(refusal);
    this.refusals.set(refusal, now);
    if (this.refusals.size > MOST_REFUSALS) this.refusals.delete(this.refusals.keys().next().value as string);
  }

  recentRefusal(server: string): string | undefined {
    const since = this.time.now() - REFUSAL_MEMORY;
    const recent = [...this.refusals].findLast(([refusal, at]) => at > since && refusal.startsWith(`${server} `));
    return recent?.[0].slice(server.length + 1);
  }
}
