import { type Mark, parseMark } from '../../local/marks.js';
import type { QueueBudget } from '../../redis/partition/queue-budget.js';
import { performance } from '../../time/real-time.js';

/** A queue that gets through this many turns in a `timeout` is long, but not slow, and nothing in it is overdue. */
const BRISK_TURNS = 1024;

/** The calls that wait for one key, or for all. */
class Lane {
  /** Settles when the last call has had its turn. */
  last: Promise<unknown> | undefined;
  /** How long its turns have taken. */
  delay: number = 0;
  turnBegan: number = 0;
}

/**
 * Keeps one cache's calls in call order around those that may take several round trips. A call waits only while such a
 * call is ahead of it on its key. One without a key waits for all of them, and all later calls wait for it.
 */
export class Turns {
  private readonly lanes: Map<string, Lane> = new Map();
  private readonly forAll: Lane = new Lane();
  /** The lanes that have got a call since the last one without a key. */
  private readonly recent: Set<Lane> = new Set();

  constructor(
    private readonly cache: string,
    /** Those of the app's caches that are not idle. */
    private readonly busy: Map<string, Turns>,
    private readonly budget: QueueBudget,
    private readonly timeout: number,
  ) {}

  private get isIdle(): boolean {
    return this.lanes.size === 0 && this.forAll.last === undefined;
  }

  /** Settles when the calls that are ahead of a new one have had their turns. It holds no later call up. */
  ahead(id?: string): Promise<unknown> | undefined {
    if (this.isIdle) return undefined;
    if (id === undefined) return Promise.all([this.forAll, ...this.recent].flatMap(({ last }) => last ?? []));
    const lane = this.lanes.get(id);
    return (lane && this.recent.has(lane) ? lane : this.forAll).last;
  }

  /** Whether a change of one of these marks, of any cache, may still be waiting. */
  holdBack(marks: readonly Mark[]): boolean {
    const isHeldBack = (mark: Mark): unknown => {
      const { cache = '', type, subject } = parseMark(mark) ?? {};
      const turns = this.busy.get(cache);
      return turns && (type === 'any' || (type === 'key' ? turns.ahead(subject) : turns.forAll.last));
    };
    return this.busy.size > 0 && marks.some(isHeldBack);
  }

  /**
   * With `holds`, later calls wait until it has ended, and not only until it has been sent. Such a call is to give up at
   * once if it is overdue, which keeps the wait of all behind it near `timeout`.
   */
  take<T>(
    id: string | undefined,
    call: (isOverdue: boolean) => Promise<T>,
    characters: number = 0,
    holds: boolean = false,
  ): Promise<T> {
    const before = this.ahead(id);
    if (!before && !holds) return call(false);
    const lane = this.enter(id);
    const delay = (): number => lane.delay + this.forAll.delay;
    const dueBy = delay() + this.timeout;
    // In an array, so that the promise of having started does not wait for the result.
    const start = (): readonly [Promise<T>] => {
      this.budget.spend(-1, -characters);
      return [call(delay() > dueBy)];
    };
    this.budget.spend(1, characters);
    const started = before ? before.then(start) : Promise.resolve(start());
    const result = started.then(([pending]) => pending);
    const end = (): void => this.end(id, lane, turn);
    const turn: Promise<unknown> = (lane.last = (holds ? result : started).then(end, end));
    return result;
  }

  async idle(): Promise<void> {
    while (!this.isIdle) await this.ahead();
  }

  private enter(id: string | undefined): Lane {
    const lane = id === undefined ? this.forAll : (this.lanes.get(id) ?? new Lane());
    this.busy.set(this.cache, this);
    if (!lane.last) lane.turnBegan = performance.now();
    if (id === undefined) this.recent.clear();
    else {
      this.lanes.set(id, lane);
      this.recent.add(lane);
    }
    return lane;
  }

  private end(id: string | undefined, lane: Lane, turn: Promise<unknown>): void {
    const now = performance.now();
    // One slow turn makes no call overdue: it may be a large transfer, or this process may have stalled.
    lane.delay += Math.max(0, Math.min(now - lane.turnBegan, this.timeout / 3) - this.timeout / BRISK_TURNS);
    lane.turnBegan = now;
    if (lane.last !== turn) return;
    lane.last = undefined;
    this.recent.delete(lane);
    if (id !== undefined) this.lanes.delete(id);
    if (this.isIdle) this.busy.delete(this.cache);
  }
}
