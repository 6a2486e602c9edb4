import { AsyncResource } from 'node:async_hooks';
import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import net from 'node:net';
import { decodeRequest, encodeRequest, FrameSplitter, isPublishedMessage } from '../rig/resp.js';
import type { Lane, Link, Setting } from './plan.js';
import { virtual } from './virtual-process.js';
import type { VirtualRedis } from './virtual-redis.js';

const SLOTS = 16_384;
/** A master's port is this plus its number. An app's host is its name. Neither is ever dialled. */
export const FIRST_PORT = 7000;

const blob = (text: string): string => `$${text.length}\r\n${text}\r\n`;

/** As much of a socket as ioredis uses. */
class MemorySocket extends EventEmitter {
  writable = true;
  destroyed = false;
  bytesRead = 0;
  readonly channels = new Set<string>();
  private readonly context = new AsyncResource('MemorySocket');
  private readonly splitter = new FrameSplitter();

  constructor(
    readonly link: Link,
    private readonly onRequest: (words: string[]) => void,
  ) {
    super();
    for (const name of ['setNoDelay', 'setKeepAlive', 'setTimeout', 'resume', 'cork', 'uncork', 'ref', 'unref'])
      Object.assign(this, { [name]: () => this });
  }

  write(data: string | Buffer): boolean {
    for (const frame of this.splitter.push(Buffer.from(data))) this.onRequest(decodeRequest(frame));
    return true;
  }

  receive(frame: Buffer): void {
    if (this.destroyed) return;
    this.bytesRead += frame.length;
    this.context.runInAsyncScope(() => this.emit('data', frame));
  }

  end(): void {
    this.destroy();
  }

  destroy(): void {
    if (this.destroyed) return;
    [this.destroyed, this.writable] = [true, false];
    this.context.runInAsyncScope(() => process.nextTick(() => this.emit('close')));
  }
}

type Packet = { readonly socket: MemorySocket; lane: Lane } & ({ words: string[] } | { frame: Buffer });

const laneOf = ({ app, master }: Link, carries: string): Lane => `${carries} ${app}-${master}`;

/**
 * Everything between the apps and Redis. Each link has a lane for requests, one for replies and one for rings, which keep
 * their order. A lane flows freely unless it is held. What a closed connection still had to send strays into a fourth.
 */
export class Network {
  readonly held = new Set<Lane>();
  /** Of all that Redis was asked, and when. Two runs that differ at all differ in this. */
  readonly fingerprint = createHash('sha1');
  private packets: Packet[] = [];
  private readonly sockets = new Set<MemorySocket>();
  private readonly dead = new Set<string>();

  constructor(
    private readonly redis: VirtualRedis,
    private readonly setting: Setting,
    private readonly trace?: (line: string) => void,
  ) {
    Object.assign(net, {
      createConnection: ({ host, port }: { host: string; port: number }) =>
        this.open({ app: host, master: port - FIRST_PORT }),
    });
    redis.onRing = ({ channel, frame }) => {
      for (const socket of this.sockets)
        if (socket.channels.has(channel)) this.packets.push({ socket, lane: laneOf(socket.link, 'rings'), frame });
    };
  }

  static lanesOf(link: Link): Lane[] {
    return ['requests', 'replies', 'rings'].map((carries) => laneOf(link, carries));
  }

  static ringsOf(link: Link): Lane {
    return laneOf(link, 'rings');
  }

  /** The lanes in which something waits. */
  get busy(): Lane[] {
    return [...new Set(this.packets.map(({ lane }) => lane))];
  }

  isQuietFor(app: string): boolean {
    return !this.packets.some(({ socket }) => socket.link.app === app);
  }

  /** Delivers all that is not held, and what follows from it. A round trip is two hops. */
  async flow(hops = Infinity): Promise<void> {
    await virtual.settle();
    for (let hop = 0; hop < hops; hop++) {
      const free = this.packets.filter(({ lane }) => !this.held.has(lane));
      if (free.length === 0) return;
      await this.deliver(free);
    }
  }

  /** Delivers the oldest packet of a lane. */
  pass(lane: Lane): Promise<void> {
    return this.deliver(this.packets.filter((packet) => packet.lane === lane).slice(0, 1));
  }

