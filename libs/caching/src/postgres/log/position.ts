/** A place in a log: all that this snapshot shows has been read. IDs from a sequence would commit out of order. */
export class Position {
  /** No transaction from this one on had ended. */
  private readonly end: bigint;
  private readonly running: readonly string[];

  /** `snapshot` is the text of a `pg_snapshot`. */
  constructor(
    readonly log: string,
    readonly snapshot: string,
  ) {
    const [, end, running] = snapshot.split(':') as [string, string, string];
    this.end = BigInt(end);
    this.running = running === '' ? [] : running.split(',');
  }

  /** For text that comes from Redis, and goes into SQL. */
  static parse(log: string = '', snapshot: string = ''): Position | undefined {
    return /^\d+:\d+:(?:\d+(?:,\d+)*)?$/.test(snapshot) ? new Position(log, snapshot) : undefined;
  }

  isBefore(other: Position): boolean {
    return this.end < other.end || (this.end === other.end && this.running.length > other.running.length);
  }

  /** Whether a transaction with an ID below `limit` has ended between here and `later`. */
  seesEndBelow(limit: bigint, later: Position): boolean {
    return this.end < limit || this.running.some((id) => BigInt(id) < limit && !later.running.includes(id));
  }
}
