import type { Connection } from '../connection/connection.js';
import { ReplyError } from '../connection/failures.js';
import type { Argument } from '../connection/request.js';
import { Batch, type Call } from './batch.js';
import type { PartitionSession } from './partition-session.js';
import type { Route } from './route.js';

export interface Read extends Call {
  /** How many keys it adds to the `MGET`. */
  readonly width: number;
  /** Names what it needs. It is asked anew if the batch is sent again. */
  ask(request: ReadRequest): void;
  /** Must not throw. */
  answer(request: ReadRequest): void;
}

/** The plain commands of one batch: those for hashes and sets, and then one `MGET` for the values and marks. */
export class ReadRequest {
  private readonly keys: string[];
  private readonly commands: [name: string, args: Argument[]][] = [];
  private readonly shared: Map<string, number> = new Map();
  private values: (string | null)[] = [];
  private replies: unknown[] = [];

  constructor(readonly session: PartitionSession) {
    this.keys = [session.keys.guard];
  }

  routeOf(cache: string): Route {
    return this.session.routeOf(cache);
  }

  /** Returns the place of the key's text, for `valueAt`. */
  get(key: string): number {
    return this.keys.push(key) - 1;
  }

  /** `get`, for a key that other calls may want too. */
  share(key: string): number {
    const place = this.shared.get(key) ?? this.get(key);
    this.shared.set(key, place);
    return place;
  }

  /** Returns the place of the reply, for `replyAt`. */
  command(name: string, args: Argument[]): number {
    return this.commands.push([name, args]) - 1;
  }

  valueAt(place: number): string | null {
    return this.values[place] as string | null;
  }

  /** `undefined` when no call has shared the key. */
  sharedValue(key: string): string | null | undefined {
    const place = this.shared.get(key);
    return place === undefined ? undefined : this.values[place];
  }

  /** `undefined` for a key of another type. */
  replyAt(place: number): unknown {
    return this.replies[place];
  }

  async send(connection: Connection): Promise<void> {
    const { fence, serial } = this.session;
    // The marks are read last. They never come back, so an entry that they vouch for was valid when it was read.
    if (this.commands.length === 0) {
      this.values = (await connection.send('MGET', this.keys)) as (string | null)[];
    } else {
      connection.cork();
      const sent = this.commands.map(([name, args]) => connection.send(name, args).catch(unlessWrongType));
      this.replies = await Promise.all([...sent, connection.send('MGET', this.keys)]);
      this.values = this.replies.pop() as (string | null)[];
    }
    const guard = this.values[0];
    if (guard?.startsWith(`${fence} `) && Number(guard.slice(fence.length)) >= serial) return;
    throw new ReplyError('FENCED the partition needs a new handshake');
  }
}

export class ReadBatch extends Batch<Read> {
  readonly changesData: boolean = false;
  private request: ReadRequest | undefined;

  send(connection: Connection, session: PartitionSession): Promise<void> {
    const request = (this.request = new ReadRequest(session));
    for (const read of this.calls) read.ask(request);
    return request.send(connection);
  }

  answer(): undefined {
    for (const read of this.calls) read.answer(this.request as ReadRequest);
  }

  protected widthOf(read: Read): number {
    return read.width;
  }
}

function unlessWrongType(error: Error): undefined {
  if (!error.message.startsWith('WRONGTYPE')) throw error;
}
