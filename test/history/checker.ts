/**
 * Holds a history against the first three promises, while it is being made.
 *
 * Everything runs in one process, so one counter of *ticks* orders all events, and all apps read one fake clock. No
 * verdict depends on how fast the machine is.
 *
 * A write *supersedes* a value that certainly came before it: a load that read the source before the write began, a
 * `set` that was over by then, or an earlier `set` by the same app. So two overlapping `set`s by two apps supersede
 * neither each other, whatever their versions, and the tiers only have to agree on one of them in the end.
 *
 * A call must not return a superseded value if, when the call began,
 * - the write was its own app's, and had resolved;
 * - its app had received the write;
 * - Redis had confirmed the write, and the answer can only have come from Redis; or
 * - Redis had confirmed the write at least the staleness bound ago.
 */

/** What the caches hold. It says where it came from. */
export interface Value {
  readonly cell: string;
  readonly version: number;
  readonly origin: 'load' | 'set';
  readonly app: number;
  /** When the source was read, or the `set` began. */
  readonly tick: number;
}

export interface Write {
  readonly method: string;
  readonly app: number;
  readonly began: number;
  resolved: number;
  /** What the call resolved with. */
  accepted: boolean | undefined;
  /** When it, or its retried invalidation, was known to be in Redis. */
  confirmed: number;
  confirmedAt: number;
  /** By app. */
  readonly received: (number | undefined)[];
}

export interface Read {
  readonly method: string;
  readonly app: number;
  readonly began: number;
  readonly beganAt: number;
  /** Set when the answer can only be from Redis: the earliest tick at which it may have been asked for. */
  readonly askedRedis?: number;
}

/** A cached value when the audit began to check it, with the recent writes of its cell. */
export interface Suspicion {
  readonly cell: Cell;
  readonly value: Value;
  readonly writes: readonly Write[];
  /** By the clock. */
  readonly at: number;
}

/** One key of a value cache, or one field of a hash: its version in the source of truth, and its recent writes. */
export class Cell {
  version = 0;
  writes: Write[] = [];
  /** Every write that has been dropped from `writes` was confirmed by this tick. */
  forgotten = 0;

  constructor(readonly name: string) {}
}

const MOST_VIOLATIONS = 100;
const MOST_WRITES_SHOWN = 8;

export class Checker {
  readonly violations: string[] = [];
  private readonly cells: Cell[] = [];
  private ticks = 0;
  /** Redis may have lost the writes that it confirmed after this tick. */
  private doubtedAfter = Infinity;

  constructor(
    private readonly now: () => number,
    private readonly stalenessBound: number,
  ) {}

  tick(): number {
    return ++this.ticks;
  }

  cell(name: string): Cell {
    const cell = new Cell(name);
    this.cells.push(cell);
    return cell;
  }

  load(cell: Cell, app: number): Value {
    return { cell: cell.name, version: cell.version, origin: 'load', app, tick: this.tick() };
  }

  /** Commits a new version of each cell to the source. The call that tells the cache must follow at once. */
  beginWrite(method: string, app: number, cells: readonly Cell[]): Write {
    const never = { resolved: Infinity, confirmed: Infinity, confirmedAt: Infinity };
    const write: Write = { method, app, began: this.tick(), accepted: undefined, received: [], ...never };
    for (const cell of cells) {
      cell.version++;
      cell.writes.push(write);
    }
    return write;
  }

  valueOf(write: Write, cell: Cell): Value {
    return { cell: cell.name, version: cell.version, origin: 'set', app: write.app, tick: write.began };
  }

  endWrite(write: Write, accepted: boolean): void {
    write.resolved = this.tick();
    write.accepted = accepted;
    if (accepted) this.confirm(write);
  }

  confirm(write: Write): void {
    write.confirmed = this.tick();
    write.confirmedAt = this.now();
  }

  /**
   * Redis is about to go back to how it was at `tick`, or later. A write that it loses binds its author and those who
   * received it all along, since they can tell. It binds the others again once its author is back.
   */
  doubtWritesAfter(tick: number): void {
    this.doubtedAfter = tick;
  }

  /** Every app has reached the new Redis. */
  endDoubt(): void {
    for (const write of new Set(this.cells.flatMap((cell) => cell.writes))) {
      if (write.confirmed > this.doubtedAfter && write.confirmed < Infinity) this.confirm(write);
    }
    this.doubtedAfter = Infinity;
  }

