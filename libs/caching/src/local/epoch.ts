/**
 * A stretch of a partition's stream without a gap. Each L1 copy and each call under way belongs to one, so ending it
 * voids them all in one step.
 */
export class Epoch {
  ended: boolean = false;
  /** Every invalidation from before this time has been applied. */
  caughtUpAt: number = -Infinity;

  /** Until this time, every invalidation that is more than a poll old has been applied. */
  constructor(public currentUntil: number = -Infinity) {}

  end(): this {
    this.ended = true;
    this.currentUntil = -Infinity;
    return this;
  }

  /** Whether something whose read or load began at `began` may still be served. A clock that went back says no. */
  vouchesFor(began: number, now: number, limitWhileBehind: number): boolean {
    return now < this.currentUntil || (!this.ended && now >= began && now - began < limitWhileBehind);
  }
}
