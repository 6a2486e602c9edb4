import { broken, excused, kept, pending, type Standing, type Verdict } from '../verdict.js';
import { listed, timeSpan } from '../words.js';

/** What became of a write's invalidation: Redis has it, it waits in the writer, or the writer died with it. */
export type Delivery = 'delivered' | 'waiting' | 'lost';

/** One read from a replica. Times are in milliseconds since the write. */
export interface Sighting {
  /** Absent if the replica did not answer. */
  revision?: number;
  askedAt: number;
  answeredAt: number;
  /** How much longer the copy that it served may live. */
  timeToLive?: number;
}

/** A replica's bar on the page. */
export interface CatchUp {
  replica: string;
  /** `skipped`: it went straight to a later change. `returned`: it was silent, and came back up to date. */
  state: 'waiting' | 'silent' | 'caught-up' | 'skipped' | 'returned';
  milliseconds: number;
  /** Absent where there is nothing to judge: a replica that is down serves no old price. */
  standing?: Standing;
}

interface Progress extends Omit<CatchUp, 'standing'> {
  /** When the last read that got the old price was sent. */
  staleAt?: number;
  timeToLive?: number;
}

/**
 * How one write has spread, and whether that kept the promise: once Redis has the invalidation, no replica serves the
 * old price for longer than `bound`. Only a read that was sent after that time and got the old price breaks it, so a
 * slow answer or a dead process does not.
 */
export class Spread {
  delivery: Delivery = 'waiting';
  private deadline: number = Infinity;
  private readonly replicas: Map<string, Progress>;

  constructor(
    names: readonly string[],
    private readonly writer: string,
    private readonly revision: number,
    private readonly bound: number,
  ) {
    this.replicas = new Map(names.map((replica) => [replica, { replica, state: 'waiting', milliseconds: 0 }]));
  }

  deliver(at: number): void {
    this.delivery = 'delivered';
    this.deadline = at + this.bound;
  }

  lose(): void {
    this.delivery = 'lost';
  }

  see(replica: string, { revision, askedAt, answeredAt, timeToLive }: Sighting): void {
    const progress = this.replicas.get(replica)!;
    if (revision !== undefined && revision < this.revision) {
      Object.assign(progress, { state: 'waiting', milliseconds: answeredAt, staleAt: askedAt, timeToLive });
    } else if (!this.hasReached(replica)) {
      progress.state = this.stateAfter(progress, revision);
      progress.milliseconds = answeredAt;
    }
  }

  hasReached(replica: string): boolean {
    const { state } = this.replicas.get(replica)!;
    return state !== 'waiting' && state !== 'silent';
  }

  catchUps(): CatchUp[] {
    return [...this.replicas.values()].map((progress) => {
      const { replica, state, milliseconds } = progress;
      return { replica, state, milliseconds, standing: this.standingOf(progress) };
    });
  }

  verdict(): Verdict {
    const allowed = timeSpan(this.bound);
    const late = this.namesOf((progress) => this.isLate(progress));
    if (late) return broken(`${late} served the old price for more than ${allowed}`);
    if (this.delivery !== 'delivered') return this.excuse();

    const behind = this.namesOf(({ state }) => state === 'waiting');
    if (behind) return pending(`${behind} to serve the new price`);
    const reached = this.namesOf(({ state }) => state === 'caught-up' || state === 'skipped');
    if (reached) return kept(`${reached} dropped the old price within the ${allowed} allowed`);
    return excused('no replica kept running, so there was nothing to time');
  }

  private excuse(): Verdict {
    const { writer } = this;
    const behind = [...this.replicas.values()].filter(({ state }) => state === 'waiting');
    const reason =
      this.delivery === 'lost'
        ? `${writer} died before Redis confirmed its invalidation, the order to drop old copies`
        : `${writer}’s invalidation, the order to drop old copies, is waiting for Redis`;
    if (behind.length === 0) return excused(`${reason}. No running replica is still behind this change`);
    if (this.delivery === 'waiting') {
      return excused(reason, `The ${timeSpan(this.bound)} start when ${writer} reaches Redis again.`);
    }
    const longest = Math.max(...behind.map(({ timeToLive }) => timeToLive ?? 0));
    const expiry = longest > 0 ? `expires, in ${timeSpan(longest)}` : 'expires';
    const cure = 'Save any price through a connected replica to cure it now.';
    return excused(reason, `The old price can stay until it ${expiry}. ${cure}`);
  }

  private stateAfter({ state }: Progress, revision: number | undefined): CatchUp['state'] {
    if (revision === undefined) return 'silent';
    if (state === 'silent') return 'returned';
    return revision === this.revision ? 'caught-up' : 'skipped';
  }

  private standingOf(progress: Progress): Standing | undefined {
    const { state, staleAt } = progress;
    if (this.isLate(progress)) return 'broken';
    if (state === 'silent' || state === 'returned') return undefined;
    if (state === 'waiting') return this.delivery === 'delivered' ? 'pending' : 'excused';
    return staleAt !== undefined && (staleAt > this.bound || this.delivery === 'lost') ? 'excused' : 'kept';
  }

  private isLate({ staleAt }: Progress): boolean {
    return staleAt !== undefined && staleAt > this.deadline;
  }

  private namesOf(matches: (progress: Progress) => boolean): string {
    return listed([...this.replicas.values()].filter(matches).map(({ replica }) => replica));
  }
}
