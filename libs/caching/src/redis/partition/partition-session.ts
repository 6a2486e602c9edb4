import { performance } from '../../time/real-time.js';
import type { Connection } from '../connection/connection.js';
import type { PartitionKeys } from '../key-layout.js';
import type { RedisClient } from '../redis-client.js';
import { HANDSHAKE, type HandshakeReply, type HandshakeRequest } from '../scripts/handshake.lua.js';
import { isLater, parsePosition, type Position, serialOf, timeOf } from './position.js';
import { readFields, readRegistry, type RegisteredCache } from './registry.js';
import { Route } from './route.js';
import { ServerClock } from './server-clock.js';
import { Stream, type StreamRole } from './stream.js';

export interface Handshake {
  /** Redis had lost writes that this process knew of, so the partition's entries have been invalidated. */
  readonly rolledBack: boolean;
  /** What this process has read from the partition may have been invalidated without its hearing of it. */
  readonly voidsCopies: boolean;
  readonly isRenewal: boolean;
}

type Use = HandshakeRequest['uses'][number];

/**
 * What this process knows of a partition. A handshake sets it, and each batch checks that it still holds.
 *
 * The *fence* is a token in the partition's guard. A batch counts only under the present one. A process that has given up
 * on a batch replaces the fence, so that batch cannot run if it arrives late. So does whoever changes the registry or a
 * generation. Other processes are turned away once, shake hands, and send their batches again.
 *
 * The guard also counts the scripts that have run. If that *serial* is below one that this process has seen, or a stream
 * has lost its witness, Redis has gone back in time.
 *
 * A *renewal* is a handshake that registers all this process's uses, and reads the whole registry. Any other exchanges
 * only what has been added, so that a new cache costs the same however many there are.
 */
export class PartitionSession {
  readonly clock: ServerClock = new ServerClock();
  /** The sets of operations whose script has been sent in full since the last renewal. */
  readonly scripts: Set<number> = new Set();
  fence: string = '';
  serial: number = 0;
  beacon: string = '';
  /** The generations that entries record: one for what was written, and one for what was loaded. */
  written: string = '';
  loaded: string = '';
  registry: Map<string, RegisteredCache> = new Map();
  /** Those that the registry named at the last renewal. */
  topics: ReadonlySet<string> = new Set();
  sharded: boolean = false;
  /** It has something to tell Redis that the last handshake did not. */
  hasNews: boolean = false;
  isRenewalDue: boolean = true;

  private readonly uses: Map<string, Use> = new Map();
  private readonly unregistered: Set<Use> = new Set();
  private readonly streams: Map<string, Stream> = new Map();
  private readonly followed: Set<Stream> = new Set();
  private readonly routes: Map<string, Route> = new Map();
  /** How many additions to the registry it has read. */
  private additions: number = 0;
  private revokedFence: string | undefined;
  private connection: Connection | undefined;

  constructor(
    readonly client: RedisClient,
    readonly keys: PartitionKeys,
  ) {}

  get isEstablished(): boolean {
    return this.fence !== '';
  }

  /** Asks for the cache's invalidations on this topic. An empty kind is for a cache that is defined elsewhere. */
  use(cache: string, topic: string, kind: string): void {
    const use = { cache, topic, kind };
    this.uses.set(cache, use);
    this.unregistered.add(use);
    this.hasNews = true;
  }

  follow(stream: Stream): void {
    this.followed.add(stream);
    this.hasNews = true;
  }

  stream(topic: string, role: StreamRole): Stream {
    const { client, keys } = this;
    const name = decodeURIComponent(topic);
    const stream =
      this.streams.get(`${topic} ${role}`) ??
      new Stream(keys.root, topic, role, client.layout.channelOf(keys, name), client.streamSettingsOf(name));
    this.streams.set(`${topic} ${role}`, stream);
    return stream;
  }

  routeOf(cache: string): Route {
    return this.routes.get(cache) ?? this.findRoute(cache);
  }

  revokeFence(): void {
    this.revokedFence = this.fence;
  }

  see(stream: Stream, position: Position): void {
    stream.see(position);
    // An entry from before the handshake may have been counted by a guard that has since been evicted.
    const serial = stream.atHandshake && isLater(position.id, stream.atHandshake.id) ? serialOf(position) : 0;
    if (Number.isSafeInteger(serial)) this.serial = Math.max(this.serial, serial);
  }

