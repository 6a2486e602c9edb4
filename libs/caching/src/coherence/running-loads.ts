import { HEAP_LIMIT } from '../options/heap-limit.js';
import { setTimeout } from '../time/real-time.js';
import type { CallContext } from './call-context.js';
import type { LoaderRun } from './flight.js';

/** A flight, its evidence, its lease and the promises that wait for its loader. */
const BYTES_PER_FLIGHT = 2048;
const MOST_FLIGHTS = HEAP_LIMIT / 8 / BYTES_PER_FLIGHT;
/** In real time, since other processes are waiting. */
const REVIEW_DELAY = 50;

/**
 * The app's loaders that have not settled. Past the bound, the library lets go of the oldest, which may never settle.
 * Its callers still get its value, which is not stored.
 */
export class RunningLoads {
  private readonly running: Set<LoaderRun> = new Set();
  private flights: number = 0;
  /** It is kept, since a new one would walk over all that were deleted. */
  private oldest: Iterator<LoaderRun> | undefined;
  private isReviewDue: boolean = false;

  constructor(private readonly context: CallContext) {}

  start(run: LoaderRun): void {
    this.context.retain();
    while (this.flights > MOST_FLIGHTS) this.abandon((this.oldest ??= this.running.values()).next().value);
    this.running.add(run);
    this.flights += run.flights.length;
  }

  end(run: LoaderRun): void {
    if (!this.running.delete(run)) return;
    this.flights -= run.flights.length;
    if (this.flights < MOST_FLIGHTS / 2) this.oldest = undefined;
    this.context.release();
  }

  /** After a change. A load whose source has changed gives its lock up, so that others do not wait for it in vain. */
  reviewSoon(): void {
    if (this.isReviewDue || this.running.size === 0) return;
    this.isReviewDue = true;
    setTimeout(() => {
      this.isReviewDue = false;
      for (const { sources, flights } of this.running)
        if (!sources.stand) for (const flight of flights) flight.flights.releaseLease(flight);
    }, REVIEW_DELAY).unref();
  }

  /** Evidence that has been checked needs nothing older from the log. */
  checkAll(): void {
    for (const { flights } of this.running) for (const { evidence } of flights) evidence.check();
  }

  private abandon(run: LoaderRun): void {
    this.end(run);
    run.sources.spoil(Infinity);
    for (const flight of run.flights) {
      flight.flights.releaseLease(flight);
      flight.flights.close(flight);
    }
  }
}
