import { ReplaySubject, Subject, Subscription } from 'rxjs';
import type { Connection } from '../connection/connection.js';
import { classify, describeFailure, type FailureKind } from '../connection/failures.js';
import { retryUntilDone } from '../connection/retries.js';
import type { Server } from '../connection/server.js';
import type { Handshake, PartitionSession } from './partition-session.js';

/** Brings what an earlier release has stored into the present format. No call is sent until it has resolved. */
export type Migration = (connection: Connection, session: PartitionSession, onProgress: () => void) => Promise<void>;

interface LinkOwner {
  /** Resolves once no batch is in flight. */
  landed(): Promise<void>;
  progressed(): void;
  failed(kind: FailureKind, cause: string): void;
  connected(connection: Connection): void;
  masterMoved(): void;
  /** A partition of the app has found another partition count in Redis. */
  disagreed(cause: string): void;
}

/** Finds a partition's master and shakes hands with it, again and again until that works. */
export class PartitionLink {
  readonly server$: ReplaySubject<Server> = new ReplaySubject<Server>(1);
  readonly handshakes$: Subject<Handshake> = new Subject<Handshake>();
  server: Server | undefined;

  private readonly shutdown: AbortController = new AbortController();
  private readonly subscriptions: Subscription = new Subscription();
  private masterHasMoved: boolean = false;

  constructor(
    private readonly session: PartitionSession,
    private readonly migrate: Migration,
    private readonly owner: LinkOwner,
  ) {
    this.subscriptions.add(session.client.topology.changed$.subscribe(() => void this.followMaster()));
    this.subscriptions.add(session.client.disagreed$.subscribe((cause) => owner.disagreed(cause)));
  }

  get isClosed(): boolean {
    return this.shutdown.signal.aborted;
  }

  connect(): void {
    void retryUntilDone(() => this.attempt(), this.shutdown.signal);
  }

  close(): void {
    this.shutdown.abort();
    this.subscriptions.unsubscribe();
    this.handshakes$.complete();
  }

  private async followMaster(): Promise<void> {
    const master = await this.session.client.locate(this.session.keys.slot).catch(() => this.server);
    if (master === this.server) return;
    this.masterHasMoved = true;
    this.owner.masterMoved();
  }

  private async attempt(): Promise<void> {
    if (this.isClosed) return;
    const { session, owner } = this;
    const { client, keys } = session;
    let connection: Connection | undefined;
    try {
      await owner.landed();
      this.masterHasMoved = false;
      const server = await client.admit(keys);
      this.moveTo(server);
      connection = await server.connect();
      const handshake = await session.shakeHands(connection, server.isSharded(connection));
      // The result counts even if the connection does not, since the next handshake starts from it.
      this.handshakes$.next(handshake);
      if (handshake.isRenewal) await this.migrate(connection, session, () => owner.progressed());
      if (connection.failure) throw connection.failure;
      client.checkAgreement(keys.index);
    } catch (error) {
      const cause = describeFailure(connection?.failure ?? error);
      session.isRenewalDue = true;
      owner.failed(classify(error), cause);
      if (cause.includes('READONLY')) connection?.close(new Error(cause));
      throw error;
    }
    if (this.masterHasMoved || session.hasNews) return this.attempt();
    if (!this.isClosed) owner.connected(connection);
  }

  private moveTo(server: Server): void {
    if (server === this.server) return;
    this.server = server;
    this.server$.next(server);
    this.session.client.assign(this.session.keys.index, server);
  }
}
