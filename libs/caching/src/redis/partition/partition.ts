import { Subject } from 'rxjs';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Connection } from '../connection/connection.js';
import { classify, describeFailure, isRefusal } from '../connection/failures.js';
import type { Argument } from '../connection/request.js';
import type { RedisClient } from '../redis-client.js';
import { Change, type ChangeRequest } from './change.js';
import { type Migration, PartitionLink } from './partition-link.js';
import type { StreamEntry } from './position.js';
import { type Read, ReadBatch } from './read-batch.js';
import { ScriptBatch } from './script-batch.js';
import type { Stream } from './stream.js';
import { type StreamPage, StreamReads } from './stream-reads.js';

/** The calls on one slot's share of an app: its entries, marks and streams. */
export class Partition extends PartitionLink {
  /** Emits when a stream says that a transaction has intents here. */
  readonly intents$: Subject<void> = new Subject<void>();
  /** Emits when this process pins marks for ever. */
  readonly lastingMarks$: Subject<void> = new Subject<void>();

  protected readonly migration: Migration;
  private readonly streamReads: StreamReads;

  constructor(client: RedisClient, index: number, migrationOf: (partition: Partition) => Migration) {
    super(client, index);
    this.streamReads = new StreamReads(this.keys, client.topology);
    this.migration = migrationOf(this);
    this.shakeHands();
  }

  /** Whether a call would get as far as the queue. */
  get takesCalls(): boolean {
    return !this.isDown && !this.pipeline.obstacle;
  }

  /** The share of `timeout` that the last batch took. */
  get slowness(): number {
    return this.pipeline.deadlines.latency / this.client.timeout;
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

  /** Resolves behind the calls made so far, with whether the session still holds for this cache. */
  check(cache: string = '', id?: string): Promise<boolean> {
    return new Promise((resolve) => {
      const ask: Read['ask'] = (request) => cache && request.routeOf(cache);
      this.read({
        cache,
        id,
        weight: 1,
        size: 0,
        width: 2,
        ask,
        answer: () => resolve(true),
        fail: () => resolve(false),
      });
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
    if (!this.migration.isUnderWay) {
      const page = await read();
      if (page instanceof Unconfirmed) {
        if (this.state !== 'handshake') return page;
      } else if (page.beacon === this.session.beacon) return page.entries;
      this.shakeHands();
    }
    // A batch also brings what the earlier release has invalidated into the stream.
    const page = (await this.check()) ? await read() : this.failure;
    return page instanceof Unconfirmed ? page : page.entries;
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
}
