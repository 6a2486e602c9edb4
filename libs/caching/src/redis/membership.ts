import type { Batch } from './batch.js';
import type { PartitionKeys } from './key-layout.js';
import type { Link } from './link.js';
import type { Network } from './network.js';
import { isLater, parsePosition, type Position } from './position.js';
import { batchScript, JOIN_SCRIPT, SEPARATOR } from './scripts/assembly.js';

export interface StreamSettings {
  readonly maxLength: number;
  /** How long entries are kept, in milliseconds. May be `Infinity`. */
  readonly retention: number;
  readonly notifyEnabled: boolean;
}

export interface Joined {
  readonly newest: Position;
  /** Redis had lost writes that this process knew of, so the partition's entries have been invalidated. */
  readonly rolledBack: boolean;
  readonly serverChanged: boolean;
}

type JoinReply = [fence: string, newest: string, rolledBack: number] | [partitions: string];

/**
 * What this process knows of a partition, and shows to Redis with each script.
 *
 * The *fence* is a token in the partition's head. A batch runs only if it carries the present one. A process that has
 * given up on a batch replaces the fence when it next joins, so that batch cannot run if it arrives late. Other
 * processes are turned away once, join, and send their batches again.
 *
 * The *witness* is the newest stream entry that this process has written or seen. If Redis has lost it but still has
 * older ones, Redis has gone back in time. A batch runs only if the stream has come at least that far.
 */
export class Membership {
  lastWritten: Position | undefined;
  lastSeen: Position | undefined;
  /** An entry that a reader has found missing. Later writes on the same connection must not hide that. */
  missing: Position | undefined;

  private fence: string = '';
  private revokedFence: string = '';
  private serverId: string | undefined;
  private streamArgument: string = '';

  constructor(
    private readonly network: Network,
    private readonly keys: PartitionKeys,
    private readonly settings: StreamSettings,
  ) {}

  revokeFence(): void {
    this.revokedFence = this.fence;
  }

  async join(link: Link, sharded: boolean): Promise<Joined> {
    const { keys, network } = this;
    const { disagreements, layout } = network;
    if (!disagreements.has(this)) this.checkAgreement();
    this.streamArgument = this.describeStream(sharded);
    const serverChanged = this.fence !== '' && link.serverId !== this.serverId;
    const { missing } = this;
    const known = [missing, this.witness()].flatMap((entry) => (entry ? [entry.id, entry.from] : []));
    const scriptKeys = [keys.head, keys.stream, keys.absent];
    const shared = [this.revokedFence, network.nextToken(), this.streamArgument];
    const own = [layout.partitions, Number(serverChanged), ...known];
    // Sent in full, so that a join never depends on the server's script cache.
    const reply = (await link.send('EVAL', [JOIN_SCRIPT.source, 3, ...scriptKeys, ...shared, ...own])) as JoinReply;
    if (reply.length === 1) {
      const message =
        `this process has redis.partitions = ${layout.partitions}, but the data of its appName has ${reply[0]}. ` +
        'Use that number, or another appName';
      disagreements.set(this, message);
      network.disagreed$.next(message);
      throw new Error(message);
    }
    disagreements.delete(this);
    this.checkAgreement();
    const newest = parsePosition(reply[1]);
    this.fence = reply[0];
    this.revokedFence = '';
    this.serverId = link.serverId;
    this.lastWritten = newest;
    this.lastSeen = undefined;
    if (this.missing === missing) this.missing = undefined;
    return { newest, rolledBack: reply[2] === 1, serverChanged };
  }

  send(link: Link, batch: Batch): Promise<unknown[]> {
    const script = batchScript(batch.parts);
    const known = link.scripts.has(script.digest);
    if (!known) link.scripts.add(script.digest);
    const { args } = batch;
    args[0] = known ? script.digest : script.source;
    args[2] = this.keys.head;
    args[3] = this.keys.stream;
    args[4] = this.keys.absent;
    args[5] = this.fence;
    args[8] = this.witness()?.id ?? '';
    if (batch.parts !== 0) {
      args[6] = this.network.nextToken();
      args[7] = this.streamArgument;
    }
    return link.send(known ? 'EVALSHA' : 'EVAL', args, batch.bytes) as Promise<unknown[]>;
  }

  witness(): Position | undefined {
    const { lastWritten, lastSeen } = this;
    return lastWritten && lastSeen && isLater(lastSeen.id, lastWritten.id) ? lastSeen : lastWritten;
  }

  private checkAgreement(): void {
    for (const message of this.network.disagreements.values()) throw new Error(message);
  }

  private describeStream(sharded: boolean): string {
    const { maxLength, retention, notifyEnabled } = this.settings;
    const ring = sharded ? 'SPUBLISH' : 'PUBLISH';
    const lifetime = Number.isSafeInteger(retention) ? retention : 0;
    return [maxLength, lifetime, notifyEnabled ? ring : '', this.keys.channel].join(SEPARATOR);
  }
}
