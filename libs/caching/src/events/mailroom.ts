import { BehaviorSubject, filter, firstValueFrom, type Observable, Subject } from 'rxjs';
import { guarded, type Handling } from '../reporting/guarded.js';
import { clearInterval, setImmediate, setInterval } from '../time/real-time.js';
import { LONGEST_SYSTEM_DELAY } from '../time/time-provider.js';
import { type Letter, Mailbox } from './mailbox.js';
import type { TopicGap } from './topic.interface.js';

/** Gives a topic's events to each of its subscribers. */
export class Mailroom<T> {
  readonly events$: Observable<T>;
  readonly gaps$: Observable<TopicGap>;

  private readonly mailboxes: BehaviorSubject<readonly Mailbox<T>[]> = new BehaviorSubject<readonly Mailbox<T>[]>([]);
  private readonly gaps: Subject<TopicGap> = new Subject<TopicGap>();
  private readonly closed$: Subject<never> = new Subject<never>();

  constructor(onSubscribe: () => void, onError: (error: unknown) => void, keepsProcessAlive: boolean) {
    const handling: Handling = { pending: undefined };
    this.events$ = guarded<T>(
      (subscriber) => {
        const mailbox = new Mailbox(subscriber, handling, () => this.reportGap('overflow'));
        // The sockets do not, and a worker may have nothing else to do than to listen.
        const keepAlive = keepsProcessAlive ? setInterval(() => undefined, LONGEST_SYSTEM_DELAY) : undefined;
        this.mailboxes.next([...this.mailboxes.value, mailbox]);
        subscriber.add(() => {
          clearInterval(keepAlive);
          this.mailboxes.next(this.mailboxes.value.filter((other) => other !== mailbox));
        });
        onSubscribe();
        return this.closed$.subscribe(subscriber);
      },
      onError,
      handling,
    );
    this.gaps$ = guarded((subscriber) => this.gaps.subscribe(subscriber), onError);
  }

  get hasSubscribers(): boolean {
    return this.mailboxes.value.length > 0;
  }

  post(letter: Letter): void {
    for (const mailbox of this.mailboxes.value) mailbox.post(letter);
  }

  /** Resolves once there is a subscriber. */
  async subscribed(): Promise<void> {
    if (!this.hasSubscribers) await firstValueFrom(this.mailboxes.pipe(filter(({ length }) => length > 0)));
  }

  /** Resolves once a subscriber has handled the event, and each of the others has too, or has left. */
  async deliver(letter: Letter): Promise<void> {
    let handled = false;
    while (!handled) {
      await this.subscribed();
      handled = (await Promise.all(this.mailboxes.value.map((mailbox) => this.hand(mailbox, letter)))).includes(true);
    }
  }

  reportGap(reason: TopicGap['reason']): void {
    this.gaps.next({ reason });
  }

  close(): void {
    this.closed$.complete();
    this.gaps.complete();
  }

  private hand(mailbox: Mailbox<T>, letter: Letter): Promise<boolean> {
    return new Promise((resolve) => {
      const finish = (handled: boolean): void => {
        departure.unsubscribe();
        resolve(handled);
      };
      // One that leaves in its handler, as `take(1)` does, has still handled the event, and gets a moment to say so.
      const departure = this.mailboxes
        .pipe(filter((mailboxes) => !mailboxes.includes(mailbox)))
        .subscribe(() => setImmediate(finish, false));
      mailbox.post(letter, () => finish(true));
    });
  }
}
