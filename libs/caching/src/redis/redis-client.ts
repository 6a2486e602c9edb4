import { randomBytes } from 'node:crypto';
import { Subject } from 'rxjs';
import type { RedisSettings } from '../options/settings.js';
import { Reporter } from '../reporting/reporter.js';
import type { TimeProvider } from '../time/time-provider.js';
import { ClusterTopology } from './topology/cluster-topology.js';
import { KeyLayout, type PartitionKeys } from './key-layout.js';
import type { Address } from './connection/connection.js';
import { type Access, Dialer } from './connection/dialer.js';
import { Logins } from './connection/logins.js';
import { Flusher } from './partition/flusher.js';
import { Outages } from './connection/outages.js';
import { SentinelTopology } from './topology/sentinel-topology.js';
import { Server } from './connection/server.js';
import { QueueBudget } from './partition/queue-budget.js';
import type { StreamSettings } from './partition/stream.js';
import { PlainAddress, UNSPREAD } from './topology/plain-address.js';
import { nameOf, type Topology } from './topology/topology.js';

/** Even over up to eight masters and usable with 32, while an idle process polls only 32 streams. */
const CLUSTER_PARTITIONS = 32;

/** What all partitions of one app share: its identity, the key layout, and the servers with their connections. */
export class RedisClient {
  /** Starts every token of this process, so that it knows its own announcements. */
  readonly nodeId: string = randomBytes(6).toString('base64url');
  readonly layout: KeyLayout;
  readonly topology: Topology;
  readonly outages: Outages;
  readonly flusher: Flusher;
  readonly queueBudget: QueueBudget = new QueueBudget();
  readonly disagreed$: Subject<string> = new Subject<string>();

  private readonly dialer: Dialer;
  private readonly access: Access;
  private readonly servers: Map<string, Server> = new Map<string, Server>();
  private readonly homes: Map<number, Server> = new Map();
  /** By index, the other partition counts that partitions found in Redis. While there is one, none works. */
  private readonly disagreements: Map<number, string> = new Map();
  private tokens: number = 0;

  constructor(
    private readonly settings: RedisSettings,
    private readonly appName: string,
    readonly timeout: number,
    readonly streamSettingsOf: (topic: string) => StreamSettings,
    reporter: Reporter,
    private readonly time: TimeProvider,
  ) {
    const { cluster, sentinels, client, credentials } = settings;
    const partitions = cluster ? (settings.partitions ?? CLUSTER_PARTITIONS) : 1;
    this.layout = new KeyLayout(settings.keyPrefix + appName, partitions, !!cluster, client.db ?? 0);
    this.outages = new Outages(reporter, time);
    this.dialer = new Dialer(timeout);
    this.flusher = new Flusher(this.dialer);
    this.access = {
      options: client,
      seeds: cluster?.map(({ host }) => host) ?? (client.host ? [client.host] : []),
      logins: credentials && new Logins(credentials, client.username, time, reporter.logger),
    };
    if (cluster) this.topology = new ClusterTopology(cluster, this.access, this.dialer);
    else if (sentinels) this.topology = new SentinelTopology(settings.name as string, sentinels, client, this.dialer);
    else this.topology = new PlainAddress(this.access, this.dialer, this.layout, (address) => this.serverAt(address));
  }

  /** The partition count in Redis, while that is not this process's. */
  get otherCount(): string | undefined {
    return this.disagreements.values().next().value;
  }

  /** A client for the same app as it is stored with this count. It logs nothing. */
  withCount(count: string): RedisClient {
    const { settings, appName, timeout, streamSettingsOf, time } = this;
    const quiet = new Reporter({ log: () => undefined, warn: () => undefined, error: () => undefined });
    return new RedisClient(settingsWithCount(settings, count), appName, timeout, streamSettingsOf, quiet, time);
  }

  /** A name that no other process will ever make. */
  nextToken(): string {
    return this.nodeId + (this.tokens++).toString(36);
  }

  /** The master of the slot, as the topology has it now. */
  async locate(slot: number): Promise<Server> {
    return this.serverAt(await this.topology.locate(slot));
  }

  /** `locate`, for a process that is about to write. Throws if others keep the app's keys in other slots. */
  async admit({ index, slot }: PartitionKeys): Promise<Server> {
    const server = await this.locate(slot);
    const otherCount = await this.topology.reserve?.();
    if (otherCount !== undefined) throw this.disagree(index, otherCount);
    return server;
  }

  /** Records where a partition lives, and lets go of a server that has lost its last. */
  assign(partition: number, server: Server): void {
    const former = this.homes.get(partition);
    this.homes.set(partition, server);
    if (!former || [...this.homes.values()].includes(former)) return;
    this.servers.delete(former.name);
    former.close();
  }

  /** Throws while another partition disagrees with Redis on the partition count. */
  checkAgreement(partition: number): void {
    const count = this.disagreements.has(partition) ? undefined : this.otherCount;
    if (count !== undefined) throw new Error(describeDisagreement(this.layout, count));
  }

  agree(partition: number): void {
    this.disagreements.delete(partition);
    this.checkAgreement(partition);
  }

  disagree(partition: number, count: string): Error {
    const message = describeDisagreement(this.layout, count);
    this.disagreements.set(partition, count);
    this.disagreed$.next(message);
    return new Error(message);
  }

  close(): void {
    this.topology.close();
    this.dialer.close();
  }

  private serverAt(address: Address): Server {
    const { client, cluster } = this.settings;
    const name = client.path ?? nameOf(address);
    const server = this.servers.get(name) ?? new Server(name, () => this.dialer.dial(address, this.access), !!cluster);
    this.servers.set(name, server);
    return server;
  }
}

export function settingsWithCount(redis: RedisSettings, count: string): RedisSettings {
  const { cluster, client } = redis;
  const seeds = cluster ?? [{ host: client.host ?? 'localhost', port: client.port ?? 6379 }];
  return count === UNSPREAD
    ? { ...redis, cluster: undefined, client: { ...client, ...seeds[0] } }
    : { ...redis, cluster: seeds, partitions: Number(count) };
}

function describeDisagreement({ clustered, partitions }: KeyLayout, count: string): string {
  const ours = clustered ? `redis.partitions = ${partitions}` : 'a plain address for a cluster';
  const [theirs, fix] =
    count === UNSPREAD
      ? ['was stored through a plain address', 'Use that, with no redis.cluster or redis.partitions']
      : [`has ${count}`, `Set redis.partitions to ${count}`];
  return `this process has ${ours}, but the data of its appName ${theirs}. ${fix}, or use another appName`;
}