  /** The reply to a subscription comes in the same lane, and is not lost. */
  lose(lane: Lane): void {
    const isRing = (packet: Packet): boolean => 'frame' in packet && isPublishedMessage(packet.frame);
    this.packets = this.packets.filter((packet) => packet.lane !== lane || !isRing(packet));
  }

  cut({ app, master }: Link): void {
    for (const socket of this.sockets) if (socket.link.app === app && socket.link.master === master) socket.destroy();
  }

  /** Nothing of the app leaves or reaches it again. */
  kill(app: string): void {
    this.dead.add(app);
    this.packets = this.packets.filter(({ socket }) => socket.link.app !== app);
    for (const socket of this.sockets) if (socket.link.app === app) this.sockets.delete(socket);
  }

  private open(link: Link): MemorySocket {
    const socket: MemorySocket = new MemorySocket(link, (words) => {
      if (this.sockets.has(socket)) this.packets.push({ socket, lane: laneOf(link, 'requests'), words });
    });
    if (!this.dead.has(link.app)) this.sockets.add(socket);
    return socket.once('close', () => {
      this.sockets.delete(socket);
      this.packets = this.packets.filter((packet) => packet.socket !== socket || 'words' in packet);
      for (const packet of this.packets)
        if (packet.socket === socket) this.held.add((packet.lane = laneOf(link, 'strays')));
    });
  }

  private async deliver(packets: readonly Packet[]): Promise<void> {
    this.packets = this.packets.filter((packet) => !packets.includes(packet));
    const requests = packets.filter((packet) => 'words' in packet);
    const replies = await Promise.all(requests.map(({ socket, words }) => this.answer(socket, words)));
    requests.forEach(({ socket }, index) => {
      const lane = laneOf(socket.link, socket.channels.size > 0 ? 'rings' : 'replies');
      if (!socket.destroyed) this.packets.push({ socket, lane, frame: replies[index]! });
    });
    // Each socket gets what has come for it in one read.
    const arrivals = new Map<MemorySocket, Buffer[]>();
    for (const packet of packets) {
      this.trace?.(`${packet.lane}: ${describe(packet)}`);
      if ('frame' in packet) arrivals.set(packet.socket, [...(arrivals.get(packet.socket) ?? []), packet.frame]);
    }
    for (const [socket, frames] of arrivals) {
      socket.receive(Buffer.concat(frames));
      await virtual.settle();
    }
  }

  private answer(socket: MemorySocket, words: string[]): Promise<Buffer> | Buffer {
    const name = words[0]!.toUpperCase();
    this.fingerprint.update(`${virtual.elapsed} ${socket.link.app} ${name} ${words.slice(2).join()}`);
    if (name === 'CLUSTER') return Buffer.from(this.slots(socket.link.app));
    if (name === 'INFO') {
      const mode = this.setting.masters > 1 ? 'cluster' : 'standalone';
      return Buffer.from(blob(`redis_version:7.0.0\r\nredis_mode:${mode}\r\nrun_id:master${socket.link.master}\r\n`));
    }
    if (name === 'SUBSCRIBE' || name === 'SSUBSCRIBE') socket.channels.add(words[1]!);
    return name === 'SCAN' ? this.scan(words) : this.redis.run(words);
  }

  /** All keys come in the middle step. */
  private async scan(words: string[]): Promise<Buffer> {
    const [page, { scanPages }] = [Number(words[1]), this.setting];
    const keys = page === scanPages >> 1 ? await this.redis.keys(words[words.indexOf('MATCH') + 1]) : [];
    return Buffer.from(`*2\r\n${blob(String((page + 1) % scanPages))}${encodeRequest(keys)}`, 'latin1');
  }

  /** The one server poses as several masters, each with an equal share of the slots. */
  private slots(host: string): string {
    const { masters } = this.setting;
    const edge = (master: number): number => Math.floor((SLOTS * master) / masters);
    const ranges = Array.from(
      { length: masters },
      (_, master) =>
        `*3\r\n:${edge(master)}\r\n:${edge(master + 1) - 1}\r\n*2\r\n${blob(host)}:${FIRST_PORT + master}\r\n`,
    );
    return `*${masters}\r\n${ranges.join('')}`;
  }
}

function describe(packet: Packet): string {
  const text =
    'words' in packet
      ? packet.words.filter((word) => word.length < 400).join(' ')
      : packet.frame.toString('latin1').replace(/^[$*>]\d+\r\n/gm, '');
  return text.replace(/[^ -~]+/g, ' ');
}
