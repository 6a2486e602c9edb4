import { eventually } from './eventually.js';
import { addressOf, isSyncedReplica, startRedis, startServer, type Address, type RedisServer } from './redis.js';

const NAME = 'primary';
const SENTINELS = 3;

export interface SentinelOptions {
  replicas?: number;
  /** Milliseconds of silence after which the master counts as down. */
  downAfter?: number;
}

export interface SentinelSet {
  /** With `name`, the value for the `redis` option. */
  readonly sentinels: Address[];
  readonly name: string;
  /** The master and the replicas, whatever their role or state now. */
  readonly nodes: readonly RedisServer[];
  readonly sentinelNodes: readonly RedisServer[];
  /** The master that every running sentinel names. */
  master(): Promise<RedisServer>;
  /** Promotes a replica while the old master runs on, its sockets open. Gives the new master. */
  failover(): Promise<RedisServer>;
  /** Kills the master and waits for the promotion. Gives the new master. */
  killMaster(): Promise<RedisServer>;
  stop(): Promise<void>;
}

export async function startSentinel({ replicas = 1, downAfter = 1_000 }: SentinelOptions = {}): Promise<SentinelSet> {
  const first = await startRedis();
  const followers = await times(replicas, () => startRedis({ args: ['--replicaof', first.host, `${first.port}`] }));
  // A sentinel learns of replicas from its first INFO, and asks again only ten seconds later.
  for (const follower of followers) await eventually(() => isSyncedReplica(follower));
  const config = [
    `sentinel monitor ${NAME} ${first.host} ${first.port} 2`,
    `sentinel down-after-milliseconds ${NAME} ${downAfter}`,
    `sentinel failover-timeout ${NAME} 3000`,
  ];
  const nodes = [first, ...followers];
  const sentinelNodes = await times(SENTINELS, () => startServer(config, { args: ['--sentinel'] }));
  for (const sentinel of sentinelNodes) {
    await eventually(async () =>
      (await sentinel.client.info('sentinel')).includes(`slaves=${replicas},sentinels=${SENTINELS}`),
    );
  }

  const running = (): RedisServer[] => sentinelNodes.filter((sentinel) => sentinel.running);
  const masterOtherThan = (old?: RedisServer): Promise<RedisServer> =>
    eventually(async () => {
      const ports = new Set(await Promise.all(running().map(masterPort)));
      const master = nodes.find((node) => ports.has(node.port));
      if (ports.size > 1 || !master || master === old)
        throw new Error(`The sentinels name ${[...ports].join(' and ')}.`);
      return master;
    }, 25_000);

  return {
    sentinels: sentinelNodes.map(addressOf),
    name: NAME,
    nodes,
    sentinelNodes,
    master: () => masterOtherThan(),
    async failover() {
      const old = await masterOtherThan();
      const leader = running()[0]!;
      // A sentinel without a recent report from a replica refuses, or accepts and then abandons the failover.
      await eventually(async () => {
        const { port, flags } = fieldsOf(await leader.client.call('SENTINEL', 'MASTER', NAME));
        if (Number(port) !== old.port) return true;
        // A request that arrived just after the end of this failover would begin another, back to the old master.
        if (!flags!.includes('failover_in_progress')) await leader.client.call('SENTINEL', 'FAILOVER', NAME);
        throw new Error('The sentinel has begun a failover, and promoted no replica.');
      }, 25_000);
      return masterOtherThan(old);
    },
    async killMaster() {
      const old = await masterOtherThan();
      await old.kill();
      return masterOtherThan(old);
    },
    async stop() {
      await Promise.all([...sentinelNodes, ...nodes].map((node) => node.stop()));
    },
  };
}

/** The fields of a sentinel's report on one node. */
export function fieldsOf(report: unknown): Record<string, string | undefined> {
  const words = report as string[];
  return Object.fromEntries(words.flatMap((name, index) => (index % 2 ? [] : [[name, words[index + 1]]])));
}

async function masterPort(sentinel: RedisServer): Promise<number> {
  const [, port] = (await sentinel.client.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', NAME)) as string[];
  return Number(port);
}

function times<T>(count: number, start: () => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, start));
}
