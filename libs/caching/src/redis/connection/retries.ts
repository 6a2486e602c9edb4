import { ExponentialBackoff, type IBackoff } from 'cockatiel';
import { Observable } from 'rxjs';
import { clearTimeout, setTimeout, sleep } from '../../time/real-time.js';
import { isFailedLogin } from './failures.js';

/** Short, so that the cache is back well within a second of Redis. */
const LONGEST_PAUSE = 400;
const PAUSES = new ExponentialBackoff({ initialDelay: 10, maxDelay: LONGEST_PAUSE });
const SHARED_FAILURE_TIME = 50;
/** Long enough not to look like an attack, and short enough that a mended password soon counts. */
const LOGIN_PAUSES = new ExponentialBackoff({ initialDelay: 250, maxDelay: 10_000 });

/** Tries until it succeeds or its signal aborts, with jitter so that a fleet does not come back in step. */
export async function retryUntilDone(attempt: () => Promise<void>, signal: AbortSignal): Promise<void> {
  for (let backoff = PAUSES.next(); ; backoff = backoff.next(undefined)) {
    try {
      return await attempt();
    } catch {
      if (signal.aborted) return;
    }
    await sleep(backoff.duration, undefined, { ref: false });
  }
}

/** One attempt for all who ask. A failure is shared for a while too, so that many partitions probe as one. */
export class SharedAttempt<T> {
  private attempt: Promise<T> | undefined;
  private loginPause: IBackoff<unknown> | undefined;

  constructor(private readonly start: () => Promise<T>) {}

  get(): Promise<T> {
    if (!this.attempt) {
      this.attempt = this.start();
      this.attempt.then(
        () => (this.loginPause = undefined),
        (error: unknown) => {
          const pause = isFailedLogin(error) && (this.loginPause = (this.loginPause ?? LOGIN_PAUSES).next(undefined));
          setTimeout(() => this.forget(), pause ? pause.duration : SHARED_FAILURE_TIME).unref();
        },
      );
    }
    return this.attempt;
  }

  /** The next `get` starts anew. */
  forget(): void {
    this.attempt = undefined;
  }
}

/** A wait between two connection attempts. Unlike the timers of RxJS, it takes real time. */
export function pause(delay: number, keepsProcessAlive: boolean = false): Observable<void> {
  return new Observable<void>((subscriber) => {
    const timer = setTimeout(() => subscriber.next(), delay);
    if (!keepsProcessAlive) timer.unref();
    return () => clearTimeout(timer);
  });
}
