import {
  BehaviorSubject,
  distinctUntilChanged,
  filter,
  firstValueFrom,
  map,
  merge,
  type Observable,
  Subject,
  Subscription,
} from 'rxjs';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Connection } from '../connection/connection.js';
import { classify, CLOSED, describeFailure, type FailureKind, isRefusal, isSilence } from '../connection/failures.js';
import type { Argument } from '../connection/request.js';
import { pause } from '../connection/retries.js';
import type { Server } from '../connection/server.js';
import { Watchdog } from '../connection/watchdog.js';
import type { PartitionKeys } from '../key-layout.js';
import type { RedisClient } from '../redis-client.js';
import { Change, type ChangeRequest } from './change.js';
import { type Migration, PartitionLink } from './partition-link.js';
import { type Handshake, PartitionSession } from './partition-session.js';
import { Pipeline } from './pipeline.js';
import type { StreamEntry } from './position.js';
import { type Read, ReadBatch } from './read-batch.js';
import { ScriptBatch } from './script-batch.js';
import type { Stream } from './stream.js';
import { type StreamPage, StreamReads } from './stream-reads.js';

/** Calls wait during a `handshake`, are sent while `up`, and fail at once while `down`. */
type State = 'handshake' | 'up' | 'down';

/**
 * The calls on one slot's share of an app: its entries, marks and streams.
 *
 * No call is sent on a connection before a handshake on it, which shuts out late writes and undoes a rollback. Every
 * kind of trouble ends in another handshake, and while the partition is down the handshake is the probe.
 */
export class Partition {
  readonly keys: PartitionKeys;
  readonly session: PartitionSession;
  /** Whether Redis answers, each time that changes. */
  readonly isUp$: Observable<boolean>;
  readonly server$: Observable<Server>;
  /** Emits after each handshake, before any call is sent. */
  readonly handshakes$: Observable<Handshake>;
  /** Emits when a stream says that a transaction has intents here. */
  readonly intents$: Subject<void> = new Subject<void>();
  /** Emits when this process pins marks for ever. */
  readonly lastingMarks$: Subject<void> = new Subject<void>();
  failure: Unconfirmed = new Unconfirmed('connecting');

  private readonly link: PartitionLink;
  private readonly pipeline: Pipeline;
  private readonly streamReads: StreamReads;
  private readonly watchdog: Watchdog;
  private readonly state$: BehaviorSubject<State> = new BehaviorSubject<State>('handshake');
  private readonly attemptEnded$: Subject<void> = new Subject<void>();
  private state: State = 'handshake';
  private connection: Connection | undefined;
  private connectionLoss: Subscription = Subscription.EMPTY;
  private isShakingHands: boolean = false;
  private outageAt: string | undefined;

  constructor(
    private readonly client: RedisClient,
    index: number,
    migrate: Migration,
  ) {
    this.keys = client.layout.keysOf(index);
    this.session = new PartitionSession(client, this.keys);
    this.streamReads = new StreamReads(this.keys, client.topology);
    this.pipeline = new Pipeline(this.session, (kind, cause) => this.met(kind, cause));
    this.watchdog = new Watchdog(client.timeout, () => {
      if (this.watchdog.waited >= client.timeout) this.goDown(this.failure.cause);
    });
    this.link = new PartitionLink(this.session, migrate, {
      landed: () => this.pipeline.landed(),
      progressed: () => (this.watchdog.waited = 0),
      failed: (kind, cause) => this.onFailedAttempt(kind, cause),
      connected: (connection) => this.goUp(connection),
      masterMoved: () => this.shakeHands(),
      disagreed: (cause) => this.suspend(cause),
    });
    this.server$ = this.link.server$;
    this.handshakes$ = this.link.handshakes$;
    this.isUp$ = this.state$.pipe(
      filter((state) => state !== 'handshake'),
      map((state) => state === 'up'),
      distinctUntilChanged(),
    );
    this.server$.subscribe(() => this.releaseConnection());
    this.shakeHands();
  }

  get server(): Server | undefined {
    return this.link.server;
  }

  get serverName(): string {
    return this.server?.name ?? this.client.topology.name;
  }

  get isDown(): boolean {
    return this.state === 'down';
  }

  /** Whether a call would get as far as the queue. */
  get takesCalls(): boolean {
    return !this.isDown && !this.pipeline.obstacle;
  }

  /** The share of `timeout` that the last batch took. */
  get slowness(): number {
    return this.pipeline.latency / this.client.timeout;
  }

  read(read: Read): void {
    if (this.state === 'down') read.fail(this.failure);
    else this.pipeline.add(read, ReadBatch);
  }

  change(change: Change): void {
    if (change.lifetime === Infinity && change.tags.length + change.keys.length > 0) this.lastingMarks$.next();
    if (this.state === 'down') change.fail(this.failure);
    else this.pipeline.add(change, ScriptBatch);
  }

  /** `change`, with a promise. Trouble resolves as `Unconfirmed`, and `onFailure` runs before later calls are answered. */
  call(request: ChangeRequest, onFailure?: (failure: Unconfirmed) => unknown): Promise<unknown> {
    return new Promise((resolve) => {
      const settle = (reply: unknown): void => {
        if (reply instanceof Unconfirmed) onFailure?.(reply);
        resolve(reply);
      };
      this.change(new Change(request, settle));
    });
  }

  /** Resolves behind the calls made so far, with whether the session still holds. */
  check(): Promise<boolean> {
    return new Promise((resolve) => {
      const [answer, fail] = [(): void => resolve(true), (): void => resolve(false)];
      this.read({ id: undefined, weight: 1, size: 0, width: 0, ask: () => undefined, answer, fail });
    });
  }

