import { randomBytes } from 'node:crypto';
import { Subject } from 'rxjs';
import type { RedisSettings } from '../options/settings.js';
import type { Reporter } from '../reporting/reporter.js';
import type { TimeProvider } from '../time/time-provider.js';
import { ClusterTopology } from './cluster-topology.js';
import { KeyLayout } from './key-layout.js';
import { Dialer } from './dialer.js';
import { Flusher } from './flusher.js';
import { Outages } from './outages.js';
import { SentinelTopology } from './sentinel-topology.js';
import { Server } from './server.js';
import { StreamReads } from './stream-reads.js';
import { nameOf, SingleServer, type Topology } from './topology.js';

/** Even over up to eight masters and usable with 32, while an idle process polls only 32 streams. */
const CLUSTER_PARTITIONS = 32;

/** What all partitions of one app share: its identity, the key layout, and the servers with their connections. */
export class Network {
  /** Starts every token of this process, so that it knows its own announcements. */
  readonly nodeId: string = randomBytes(6).toString('base64url');
  readonly layout: KeyLayout;
  readonly topology: Topology;
  readonly streamReads: StreamReads;
  readonly outages: Outages;
  readonly flusher: Flusher;
  /** The partitions that found another partition count in Redis, with the message. While there is one, none works. */
  readonly disagreements: Map<object, string> = new Map<object, string>();
  readonly disagreed$: Subject<string> = new Subject<string>();

  private readonly dialer: Dialer;
  private readonly servers: Map<string, Server> = new Map<string, Server>();
  private readonly homes: Map<object, Server> = new Map<object, Server>();
  private tokens: number = 0;

  constructor(
    private readonly settings: RedisSettings,
    appName: string,
    readonly timeout: number,
    reporter: Reporter,
    time: TimeProvider,
  ) {
    const { cluster, sentinels, client } = settings;
    const partitions = cluster ? (settings.partitions ?? CLUSTER_PARTITIONS) : 1;
    this.layout = new KeyLayout(settings.keyPrefix + appName, partitions, !!cluster, client.db ?? 0);
    this.streamReads = new StreamReads(!!cluster);
    this.outages = new Outages(reporter, time);
    this.dialer = new Dialer(timeout);
    this.flusher = new Flusher(this.dialer);
    if (cluster) this.topology = new ClusterTopology(cluster, client, this.dialer);
    else if (sentinels) this.topology = new SentinelTopology(settings.name as string, sentinels, client, this.dialer);
    else this.topology = new SingleServer(client);
  }

  /** A name that no other process will ever make. */
  nextToken(): string {
    return this.nodeId + (this.tokens++).toString(36);
  }

  /** The master of the slot, as the topology has it now. */
  async locate(slot: number): Promise<Server> {
    const address = await this.topology.locate(slot);
    const { client, cluster } = this.settings;
    const name = client.path ?? nameOf(address);
    const server = this.servers.get(name) ?? new Server(name, this.dialer, { ...client, ...address }, !!cluster);
    this.servers.set(name, server);
    return server;
  }

  /** Records where a partition lives, and lets go of a server that has lost its last. */
  settle(partition: object, server: Server): void {
    const former = this.homes.get(partition);
    this.homes.set(partition, server);
    if (!former || [...this.homes.values()].includes(former)) return;
    this.servers.delete(former.name);
    former.close();
  }

  close(): void {
    this.topology.close();
    this.dialer.close();
  }
}
