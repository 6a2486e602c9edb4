import { Command, type RedisOptions } from 'ioredis';
import { ReplaySubject, Subject } from 'rxjs';
import { nextTick, setImmediate } from '../../time/real-time.js';
import { DiscreetClient } from './discreet-client.js';
import { describeFailure } from './failures.js';
import { type Argument, Request } from './request.js';
import { Watchdog } from './watchdog.js';

export interface Address {
  readonly host: string;
  readonly port: number;
}

interface Message {
  readonly channel: string;
  readonly text: string;
}

const CONNECTION_CLOSED = 'the connection was closed';
/** A DNS look-up and a handshake take several round trips, however short `timeout` is. */
const SHORTEST_CONNECT_TIMEOUT = 1000;
const SMALL_REQUEST = 4096;

// ioredis would otherwise queue, resend or move commands, and so apply a write twice or after a newer one.
const SAFE_OPTIONS: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  autoResubscribe: false,
  maxRetriesPerRequest: 0,
  enableReadyCheck: false,
  maintNotifications: 'disabled',
  connectTimeout: 0,
  disconnectTimeout: 0,
};

/**
 * One TCP connection. It never reconnects, so whatever was sent on it ran in order, and at most once.
 *
 * Only this file, `DiscreetClient` and `Request` touch ioredis. They use members that it types but does not document,
 * so package.json pins its exact version.
 */
export class Connection {
  readonly ready: Promise<this>;
  /** Emits the cause, once. */
  readonly closed$: ReplaySubject<Error> = new ReplaySubject<Error>(1);
  readonly messages$: Subject<Message> = new Subject<Message>();
  failure: Error | undefined;
  /** Changes when the server restarts. Unknown where `INFO` is refused. */
  serverId: string | undefined;
  hasShardedChannels: boolean = true;

  private readonly redis: DiscreetClient;
  private readonly watchdog: Watchdog;
  private readonly connectTimeout: number;
  private statedMode: string | undefined;
  private connecting: boolean = true;
  private progress: number = 0;
  /** The sizes of those that have not been answered, oldest first. */
  private readonly largeRequests: number[] = [];

  constructor(
    options: RedisOptions,
    private readonly timeout: number,
  ) {
    this.connectTimeout = Math.max(timeout, options.connectTimeout ?? SHORTEST_CONNECT_TIMEOUT);
    const redis = (this.redis = new DiscreetClient({ ...options, ...SAFE_OPTIONS }));
    const deliver = (channel: string, text: string): void => this.messages$.next({ channel, text });
    redis.on('message', deliver).on('smessage', deliver);
    // Every error is final: after a refused SELECT, for one, ioredis would go on in database 0.
    redis.on('error', (error: Error) => this.close(error));
    redis.on('close', () => this.close(new Error(CONNECTION_CLOSED)));
    redis.on('moved', () => this.close(new Error('a slot has moved')));
    this.watchdog = new Watchdog(timeout, () => this.checkSilence());
    this.ready = this.connect();
  }

  /** `standalone` or `cluster`. Unknown where `INFO` is refused. Behind a proxy, `INFO` may describe only one shard. */
  get mode(): string | undefined {
    return this.redis.hasRedirected ? 'cluster' : this.statedMode;
  }

  get bytesRead(): number {
    return this.redis.stream?.bytesRead ?? 0;
  }

  send(command: string, args: readonly Argument[], bytes: number = 0): Promise<unknown> {
    return this.dispatch(new Request(command, args), bytes);
  }

  /** One channel a command, since one that is refused would fail the others. */
  subscribe(channel: string, sharded: boolean): Promise<unknown> {
    return this.dispatch(new Command(sharded ? 'ssubscribe' : 'subscribe', [channel]), 0);
  }

  /** What is sent in the rest of this tick goes in one write. */
  cork(): void {
    const { stream } = this.redis;
    if (!stream) return;
    stream.cork();
    nextTick(() => stream.uncork());
  }

  close(cause: Error): void {
    if (this.failure) return;
    this.failure = cause;
    this.watchdog.stop();
    if (this.redis.status !== 'end') this.redis.disconnect();
    this.redis.stream?.destroy();
    this.closed$.next(cause);
    this.closed$.complete();
  }

  private dispatch(command: Command, bytes: number): Promise<unknown> {
    // The socket ends a moment before it reports that.
    if (this.failure || !this.redis.stream.writable)
      return Promise.reject(this.failure ?? new Error(CONNECTION_CLOSED));
    if (this.redis.commandQueue.length === 0) this.watchdog.start();
    const reply = this.redis.sendCommand(command) as Promise<unknown>;
    if (bytes < SMALL_REQUEST) return reply;
    this.largeRequests.push(bytes);
    return reply.finally(() => this.largeRequests.shift());
  }

  private checkSilence(): void {
    const { redis, watchdog, connecting, connectTimeout } = this;
    if (!connecting && redis.commandQueue.length === 0) return watchdog.stop();
    const progress = redis.status === 'connecting' ? -1 : this.bytesRead;
    if (progress !== this.progress) [this.progress, watchdog.waited] = [progress, watchdog.tick];
    // Sending shows no progress until it is done.
    if (watchdog.waited < (connecting ? connectTimeout : watchdog.allowanceFor(this.largeRequests[0] ?? 0))) return;
    this.close(new Error(`no reply within ${connecting ? connectTimeout : this.timeout} ms`));
  }

  private async connect(): Promise<this> {
    // Only a call that is waiting may keep the process alive. Otherwise it would never exit after a failed bootstrap.
    this.watchdog.start().unref();
    setImmediate(() => this.redis.stream?.unref());
    try {
      await this.redis.connect();
      const info = String(await this.send('INFO', ['server']).catch(() => ''));
      this.serverId = /^run_id:(\w+)/m.exec(info)?.[1];
      this.statedMode = /^(?:redis|server)_mode:(\w+)/m.exec(info)?.[1];
      this.hasShardedChannels = !/^redis_version:[1-6]\./m.test(info);
    } catch (error) {
      this.close(error as Error);
    }
    // A plain error, since a refusal in the handshake is an outage and not the refusal of one command.
    if (this.failure) throw new Error(describeFailure(this.failure));
    this.watchdog.stop();
    this.connecting = false;
    return this;
  }
}
