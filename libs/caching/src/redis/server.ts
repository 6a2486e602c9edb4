import type { RedisOptions } from 'ioredis';
import { defer, filter, from, map, merge, mergeMap, type Observable, switchMap, throwError } from 'rxjs';
import type { Dialer } from './dialer.js';
import type { Link } from './link.js';
import { SharedAttempt } from './retries.js';

/** The server has confirmed the subscription. */
export const SUBSCRIBED: unique symbol = Symbol('subscribed');

/** A link that is opened on demand, and again once it has closed. */
class Line {
  current: Link | undefined;
  private readonly attempt: SharedAttempt<Link>;

  constructor(dial: () => Promise<Link>) {
    this.attempt = new SharedAttempt(async () => {
      const link = (this.current = await dial());
      link.closed$.subscribe(() => this.attempt.forget());
      return link;
    });
  }

  open(): Promise<Link> {
    return this.attempt.get();
  }
}

/** One endpoint, with a connection for commands and another for subscriptions. */
export class Server {
  private readonly commands: Line;
  private readonly subscriptions: Line;

  constructor(
    readonly name: string,
    dialer: Dialer,
    options: RedisOptions,
    private readonly clustered: boolean,
  ) {
    this.commands = new Line(() => dialer.dial(options));
    this.subscriptions = new Line(() => dialer.dial(options));
  }

  connect(): Promise<Link> {
    return this.commands.open();
  }

  isSharded(link: Link): boolean {
    return this.clustered && link.hasShardedChannels;
  }

  /** `SUBSCRIBED` and the channel's messages. Fails when the subscription is refused or its connection ends. */
  listen(channel: string): Observable<string | typeof SUBSCRIBED> {
    return defer(() => this.subscriptions.open()).pipe(
      switchMap((link) =>
        merge(
          link.closed$.pipe(mergeMap((cause) => throwError(() => cause))),
          link.messages$.pipe(
            filter((message) => message.channel === channel),
            map((message) => message.text),
          ),
          // One channel a command, since one that is refused would fail the others.
          defer(() => from(link.send(this.isSharded(link) ? 'ssubscribe' : 'subscribe', [channel]))).pipe(
            map((): typeof SUBSCRIBED => SUBSCRIBED),
          ),
        ),
      ),
    );
  }

  /** An idle subscriber cannot tell that its link is dead. A ping makes the link's watchdog look. */
  checkSubscriptions(): void {
    this.subscriptions.current?.send('ping', []).catch(() => undefined);
  }

  close(): void {
    for (const line of [this.commands, this.subscriptions]) line.current?.close(new Error('its keys have moved'));
  }
}
