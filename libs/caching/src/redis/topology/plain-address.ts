import { EMPTY, type Observable } from 'rxjs';
import { performance } from '../../time/real-time.js';
import type { Address } from '../connection/connection.js';
import type { Access, Dialer } from '../connection/dialer.js';
import { isRefusal } from '../connection/failures.js';
import type { Server } from '../connection/server.js';
import type { KeyLayout, PartitionKeys } from '../key-layout.js';
import { RESERVE } from '../scripts/reserve.lua.js';
import { ClusterTopology } from './cluster-topology.js';
import { nameOf, type Topology } from './topology.js';

/** The partition count that stands for "one, where a single server has it". */
export const UNSPREAD: string = '0';

/** Well within the two hours that a reservation lasts, since a handshake comes every quarter of one. */
const RESERVE_INTERVAL = 10 * 60_000;

/**
 * One address, which may turn out to be that of a cluster. The app has one partition all the same, so that its keys
 * never depend on whether Redis answered at start-up. It follows that partition to whichever master has it.
 */
export class PlainAddress implements Topology {
  readonly name: string;
  readonly changed$: Observable<void> = EMPTY;
  isCluster: boolean = false;
  private readonly address: Address;
  private readonly cluster: ClusterTopology;
  private readonly own: PartitionKeys;
  /** Set once the address has sent this process elsewhere. Until then it is used, whatever the cluster announces. */
  private isRedirected: boolean = false;
  private reservedAt: number = -Infinity;

  constructor(
    private readonly access: Access,
    private readonly dialer: Dialer,
    private readonly layout: KeyLayout,
    private readonly serverAt: (address: Address) => Server,
  ) {
    const { host = 'localhost', port = 6379, path } = access.options;
    this.address = { host, port };
    this.name = path ?? nameOf(this.address);
    this.cluster = new ClusterTopology([this.address], access, dialer);
    this.own = layout.keysOf(0);
  }

  async locate(slot: number): Promise<Address> {
    try {
      if (!this.isRedirected) await this.examine();
      if (!this.isRedirected) return this.address;
    } catch (error) {
      // The other nodes of a cluster know who has taken over.
      if (!this.isCluster) throw error;
    }
    return this.cluster.locate(slot);
  }

  /**
   * Processes with `redis.cluster` keep the app's keys in other slots, and would not hear of this one's changes. So it
   * takes the head of their first partition, where whoever comes second finds another count.
   */
  async reserve(): Promise<string | undefined> {
    if (!this.isCluster || performance.now() - this.reservedAt < RESERVE_INTERVAL) return undefined;
    const { head, slot } = this.layout.spread(1).keysOf(0);
    const ask = async (address: Address): Promise<unknown> => {
      const connection = await this.dialer.dial(address, this.access);
      return connection
        .send('EVAL', [RESERVE, 1, head, UNSPREAD])
        .finally(() => connection.close(new Error('answered')));
    };
    const master = await this.cluster.locate(slot).catch(() => this.address);
    const count = await ask(this.address)
      .catch(() => ask(master))
      // The loss of another shard must not stop a process whose reservation still stands.
      .catch((error: Error) => (this.reservedAt === -Infinity ? Promise.reject(error) : UNSPREAD));
    if (count !== UNSPREAD) return count as string;
    this.reservedAt = performance.now();
    return undefined;
  }

  close(): void {}

  private async examine(): Promise<void> {
    const server = this.serverAt(this.address);
    const connection = await server.connect();
    if (connection.mode === 'standalone') return;
    const refusal = (command: string, argument: string): Promise<string | undefined> =>
      connection.send(command, [argument]).then(
        () => undefined,
        (error: Error) => (isRefusal(error) ? error.message : Promise.reject(error)),
      );
    this.isRedirected = (await refusal('MGET', this.own.guard))?.startsWith('MOVED') ?? false;
    this.isCluster = this.isRedirected || connection.mode === 'cluster' || !(await refusal('CLUSTER', 'SLOTS'));
    if (this.isRedirected) server.close();
  }
}