  /** A command that does not wait for the calls made so far. */
  command(command: string, args: Argument[]): Promise<unknown> {
    return this.onConnection((connection) => connection.send(command, args));
  }

  /** Up to `count` entries, from the entry `id` itself. */
  async readStream(stream: Stream, id: string, count: number): Promise<StreamEntry[] | Unconfirmed> {
    const read = (): Promise<StreamPage | Unconfirmed> =>
      this.onConnection((connection) => this.streamReads.read(connection, stream, id, count));
    let page = await read();
    if (page instanceof Unconfirmed ? this.state === 'handshake' : page.beacon !== this.session.beacon) {
      this.shakeHands();
      page = (await this.check()) ? await read() : this.failure;
    }
    return page instanceof Unconfirmed ? page : page.entries;
  }

  /** Whether the partition is up, once the handshake is over. */
  async settled(): Promise<boolean> {
    while (this.state === 'handshake') await firstValueFrom(this.isUp$);
    return this.state === 'up';
  }

  whenUp(): Promise<unknown> {
    return firstValueFrom(this.isUp$.pipe(filter(Boolean)));
  }

  /** Resolves when no call is waiting or in flight. */
  idle(): Promise<void> {
    return this.pipeline.idle();
  }

  /** Holds new calls back until the registry sends the cache's invalidations to this topic. */
  use(cache: string, topic: string, kind: string): void {
    this.session.use(cache, topic, kind);
    this.holdCalls();
  }

  /** Holds new calls back until a handshake has renewed the session. */
  shakeHands(): void {
    this.session.isRenewalDue = true;
    this.holdCalls();
  }

  close(): void {
    this.link.close();
    this.onFailedAttempt('away', CLOSED);
  }

  private holdCalls(): void {
    if (this.link.isClosed || this.isShakingHands) return;
    this.isShakingHands = true;
    if (this.state !== 'down') {
      this.failure = new Unconfirmed(`no reply within ${this.client.timeout} ms`);
      this.watchdog.start();
      this.enter('handshake');
    }
    this.link.connect();
  }

  private async onConnection<T>(send: (connection: Connection) => Promise<T>): Promise<T | Unconfirmed> {
    // The connection may be lost again before this resumes, so no `await` stands between the check and its use.
    while (this.state === 'handshake') await this.settled();
    if (this.state === 'down') return this.failure;
    const connection = this.connection as Connection;
    try {
      return await send(connection);
    } catch (error) {
      const cause = describeFailure(connection.failure ?? error);
      // A handshake also mends a stream of the wrong type.
      const kind = cause.startsWith('WRONGTYPE') ? 'redirected' : classify(error);
      if (!isRefusal(error)) connection.close(error as Error);
      else if (connection === this.connection) this.met(kind, cause);
      return new Unconfirmed(cause);
    }
  }

  private met(kind: FailureKind, cause: string): void {
    const { connection } = this;
    if (kind === 'refused' || kind === 'slow') return this.client.outages.impaired(this.serverName, kind, cause, true);
    if (cause.startsWith('FENCED')) return this.holdCalls();
    if (kind === 'away') {
      this.goDown(connection?.failure ? describeFailure(connection.failure) : cause);
      // The address may lead to a better server next time, as it does after a managed failover.
      connection?.close(new Error(cause));
    }
    this.shakeHands();
  }

  private suspend(cause: string): void {
    if (this.state !== 'up') return;
    this.goDown(cause);
    this.shakeHands();
  }

  private onConnectionLost(cause: Error): void {
    this.server?.checkSubscriptions();
    // An idle connection that the server has closed is no outage until the next attempt fails.
    if (this.pipeline.isSending || isSilence(cause.message)) this.goDown(describeFailure(cause));
    this.connection = undefined;
    this.shakeHands();
  }

  private onFailedAttempt(kind: FailureKind, cause: string): void {
    // A redirection may be over well within the deadline.
    if (kind === 'redirected') this.failure = new Unconfirmed(cause);
    else this.goDown(cause);
    this.attemptEnded$.next();
  }

  private goUp(connection: Connection): void {
    const { outageAt } = this;
    this.releaseConnection();
    this.connection = connection;
    this.connectionLoss = connection.closed$.subscribe((cause) => this.onConnectionLost(cause));
    this.isShakingHands = false;
    this.outageAt = undefined;
    this.watchdog.stop();
    this.pipeline.resume(connection);
    this.enter('up');
    this.attemptEnded$.next();
    if (outageAt !== undefined) this.client.outages.end(outageAt, this.keys.index, this.serverName);
    this.pipeline.flush();
  }

  /** The state is complete before any listener or caller hears of it, since they may make calls. */
  private goDown(cause: string): void {
    const { client, link } = this;
    this.failure = new Unconfirmed(cause);
    const mayRecover = this.state === 'up' && !link.isClosed;
    const nextAttempt = mayRecover ? firstValueFrom(merge(this.attemptEnded$, pause(client.timeout, true))) : undefined;
    const failure = new Unconfirmed(cause, nextAttempt);
    const batches = this.pipeline.abandon();
    this.releaseConnection();
    this.watchdog.stop();
    this.enter('down');
    for (const batch of batches) batch.fail(failure);
    if (!link.isClosed) client.outages.report((this.outageAt ??= this.serverName), this.keys.index, cause);
  }

  private releaseConnection(): void {
    this.connectionLoss.unsubscribe();
    this.connection = undefined;
  }

  private enter(state: State): void {
    this.pipeline.isHeld = state !== 'up';
    if (state !== this.state) this.state$.next((this.state = state));
  }
}
