import { BehaviorSubject, distinctUntilChanged, type Observable, retry, Subject, Subscription, switchMap } from 'rxjs';
import { classify, describeFailure } from '../redis/failures.js';
import type { Outages } from '../redis/outages.js';
import type { Partition } from '../redis/partition.js';
import { pause } from '../redis/retries.js';
import { type Server, SUBSCRIBED } from '../redis/server.js';

const RETRY_AFTER_LOSS = 200;
const RETRY_AFTER_REFUSAL = 1000;

/** One partition's subscription, on whichever server has the partition. Live only once that server has confirmed it. */
export class Doorbell {
  readonly live$: Observable<boolean>;
  readonly rings$: Subject<string> = new Subject<string>();

  private readonly live: BehaviorSubject<boolean> = new BehaviorSubject<boolean>(false);
  private subscription: Subscription = Subscription.EMPTY;

  constructor(
    private readonly partition: Partition,
    private readonly outages: Outages,
  ) {
    this.live$ = this.live.pipe(distinctUntilChanged());
  }

  get isLive(): boolean {
    return this.live.value;
  }

  listen(): void {
    this.subscription = this.partition.server$
      .pipe(switchMap((server) => this.listenOn(server)))
      .subscribe((signal) => (signal === SUBSCRIBED ? this.live.next(true) : this.rings$.next(signal)));
  }

  /** Something was written and no ring said so, which is how a dead link looks. */
  suspect(): void {
    if (this.isLive) this.partition.server?.checkSubscriptions();
  }

  close(): void {
    this.subscription.unsubscribe();
    this.live.next(false);
  }

  private listenOn(server: Server): Observable<string | typeof SUBSCRIBED> {
    this.live.next(false);
    // A failure ends the attempt, so a confirmation that completes at the same moment is never seen.
    const delay = (error: unknown): Observable<void> => {
      const refused = classify(error) === 'refused';
      this.live.next(false);
      if (refused) this.outages.refused(server.name, `${describeFailure(error)}, so topics poll without a doorbell`);
      return pause(refused ? RETRY_AFTER_REFUSAL : RETRY_AFTER_LOSS);
    };
    return server.listen(this.partition.keys.channel).pipe(retry({ delay }));
  }
}
