import type { Subscriber } from 'rxjs';
import type { Handling } from '../reporting/guarded.js';
import { setImmediate } from '../time/real-time.js';

/** What one subscriber may have waiting, counting each event as its text and `EVENT_OVERHEAD`. */
const MOST_BYTES = 64 * 2 ** 20;
const EVENT_OVERHEAD = 256;
/** A turn of the event loop takes one event and this share of the backlog, so invalidations get in between. */
const BACKLOG_SHARE = 1 / 64;

export const UNREADABLE: unique symbol = Symbol('unreadable');

/** One published event, decoded once for all subscribers. */
export interface Letter {
  readonly bytes: number;
  /** A subscriber's value, or `UNREADABLE`. */
  open(): unknown;
}

interface Waiting {
  readonly letter: Letter;
  readonly handled: (() => void) | undefined;
  next?: Waiting;
}

/** One subscriber's queue. It waits for an `async` handler, and drops its oldest events rather than grow for ever. */
export class Mailbox<T> {
  private first: Waiting | undefined;
  private last: Waiting | undefined;
  private size: number = 0;
  private bytes: number = 0;
  private draining: boolean = false;
  private overflowed: boolean = false;

  constructor(
    private readonly subscriber: Subscriber<T>,
    private readonly handling: Handling,
    private readonly onOverflow: () => void,
  ) {}

  /** `handled` is called once the subscriber is done with the event, and never if it leaves before it gets it. */
  post(letter: Letter, handled?: () => void): void {
    const waiting: Waiting = { letter, handled };
    if (this.last) this.last.next = waiting;
    else this.first = waiting;
    this.last = waiting;
    this.size++;
    this.bytes += letter.bytes + EVENT_OVERHEAD;
    if (this.bytes > MOST_BYTES && !this.overflowed) {
      this.overflowed = true;
      this.onOverflow();
    }
    while (this.bytes > MOST_BYTES) this.take();
    if (!this.draining) void this.drain();
  }

  private take(): Waiting {
    const waiting = this.first as Waiting;
    this.first = waiting.next;
    // A handler that hangs keeps its own event alive, and must not keep all the later ones.
    waiting.next = undefined;
    if (!this.first) this.last = undefined;
    this.size--;
    this.bytes -= waiting.letter.bytes + EVENT_OVERHEAD;
    return waiting;
  }

  private async drain(): Promise<void> {
    this.draining = true;
    for (let turn = 0; this.first && !this.subscriber.closed; turn--) {
      if (turn <= 0) {
        await new Promise(setImmediate);
        turn = 1 + this.size * BACKLOG_SHARE;
      }
      this.overflowed = false;
      await this.deliver(this.take());
    }
    this.draining = false;
  }

  private async deliver({ letter, handled }: Waiting): Promise<void> {
    const event = await letter.open();
    if (this.subscriber.closed) return;
    this.handling.pending = undefined;
    if (event !== UNREADABLE) this.subscriber.next(event as T);
    await (this.handling.pending as Promise<void> | undefined);
    handled?.();
  }
}
