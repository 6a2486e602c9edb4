import type { TimeProvider, Timer } from '../time/time-provider.js';
import type { LocalEntry } from './local-entry.js';

/** Entries given back in one turn of the event loop: a few milliseconds of work. */
const SLICE = 2048;
/** Deadlines closer together than this share a timer. Readers judge deadlines themselves, so only memory waits. */
const MIN_SWEEP_INTERVAL = 100;

/** A binary heap of entries by `keepUntil`, with one timer for the earliest, and none while it is empty. */
export class ExpiryQueue<E extends LocalEntry> {
  private heap: E[] = [];
  private timer: Timer | undefined = undefined;
  private timerDue: number = Infinity;
  private closed: boolean = false;

  /** `expire` must remove the entry from this queue. */
  constructor(
    private readonly time: TimeProvider,
    private readonly expire: (entry: E) => void,
  ) {}

  add(entry: E): void {
    if (entry.keepUntil === Infinity) return;
    this.place(entry, this.heap.length);
    if (entry.keepUntil < this.timerDue - MIN_SWEEP_INTERVAL) this.wakeAt(entry.keepUntil, this.time.now());
  }

  /** Leaves the timer running, since an `add` often follows. Call `rest` when none does. */
  remove(entry: E): void {
    if (entry.expiryIndex < 0) return;
    const last = this.heap.pop()!;
    if (last !== entry) this.place(last, entry.expiryIndex);
    entry.expiryIndex = -1;
  }

  rest(): void {
    if (this.heap.length === 0) this.cancelTimer();
  }

  clear(): void {
    this.heap = [];
    this.cancelTimer();
  }

  close(): void {
    this.closed = true;
    this.cancelTimer();
  }

  private cancelTimer(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.timerDue = Infinity;
  }

  private wakeAt(due: number, now: number): void {
    if (this.closed) return;
    this.timer?.cancel();
    this.timerDue = due;
    this.timer = this.time.schedule(Math.max(due - now, 0), () => this.sweep());
  }

  private sweep(): void {
    this.cancelTimer();
    const now = this.time.now();
    for (let swept = 0, next = this.heap[0]; next; swept++, next = this.heap[0]) {
      if (next.keepUntil > now) return this.wakeAt(Math.max(next.keepUntil, now + MIN_SWEEP_INTERVAL), now);
      if (swept === SLICE) return this.wakeAt(now, now);
      this.expire(next);
    }
  }

  /** Fills the hole at `index` with `entry`, moving it up or down as far as the order needs. */
  private place(entry: E, index: number): void {
    const { heap } = this;
    const { keepUntil } = entry;
    while (index > 0) {
      const parent = heap[(index - 1) >> 1]!;
      if (parent.keepUntil <= keepUntil) break;
      index = this.move(parent, index);
    }
    for (let left = 2 * index + 1; left < heap.length; left = 2 * index + 1) {
      let child = heap[left]!;
      if (left + 1 < heap.length && heap[left + 1]!.keepUntil < child.keepUntil) child = heap[left + 1]!;
      if (child.keepUntil >= keepUntil) break;
      index = this.move(child, index);
    }
    this.move(entry, index);
  }

  /** Returns the index that the entry left. */
  private move(entry: E, index: number): number {
    const left = entry.expiryIndex;
    this.heap[index] = entry;
    entry.expiryIndex = index;
    return left;
  }
}