  judge(read: Read, cell: Cell, value: Value | undefined): void {
    if (value === undefined) return;
    if (value.cell !== cell.name) return this.report(`${read.method} of ${cell.name} gave ${JSON.stringify(value)}`);
    const { writes } = cell;
    const source = value.origin === 'set' ? writes.findLast((write) => write.began === value.tick) : undefined;
    const settled = value.origin === 'load' ? value.tick : (source?.confirmed ?? cell.forgotten);
    for (let index = writes.length - 1; index >= 0 && writes[index]!.began >= value.tick; index--) {
      const write = writes[index]!;
      const supersedes =
        write === source
          ? // An unconfirmed `set` is followed by its own removal. Of a batch, some keys may have been confirmed.
            write.accepted === false && write.method !== 'setMany' && write.confirmed < read.began
          : settled < write.began || (value.origin === 'set' && value.app === write.app);
      const broken = supersedes && this.promiseBinding(write, read);
      if (broken) return this.report(describe(broken, read, cell, value, write));
    }
  }

  /**
   * For when all is quiet. A tier may lack a value, but none may have another `set`, or a load of another version.
   * A first load is not announced, so after an eviction some tiers may have a new one while others keep what they had.
   */
  judgeAgreement(cell: Cell, values: readonly (Value | undefined)[]): void {
    const sets = new Set(values.flatMap((value) => (value?.origin === 'set' ? value.tick : [])));
    const loads = new Set(values.flatMap((value) => (value?.origin === 'load' ? value.version : [])));
    if (sets.size > 1 || loads.size > 1)
      this.report(`At rest, the tiers disagree on ${cell.name}: ${JSON.stringify(values)}`);
  }

  /**
   * Says whether a mismatch was right. That takes a write which the entry had missed, and no such write may have been
   * invalidated in time. One was not if Redis lacked it for the whole bound, or if another app's older `set` may have come last.
   */
  judgeMismatch(what: string, suspicions: readonly Suspicion[]): boolean {
    const missed = suspicions.flatMap(({ cell, value, writes, at }) => {
      const source = writes.find((write) => write.began === value.tick);
      const isRival = (write: Write) => source && source.app !== write.app && source.confirmed > write.began;
      return writes
        .filter((write) => write.began > value.tick)
        .map((write) => ({
          cell,
          write,
          at,
          isInTime: write.confirmedAt < at + this.stalenessBound && !isRival(write),
        }));
    });
    const [wrong] = missed.filter(({ isInTime }) => isInTime);
    if (missed.length === 0) this.report(`A false mismatch: ${what}, though it had missed no write.`);
    else if (wrong) {
      const { cell, write, at } = wrong;
      this.report(
        `A false mismatch: ${what}, though Redis had ${write.method} of ${cell.name} on app ${write.app} ` +
          `(tick ${write.began}) ${write.confirmedAt - at} ms after the check began.`,
      );
    }
    return missed.length > 0 && !wrong;
  }

  report(violation: string): void {
    if (this.violations.length < MOST_VIOLATIONS) this.violations.push(violation);
  }

  /** Drops the writes that a later one, which binds everybody, stands for. */
  forgetOldWrites(): void {
    const longAgo = this.now() - this.stalenessBound;
    for (const cell of this.cells) {
      const binding = cell.writes.findLast((write) => write.confirmedAt <= longAgo && this.isSafe(write));
      if (!binding) continue;
      cell.writes = cell.writes.filter((write) => {
        if (write.confirmed < binding.began) cell.forgotten = Math.max(cell.forgotten, write.confirmed);
        return write.confirmed > binding.began;
      });
    }
  }

  private isSafe(write: Write): boolean {
    return write.confirmed <= this.doubtedAfter;
  }

  private promiseBinding(write: Write, read: Read): string | undefined {
    if (write.app === read.app && write.resolved < read.began) return "Promise 3, the app's own write had resolved";
    if (write.accepted && (write.received[read.app] ?? Infinity) < read.began) {
      return 'Promise 1, the app had received the invalidation';
    }
    if (!this.isSafe(write)) return undefined;
    if (write.confirmed < (read.askedRedis ?? 0)) return 'Promise 1, Redis held a superseded value';
    if (read.beganAt >= write.confirmedAt + this.stalenessBound) return 'Promise 2, the staleness bound had passed';
    return undefined;
  }
}

function describe(broken: string, read: Read, cell: Cell, value: Value, write: Write): string {
  const since = cell.writes.filter(({ began }) => began >= value.tick).slice(0, MOST_WRITES_SHOWN);
  return [
    `${broken}: ${read.method} of ${cell.name} on app ${read.app} (tick ${read.began}) gave version ${value.version}, ` +
      `from a ${value.origin} on app ${value.app} (tick ${value.tick}), ` +
      `after ${write.method} on app ${write.app} (tick ${write.began}).`,
    ...[...new Set([...since, write])].map(
      ({ method, app, began, resolved, accepted, confirmed, confirmedAt, received }) =>
        `  ${method} on app ${app}: began ${began}, resolved ${accepted} ${resolved}, ` +
        `confirmed ${confirmed} (${read.beganAt - confirmedAt} ms before the call), received [${received.join()}]`,
    ),
  ].join('\n');
}