  async shakeHands(connection: Connection, sharded: boolean): Promise<Handshake> {
    const { keys, client } = this;
    client.checkAgreement(keys.index);
    this.sharded = sharded;
    const [streams, unregistered] = [[...this.followed], [...this.unregistered]];
    const isRenewal = this.isRenewalDue || connection !== this.connection || streams.some((it) => !it.atHandshake);
    if (isRenewal) this.scripts.clear();
    this.hasNews = false;
    const missing = streams.map((stream) => stream.missing);
    const request = this.request(connection, streams, isRenewal);
    const declared = [keys.head, keys.guard, keys.scratch, keys.beacon, ...streams.map(({ key }) => key)];
    const sentAt = performance.now();
    // A renewal is sent in full, so that it never depends on the server's script cache.
    const args = [
      isRenewal ? HANDSHAKE.source : HANDSHAKE.digest,
      declared.length,
      ...declared,
      JSON.stringify(request),
    ];
    const reply = (await connection.send(isRenewal ? 'EVAL' : 'EVALSHA', args)) as HandshakeReply;
    if (reply.length === 1) throw client.disagree(keys.index, reply[0]);
    client.agree(keys.index);

    const [now, guard, beacon, fields, newest, rings, rolledBack, newUses] = reply;
    const head = readFields(fields);
    const wasForgotten = newUses > unregistered.length;
    const isOtherServer = request.server !== request.formerServer;
    const voidsCopies = this.isEstablished && (head.get('loaded') !== this.loaded || wasForgotten || isOtherServer);
    const [fence = '', serial] = guard.split(' ');
    this.learn(head, isRenewal, beacon);
    Object.assign(this, { fence, serial: Number(serial), beacon, connection });
    this.written = head.get('written') as string;
    this.loaded = head.get('loaded') as string;
    this.clock.sample(timeOf(now), sentAt);
    this.routes.clear();
    for (const use of unregistered) this.unregistered.delete(use);
    for (const [index, stream] of streams.entries()) {
      stream.atHandshake = stream.witness = parsePosition(newest[index] as string);
      if (isRenewal) stream.noteRing(typeof rings[index] === 'string');
      if (stream.missing === missing[index]) stream.missing = undefined;
    }
    return { rolledBack: rolledBack === 1, voidsCopies, isRenewal };
  }

  private learn(head: ReadonlyMap<string, string>, isRenewal: boolean, beacon: string): void {
    const news = readRegistry(head);
    const topics = [...news.values()].flatMap(({ uses }) => [...uses.keys()]);
    this.additions = Number(head.get('added')) || 0;
    if (isRenewal) return void Object.assign(this, { registry: news, topics: new Set(topics), isRenewalDue: false });
    for (const [name, cache] of news) {
      const { uses = [], sweep } = this.registry.get(name) ?? {};
      this.registry.set(name, { ...cache, sweep, uses: new Map([...uses, ...cache.uses]) });
    }
    // Whatever else happens to the registry changes the beacon. A new topic may have to be migrated.
    this.isRenewalDue ||= !head.has('added') || beacon !== this.beacon || topics.some((it) => !this.topics.has(it));
    this.hasNews ||= this.isRenewalDue;
  }

  private request(connection: Connection, streams: readonly Stream[], isRenewal: boolean): HandshakeRequest {
    return {
      token: this.client.nextToken(),
      partitions: String(this.client.layout.partitions),
      fence: this.fence,
      serial: this.serial,
      revoke: this.revokedFence === this.fence,
      server: connection.serverId ?? '',
      formerServer: this.connection?.serverId ?? '',
      isFirst: !this.isEstablished,
      reconnected: connection !== this.connection,
      isVisitor: this.uses.size + streams.length === 0,
      additions: isRenewal ? undefined : this.additions,
      uses: [...(isRenewal ? this.uses.values() : this.unregistered)],
      streams: streams.map((stream) => ({
        settings: stream.describeSettings(this.sharded),
        witnesses: [stream.missing, stream.witness].flatMap((entry) => (entry ? `${entry.id} ${entry.from}` : [])),
      })),
    };
  }

  private findRoute(cache: string): Route {
    const [own, registered] = [this.uses.get(cache), this.registry.get(cache)];
    const topics = [...new Set([...(own ? [own.topic] : []), ...(registered?.uses.keys() ?? [])])];
    const route = new Route(
      this.keys.root,
      cache,
      own?.kind || registered?.kind || 'value',
      registered?.home || (topics[0] ?? ''),
      topics.map((topic) => this.stream(topic, 'invalidations')),
    );
    this.routes.set(cache, route);
    return route;
  }
}
