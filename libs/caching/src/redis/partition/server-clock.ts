import { performance } from '../../time/real-time.js';

/**
 * The server's clock, as stream IDs have shown it. An entry says when it was written by that clock, so a read needs no
 * `PTTL`, and the clocks of processes decide nothing. Like the TTLs in Redis, it runs on real time.
 */
export class ServerClock {
  private offset: number = Infinity;

  now(): number {
    return Math.floor(performance.now() + this.offset);
  }

  /** The server's clock showed `time` at some point since `sentAt`. The quickest request tells it best. */
  sample(time: number, sentAt: number): void {
    const hasDrifted = time - performance.now() > this.offset;
    this.offset = hasDrifted ? time - sentAt : Math.min(this.offset, time - sentAt);
  }
}
