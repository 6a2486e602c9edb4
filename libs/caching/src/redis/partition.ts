import { BehaviorSubject, filter, firstValueFrom, ReplaySubject, Subject, Subscription } from 'rxjs';
import type { Batch, Reply, ReplyHandler } from './batch.js';
import { classify, CLOSED, describeFailure, type FailureKind, Unconfirmed } from './failures.js';
import type { PartitionKeys } from './key-layout.js';
import type { Argument, Link } from './link.js';
import { Membership, type Joined, type StreamSettings } from './membership.js';
import type { Network } from './network.js';
import { Pipeline } from './pipeline.js';
import { parsePosition, type Position, type StreamEntry } from './position.js';
import { retryUntilDone } from './retries.js';
import type { Operation } from './scripts/operations.js';
import type { Server } from './server.js';
import { Watchdog } from './watchdog.js';

/** Calls wait while `joining`, are sent while `up`, and fail at once while `down`. */
type PartitionState = 'joining' | 'up' | 'down';

/**
 * One slot's share of a topic: its entries, leases, tags and stream.
 *
 * No call is sent on a connection before the partition has been joined on it, which shuts out late writes and undoes a
 * rollback. Every kind of trouble ends in another join, and while the partition is down the join is the probe.
 */
export class Partition {
  readonly keys: PartitionKeys;
  readonly membership: Membership;
  readonly state$: BehaviorSubject<PartitionState> = new BehaviorSubject<PartitionState>('joining');
  readonly server$: ReplaySubject<Server> = new ReplaySubject<Server>(1);
  /** Emits after each join, before any call is sent. */
  readonly joined$: Subject<Joined> = new Subject<Joined>();
  server: Server | undefined;
  failure: Unconfirmed = new Unconfirmed('connecting');

  private readonly pipeline: Pipeline;
  private readonly joinDeadline: Watchdog;
  private readonly drained$: Subject<void> = new Subject<void>();
  private readonly shutdown: AbortController = new AbortController();
  private readonly topologyChanges: Subscription;
  private state: PartitionState = 'joining';
  private link: Link | undefined;
  private linkLoss: Subscription = Subscription.EMPTY;
  private joinRunning: boolean = false;
  private joinAgain: boolean = false;
  private outageAt: string | undefined;

  constructor(
    private readonly network: Network,
    topic: string,
    index: number,
    settings: StreamSettings,
  ) {
    this.keys = network.layout.keysOf(topic, index);
    this.membership = new Membership(network, this.keys, settings);
    this.pipeline = new Pipeline(network.flusher, {
      isUp: () => this.state === 'up',
      send: (batch: Batch) => this.membership.send(this.link as Link, batch),
      wrote: (position) => (this.membership.lastWritten = parsePosition(position)),
      met: (kind, cause) => this.met(kind, cause),
      drained: () => this.drained$.next(),
    });
    this.joinDeadline = new Watchdog(network.timeout, {
      allowance: () => (this.state === 'joining' ? network.timeout : undefined),
      progress: () => 0,
      onSilence: () => this.goDown(this.failure.cause),
    });
    this.topologyChanges = network.topology.changed$.subscribe(() => void this.followMaster());
    this.topologyChanges.add(network.disagreed$.subscribe((cause) => this.suspend(cause)));
    this.rejoin();
  }

  get serverName(): string {
    return this.server?.name ?? this.network.topology.name;
  }

  get isDown(): boolean {
    return this.state === 'down';
  }

  /** Never rejects: trouble resolves as `Unconfirmed`. */
  call(operation: Operation, scope: string, args: readonly Argument[], extra: number = 0): Promise<Reply> {
    return new Promise((resolve) => this.send(operation, scope, args, resolve, extra));
  }

  /** `call` without the promise. The handler may run at once, and must not throw. */
  send(operation: Operation, scope: string, args: readonly Argument[], handler: ReplyHandler, extra: number): void {
    if (this.state === 'down') handler(this.failure);
    else this.pipeline.add(operation, scope, args, handler, extra);
  }

  /** A plain read command, for replies that would hold Redis too long if they passed through a script. */
  command(command: string, args: Argument[]): Promise<unknown> {
    return this.onLink((link) => link.send(command, args));
  }

  readStream(id: string, count: number): Promise<StreamEntry[] | Unconfirmed> {
    return this.onLink((link) => this.network.streamReads.read(link, this.keys, id, count));
  }

  /** Whether the partition is up, once it is no longer joining. */
  async settled(): Promise<boolean> {
    while (this.state === 'joining') await firstValueFrom(this.state$.pipe(filter((state) => state !== 'joining')));
    return this.state === 'up';
  }

  /** Resolves when no call is waiting or in flight. */
  async idle(): Promise<void> {
    while (!this.pipeline.isIdle) await firstValueFrom(this.drained$);
  }

