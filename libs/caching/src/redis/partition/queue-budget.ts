import { HEAP_LIMIT } from '../../options/heap-limit.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';

export const OVERLOADED: Unconfirmed = new Unconfirmed('calls are being made faster than Redis answers them');

/** Its promises and its closures. */
const BYTES_PER_CALL = 768;
/** The encoded text, and the request that holds it again. */
const BYTES_PER_CHARACTER = 2;

/** The heap that the calls of one app may take while they wait for Redis. Past it, new calls fail at once. */
export class QueueBudget {
  private left: number = HEAP_LIMIT / 4;

  get isSpent(): boolean {
    return this.left <= 0;
  }

  /** Negative numbers give it back. */
  spend(calls: number, characters: number): void {
    this.left -= calls * BYTES_PER_CALL + characters * BYTES_PER_CHARACTER;
  }
}
