import { CacheArgumentError } from '../errors.js';
import { type Duration, parseDuration } from '../options/duration.js';
import { TimeProvider, type Timer } from '../time/time-provider.js';

interface PendingTimer {
  readonly due: number;
  readonly callback: () => void;
}

/** A clock that moves only when told to, and drives the library's timers as it goes. */
export class FakeTimeProvider extends TimeProvider {
  // Timers count elapsed time, as the system's do, so setting the clock does not move them.
  private elapsed: number = 0;
  private origin: number = 0;
  private readonly timers: Set<PendingTimer> = new Set();

  /** The default start is fixed, so that a test gives the same result on every run. */
  constructor(start: Date | number = Date.UTC(2025, 0, 1)) {
    super();
    this.setTime(start);
  }

  now(): number {
    return this.origin + this.elapsed;
  }

  override monotonic(): number {
    return this.elapsed;
  }

  override schedule(delay: number, callback: () => void): Timer {
    const timer: PendingTimer = { due: this.elapsed + Math.max(delay, 0), callback };
    this.timers.add(timer);
    return { cancel: (): void => void this.timers.delete(timer) };
  }

  /** Moves forward and fires the timers that fall due, in order, each with `now()` at its own time. */
  advance(duration: Duration): void {
    const step = duration === 0 ? 0 : parseDuration(duration, 'duration');
    if (step === Infinity) throw new CacheArgumentError('duration must be finite.');
    const end = this.elapsed + step;
    for (let timer = this.firstDue(end); timer; timer = this.firstDue(end)) {
      this.timers.delete(timer);
      this.elapsed = timer.due;
      timer.callback();
    }
    this.elapsed = Math.max(this.elapsed, end);
  }

  /** Steps the clock back or forward, as a time server would. No timer fires, and none is delayed. */
  setTime(time: Date | number): void {
    if (!Number.isFinite(Number(time))) throw new CacheArgumentError('time must be a Date or epoch milliseconds.');
    this.origin = Number(time) - this.elapsed;
  }

  private firstDue(end: number): PendingTimer | undefined {
    let first: PendingTimer | undefined;
    for (const timer of this.timers) {
      if (timer.due <= end && (!first || timer.due < first.due)) first = timer;
    }
    return first;
  }
}
