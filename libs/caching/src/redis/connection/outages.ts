import { Subject } from 'rxjs';
import type { Reporter } from '../../reporting/reporter.js';
import { performance } from '../../time/real-time.js';
import type { TimeProvider } from '../../time/time-provider.js';

/** A refusal that has not recurred for this long is over, and is logged anew if it does. */
const REFUSAL_MEMORY = 60_000;
/** In real time, after the last call that was refused or timed out. */
const DEGRADED_FOR = 2000;
const MOST_REFUSALS = 16;
/** Starts a cause that the server itself has given. */
const ERROR_CODE = /^[A-Z]{3,}(?= )/;

interface Incident {
  readonly partitions: Set<number>;
  readonly codes: Set<string>;
}

/** Logs trouble with a server when it starts and when it ends, however many partitions and calls meet it. */
export class Outages {
  /** Emits when a server refuses a command for lack of memory. */
  readonly full$: Subject<void> = new Subject<void>();

  private readonly outages: Map<string, Incident> = new Map();
  /** When each was last seen, by `<server> <reason>: <cause>`. The newest is last. */
  private readonly refusals: Map<string, number> = new Map<string, number>();
  private readonly degradedUntil: Map<string, number> = new Map();

  constructor(
    private readonly reporter: Reporter,
    private readonly time: TimeProvider,
  ) {}

  report(server: string, partition: number, cause: string): void {
    const outage = this.outages.get(server) ?? { partitions: new Set<number>(), codes: new Set<string>() };
    const isNew = outage.partitions.size === 0;
    // A closed connection may turn out to be a changed password, and then that is the line to read.
    const code = ERROR_CODE.exec(cause)?.[0];
    if (isNew || (code && !outage.codes.has(code))) {
      this.reporter.logger.warn(`Redis at ${server} is unavailable: ${cause}. The caches go on without it.`);
    }
    if (code) outage.codes.add(code);
    outage.partitions.add(partition);
    this.outages.set(server, outage);
    if (isNew) this.reporter.emit({ type: 'connection', server, up: false, cause });
  }

  /** `successor` is the server that has the partition now, which may be the same one. */
  end(server: string, partition: number, successor: string): void {
    const partitions = this.outages.get(server)?.partitions;
    if (!partitions?.delete(partition) || partitions.size > 0) return;
    this.outages.delete(server);
    const instead = successor === server ? '' : `, in place of ${server}`;
    this.reporter.logger.log(`Redis at ${successor} is available again${instead}.`);
    this.reporter.emit({ type: 'connection', server: successor, up: true });
  }

  /** Trouble of a server that still answers. With `affectsCalls`, it counts as degraded for a moment. */
  impaired(server: string, kind: 'refused' | 'slow', cause: string, affectsCalls: boolean): void {
    const reason = kind === 'refused' && /\bOOM\b|out of memory/i.test(cause) ? 'full' : kind;
    const refusal = `${server} ${reason}: ${cause}`;
    const now = this.time.now();
    if (!(now - (this.refusals.get(refusal) ?? NaN) < REFUSAL_MEMORY)) {
      this.reporter.logger.warn(
        `Redis at ${server} ${reason === 'refused' ? 'refuses a command' : `is ${reason}`}: ${cause}.`,
      );
    }
    this.refusals.delete(refusal);
    this.refusals.set(refusal, now);
    if (this.refusals.size > MOST_REFUSALS) this.refusals.delete(this.refusals.keys().next().value as string);
    if (affectsCalls) this.degradedUntil.set(server, performance.now() + DEGRADED_FOR);
    if (reason === 'full') this.full$.next();
  }

  isDegraded(server: string): boolean {
    return performance.now() < (this.degradedUntil.get(server) ?? 0);
  }

  recentRefusal(server: string): string | undefined {
    const since = this.time.now() - REFUSAL_MEMORY;
    const recent = [...this.refusals].findLast(([refusal, at]) => at > since && refusal.startsWith(`${server} `));
    return recent?.[0].slice(server.length + 1);
  }
}
