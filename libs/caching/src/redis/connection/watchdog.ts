import { clearInterval, performance, setInterval } from '../../time/real-time.js';

const LONGEST_TICK = 50;
const FEWEST_TICKS = 20;
/** The slowest link that a large transfer gets through. */
const BYTES_PER_TIMEOUT = 64 * 1024;

/**
 * Times every wait for Redis. It counts timer ticks, not elapsed time. A stalled event loop is then one tick, and sockets
 * are read between any two, so neither a stall nor a burst makes a healthy server look dead.
 */
export class Watchdog {
  readonly tick: number;
  /** In milliseconds. Its owner may set it back. */
  waited: number = 0;
  /** Set while replies keep this process busy. Of the present tick, only the idle time then counts. */
  isBusy: boolean = false;

  private timer: NodeJS.Timeout | undefined;
  private idleTime: number = 0;

  /** `look` is called at each tick, until `stop`. */
  constructor(
    private readonly timeout: number,
    private readonly look: () => void,
  ) {
    this.tick = Math.max(1, Math.min(LONGEST_TICK, timeout / FEWEST_TICKS));
  }

  get isRunning(): boolean {
    return this.timer !== undefined;
  }

  /** Starts a new wait. The timer keeps the process alive while a reply is due, which the sockets do not. */
  start(): NodeJS.Timeout {
    this.waited = 0;
    if (!this.timer) this.idleTime = performance.nodeTiming.idleTime;
    return (this.timer ??= setInterval(() => this.count(), this.tick));
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** The one deadline rule: a wait may take `timeout`, and another `timeout` for each 64 KiB that moves for it. */
  allowanceFor(bytes: number): number {
    return this.timeout * (1 + bytes / BYTES_PER_TIMEOUT);
  }

  private count(): void {
    const { idleTime } = performance.nodeTiming;
    this.waited += this.isBusy ? Math.min(this.tick, idleTime - this.idleTime) : this.tick;
    [this.idleTime, this.isBusy] = [idleTime, false];
    this.look();
  }
}
