import { defer, finalize, from, merge, type Observable, Subject, type Subscription } from 'rxjs';
import { setImmediate } from '../time/real-time.js';

/** Subscribes to a method's observable, to see whether it stands for one value, as a promise does. */
export class Emissions {
  /** That value, or `undefined` where there is none, or more may follow. */
  readonly sole: Promise<{ readonly value: unknown } | undefined>;
  private readonly held: unknown[] = [];
  private readonly later: Subject<unknown> = new Subject();
  private isReplayed: boolean = false;
  private subscription!: Subscription;

  /** One that `mayBeEndless` has until the next turn to end after its first value. */
  constructor(source: Observable<unknown>, mayBeEndless: boolean) {
    const { held, later } = this;
    this.sole = new Promise((resolve, reject) => {
      later.subscribe({
        error: (error) => (held.length > 0 && mayBeEndless ? resolve(undefined) : reject(error)),
        complete: () => resolve(held.length === 1 ? { value: held[0] } : undefined),
      });
      this.subscription = source.subscribe({
        next: (value) => {
          if (this.isReplayed) later.next(value);
          else if (held.push(value) === 1 && mayBeEndless) setImmediate(resolve, undefined);
        },
        error: (error) => later.error(error),
        complete: () => later.complete(),
      });
    });
  }

  /** All that it has given and will give, for one subscriber. */
  replay(): Observable<unknown> {
    return defer(() => {
      this.isReplayed = true;
      return merge(from(this.held), this.later);
    }).pipe(finalize(() => this.close()));
  }

  close(): void {
    this.subscription.unsubscribe();
  }
}
