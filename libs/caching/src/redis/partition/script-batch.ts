import { Unconfirmed } from '../../reporting/unconfirmed.js';
import { performance } from '../../time/real-time.js';
import type { Connection } from '../connection/connection.js';
import { classifyRefusal, describeFailure } from '../connection/failures.js';
import type { Argument } from '../connection/request.js';
import { batchScript } from '../scripts/script.js';
import { Batch } from './batch.js';
import { type Change, lifetimeArgument } from './change.js';
import type { PartitionSession } from './partition-session.js';
import { parsePosition, timeOf } from './position.js';
import type { Stream } from './stream.js';

/** Its first argument and two marks, and the key and settings of up to two topics. */
const RUN_WIDTH = 7;

/** Changes that go to Redis as one script, in the form that its driver describes. */
export class ScriptBatch extends Batch<Change> {
  readonly changesData: boolean = true;
  private operations: number = 0;
  private replies: unknown[] = [];

  override add(change: Change): boolean {
    const added = super.add(change);
    if (added) this.operations |= change.operation.bit;
    return added;
  }

  /** A script that is sent in full always runs, so it would overtake one that the server has forgotten. */
  override waitsForEarlier(session: PartitionSession): boolean {
    return !session.scripts.has(this.operations);
  }

  async send(connection: Connection, session: PartitionSession): Promise<void> {
    const request = new ScriptRequest(session);
    for (let first = 0; first < this.calls.length;) first = request.addRun(this.calls, first);
    for (const change of this.calls) change.sentWith = request.token;
    const { source, digest } = batchScript(this.operations);
    const isKnown = session.scripts.has(this.operations);
    session.scripts.add(this.operations);
    const sentAt = performance.now();
    const args = request.toArguments(isKnown ? digest : source);
    this.replies = (await connection.send(isKnown ? 'EVALSHA' : 'EVAL', args, this.size)) as unknown[];
    if (this.hasFailed) return;
    for (const stream of request.streams) {
      const written = this.replies.shift();
      if (typeof written !== 'string') continue;
      const [text = '', ringRefusal] = written.split('\n', 2);
      const position = parsePosition(text);
      stream.noteRing(ringRefusal !== undefined);
      session.see(stream, position);
      // A later entry of one millisecond may be that of a stream which is ahead of the clock.
      if (position.id.endsWith('-0')) session.clock.sample(timeOf(position.id), sentAt);
    }
  }

  answer(): string | undefined {
    let refusal: string | undefined;
    for (let index = 0; index < this.calls.length; index++) {
      let reply = this.replies[index];
      if (isFailure(reply)) {
        const cause = describeFailure(reply[1]);
        if (refusal === undefined || classifyRefusal(cause) === 'away') refusal = cause;
        reply = new Unconfirmed(cause);
      }
      (this.calls[index] as Change).settle(reply);
    }
    return refusal;
  }

  protected widthOf(change: Change): number {
    const last = this.calls.at(-1);
    const opening = last && change.continuesRunOf(last) ? 0 : RUN_WIDTH + change.tags.length;
    return opening + (change.operation.keyed ? 2 : 0) + change.keys.length + change.args.length;
  }
}

class ScriptRequest {
  readonly streams: Stream[] = [];
  private readonly keys: string[] = [];
  private readonly args: Argument[] = [];
  token: string;

  constructor(private readonly session: PartitionSession) {
    this.token = session.client.nextToken();
  }

  /** Adds the run that starts at `first`, and returns where the next one does. */
  addRun(changes: readonly Change[], first: number): number {
    const { keys, args } = this;
    const leader = changes[first] as Change;
    const { operation, cache, tags, stream } = leader;
    const route = cache === '' ? undefined : this.session.routeOf(cache);
    const [firstKey, opening] = [keys.length, args.push('') - 1];
    if (route) keys.push(route.all, route.any, ...tags.map((tag) => route.markOfTag(tag)));
    let [next, longest] = [first, 0];
    for (let change = changes[next]; change?.continuesRunOf(leader); change = changes[++next]) {
      if (route && operation.keyed) keys.push(route.entryOf(change.id as string), route.markOfKey(change.id as string));
      for (const key of change.keys) keys.push(key);
      for (const argument of change.args) args.push(argument);
      longest = Math.max(longest, change.lifetime);
      // A process knows its own entries by how their token starts.
      if (change.isForeign && this.token.startsWith(this.session.client.nodeId)) this.token = `_${this.token}`;
    }
    const targets = (stream ? [stream] : (route?.streams ?? [])).map((target) => placeOf(target, this.streams));
    const sizes = `${next - first} ${keys.length - firstKey} ${args.length - opening - 1}`;
    const scope = `${route?.kind ?? ''} ${targets.join()} ${tags.length} ${lifetimeArgument(longest)}`;
    args[opening] = `${operation.name} ${sizes} ${scope}`;
    return next;
  }

  toArguments(script: string): Argument[] {
    const { session, streams } = this;
    const { head, guard, scratch } = session.keys;
    const now = String(session.clock.now()).padStart(13, '0');
    const args: Argument[] = [script, 3 + streams.length + this.keys.length, head, guard, scratch];
    return args.concat(
      streams.map(({ key }) => key),
      this.keys,
      `${session.fence} ${session.serial} ${this.token} ${now} ${streams.length}`,
      streams.map((stream) => stream.describeSettings(session.sharded)),
      this.args,
    );
  }
}

function isFailure(reply: unknown): reply is ['error', string] {
  return Array.isArray(reply) && reply[0] === 'error';
}

/** Counted from 1, as in Lua. An item that is not in the list is added. */
function placeOf<T>(item: T, list: T[]): number {
  return list.indexOf(item) + 1 || list.push(item);
}