  /** Holds new calls back until the partition has been joined anew. */
  rejoin(): void {
    if (this.shutdown.signal.aborted) return;
    if (!this.joinRunning && this.state !== 'down') {
      this.failure = new Unconfirmed(`no reply within ${this.network.timeout} ms`);
      this.joinDeadline.start();
      this.enter('joining');
    }
    if (this.joinRunning) return;
    this.joinRunning = true;
    retryUntilDone()
      .execute(() => this.tryJoin(), this.shutdown.signal)
      .catch(() => undefined);
  }

  /** Has Redis judge whether an entry that is gone was trimmed or rolled back. */
  reportMissing(entry: Position): void {
    this.membership.missing = entry;
    this.joinAgain = true;
    this.rejoin();
  }

  close(): void {
    this.shutdown.abort();
    this.topologyChanges.unsubscribe();
    this.goDown(CLOSED);
  }

  private async onLink<T>(send: (link: Link) => Promise<T>): Promise<T | Unconfirmed> {
    // The link may be lost again before this resumes, so no `await` stands between the check and its use.
    while (this.state === 'joining') await this.settled();
    if (this.state === 'down') return this.failure;
    const link = this.link as Link;
    try {
      return await send(link);
    } catch (error) {
      const cause = describeFailure(link.failure ?? error);
      // A join also mends a stream of the wrong type.
      if (link === this.link) this.met(cause.startsWith('WRONGTYPE') ? 'redirected' : classify(error), cause);
      return new Unconfirmed(cause);
    }
  }

  private met(kind: FailureKind, cause: string): void {
    if (kind === 'refused') return this.network.outages.refused(this.serverName, cause);
    if (cause.startsWith('NOSCRIPT')) this.link?.scripts.clear();
    if (kind === 'away') this.abandonLink(cause);
    this.rejoin();
  }

  /** The address may lead to a better server next time, as it does after a managed failover. */
  private abandonLink(cause: string): void {
    const { link } = this;
    this.goDown(link?.failure ? describeFailure(link.failure) : cause);
    link?.close(new Error(cause));
  }

  private suspend(cause: string): void {
    if (this.state !== 'up') return;
    this.goDown(cause);
    this.rejoin();
  }

  private onLinkLost(cause: Error): void {
    this.server?.checkSubscriptions();
    // An idle connection that the server has closed is no outage until the next attempt fails.
    if (this.pipeline.isSending || cause.message.startsWith('no reply')) this.goDown(describeFailure(cause));
    this.link = undefined;
    this.rejoin();
  }

  private async followMaster(): Promise<void> {
    const master = await this.network.locate(this.keys.slot).catch(() => this.server);
    if (master === this.server) return;
    this.joinAgain = true;
    this.rejoin();
  }

  private async tryJoin(): Promise<void> {
    if (this.shutdown.signal.aborted) return;
    let link: Link | undefined;
    try {
      while (this.pipeline.isSending) await firstValueFrom(this.drained$);
      this.joinAgain = false;
      const server = await this.network.locate(this.keys.slot);
      this.moveTo(server);
      link = await server.connect();
      const joined = await this.membership.join(link, server.isSharded(link));
      // The result counts even if the link does not, since the next join starts from it.
      this.joined$.next(joined);
      if (link.failure) throw link.failure;
    } catch (error) {
      const cause = describeFailure(link?.failure ?? error);
      const kind = classify(error);
      // A redirection may be over well within the deadline.
      if (kind === 'redirected') this.failure = new Unconfirmed(cause);
      else this.goDown(cause);
      if (cause.includes('READONLY')) link?.close(new Error(cause));
      throw error;
    }
    if (this.joinAgain) return this.tryJoin();
    if (!this.shutdown.signal.aborted) this.goUp(link);
  }

  private moveTo(server: Server): void {
    if (server === this.server) return;
    this.releaseLink();
    this.server = server;
    this.server$.next(server);
    this.network.settle(this, server);
  }

  private goUp(link: Link): void {
    this.releaseLink();
    this.link = link;
    this.linkLoss = link.closed$.subscribe((cause) => this.onLinkLost(cause));
    this.joinRunning = false;
    this.joinDeadline.stop();
    if (this.outageAt !== undefined) this.network.outages.end(this.outageAt, this, this.serverName);
    this.outageAt = undefined;
    this.enter('up');
    this.pipeline.flush();
  }

  private goDown(cause: string): void {
    this.failure = new Unconfirmed(cause);
    this.releaseLink();
    this.joinDeadline.stop();
    if (this.pipeline.abandon(this.failure)) this.membership.revokeFence();
    this.enter('down');
    if (!this.shutdown.signal.aborted) this.network.outages.report((this.outageAt ??= this.serverName), this, cause);
    this.drained$.next();
  }

  private releaseLink(): void {
    this.linkLoss.unsubscribe();
    this.link = undefined;
  }

  private enter(state: PartitionState): void {
    if (state === this.state) return;
    this.state = state;
    this.state$.next(state);
  }
}
