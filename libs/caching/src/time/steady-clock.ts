import * as realTime from './real-time.js';
import { scheduleOn, TimeProvider, type Timer } from './time-provider.js';

/** Two clocks that tick apart differ by up to this much without any step. */
const TOLERANCE = 20;

/**
 * The app's clock without its steps back, which would stretch every lifetime and deadline. A step forward counts as time
 * that has passed: it can only end things early, and is all that shows of a machine's sleep.
 */
export class SteadyClock extends TimeProvider {
  /** How far the app's clock has been set back in all. A date is a time of this clock, less that. */
  private setBack: number = 0;
  private lastDate: number = -Infinity;
  /** The furthest that this clock has been ahead of the monotonic one. */
  private lead: number = -Infinity;

  constructor(private readonly source: TimeProvider) {
    super();
  }

  /** Hits within one millisecond read only the app's clock. */
  now(): number {
    const date = this.source.now();
    if (date !== this.lastDate) this.moveTo(date);
    return this.setBack === 0 ? date : this.lastDate + this.setBack;
  }

  override schedule(delay: number, callback: () => void): Timer {
    return this.source.schedule(delay, () => this.wake(callback));
  }

  /** For what repeats for ever. Faked global timers would hold it up, and end it when they go. */
  scheduleBeat(delay: number, callback: () => void): Timer {
    const hasOwnTimers = this.source.schedule !== TimeProvider.prototype.schedule;
    return hasOwnTimers ? this.schedule(delay, callback) : scheduleOn(realTime, delay, () => this.wake(callback));
  }

  /** The epoch milliseconds of a time that `now` has given, or will. */
  dateOf(time: number): number {
    return time - this.setBack;
  }

  private wake(callback: () => void): void {
    // A step back may have made up exactly for the time since the last reading.
    this.moveTo(this.source.now());
    callback();
  }

  private moveTo(date: number): void {
    const { source, lastDate } = this;
    const monotonic = source.monotonic?.() ?? performance.now();
    if (!source.monotonic) {
      // Such a clock may stand still or run at any pace. Only going back shows a step, and hides how much time has passed.
      if (date < lastDate)
        this.setBack = Math.max(this.setBack + 2 * (lastDate - date), Math.ceil(monotonic + this.lead - date));
      this.lead = date + this.setBack - monotonic;
    } else if (monotonic + this.lead - date - this.setBack > TOLERANCE) {
      // The process may only have been held up between the two readings.
      date = source.now();
      this.setBack = Math.max(this.setBack, Math.floor(monotonic + this.lead - date));
    } else this.lead = Math.max(this.lead, date + this.setBack - monotonic);
    this.lastDate = date;
  }
}
