import { nextTick, setImmediate } from '../../time/real-time.js';
import type { Dialer } from '../connection/dialer.js';

/** Flushes all the partitions that have calls waiting in one step, so that each server gets them in one write. */
export class Flusher {
  private due: (() => void)[] = [];

  constructor(private readonly dialer: Dialer) {}

  /** While Redis is `busy`, the rest of this turn of the event loop may as well join the batches. */
  schedule(flush: () => void, busy: boolean): void {
    if (this.due.push(flush) > 1) return;
    if (busy) setImmediate(this.flushAll);
    else nextTick(this.flushAll);
  }

  /** What is sent in the rest of this tick goes to each server in one write. */
  cork(): void {
    this.dialer.cork();
  }

  private readonly flushAll = (): void => {
    const { due } = this;
    this.due = [];
    if (due.length > 1) this.cork();
    for (const flush of due) flush();
  };
}
