import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisAddress, RedisOptions } from 'nestjs-coherent-cache';
import { eventually, parseInfo, startCluster, startRedis, startSentinel, type RedisServer } from '../rig/index.js';
import { isSyncedReplica } from '../rig/redis.js';
import { fieldsOf } from '../rig/sentinel.js';
import { layoutOf } from './fleet.js';
import { pick, type Fault } from './scenario.js';

/** Runs `preserve`, and then `lose`, which may take Redis back as far as the start of `preserve`. */
export type Rollback = (preserve: () => Promise<unknown>, lose: () => Promise<unknown>) => Promise<void>;

export interface Deployment {
  readonly nodes: readonly RedisServer[];
  readonly partitions: number;
  /** The faults that only this kind of deployment has. */
  readonly faults: Record<string, (fault: Fault, rollback: Rollback) => Promise<unknown>>;
  masters(): Promise<RedisServer[]>;
  /** The `redis` option of an app that reaches each node by this route. */
  options(route: (port: number) => RedisAddress): RedisOptions;
}

export const DEPLOYMENTS = { single, cluster, sentinel };
export type Topology = keyof typeof DEPLOYMENTS;

const PATIENCE = 30_000;
/** A failover that a busy machine sets off by itself would lose writes without the checker being told. */
const SILENCE_BEFORE_FAILOVER = 2_000;

async function single(): Promise<Deployment> {
  const server = await startRedis();
  return {
    nodes: [server],
    partitions: 1,
    masters: async () => [server],
    options: (route) => route(server.port),
    faults: {
      'restart empty': () => server.restart(),
      'restart from an older snapshot': ({ duration }, rollback) =>
        rollback(
          () => server.client.save().then(() => sleep(duration)),
          () => server.restart({ keepData: true }),
        ),
    },
  };
}

async function cluster(): Promise<Deployment> {
  const servers = await startCluster({ nodeTimeout: SILENCE_BEFORE_FAILOVER });
  const partitions = 6;
  const slotOf = (choice: number) => layoutOf(partitions).keysOf(choice % partitions).slot;
  const moveSlot = async ({ choice, duration }: Fault) => {
    const from = await servers.masterOf(slotOf(choice));
    const others = (await servers.masters()).filter((master) => master !== from);
    // A master that gives away its last slot would turn into a replica, but each has thousands.
    await servers.moveSlot(slotOf(choice), pick(others, choice >> 4), () => sleep(duration));
  };
  return {
    nodes: servers.nodes,
    partitions,
    masters: () => servers.masters(),
    options: (route) => ({ cluster: servers.nodes.map(({ port }) => route(port)), natMap: natMap(route), partitions }),
    faults: {
      'move a slot': moveSlot,
      'move another slot': moveSlot,
      'fail over cleanly': async ({ choice }) => servers.failover(await servers.masterOf(slotOf(choice))),
      'kill a master whose replica lags': async ({ choice, duration }, rollback) => {
        const master = await servers.masterOf(slotOf(choice));
        const replica = await eventually(async () => (await servers.replicasOf(master))[0] ?? false, PATIENCE);
        await rollback(
          () => stopReplication(master, replica as RedisServer, duration),
          () => servers.killMaster(master),
        );
        await allowReplication(replica as RedisServer);
        await master.restart();
        await eventually(() => isSyncedReplica(master), PATIENCE);
        await servers.settled();
      },
    },
  };
}

async function sentinel(): Promise<Deployment> {
  const servers = await startSentinel({ downAfter: SILENCE_BEFORE_FAILOVER });
  const replace = async (lag: number, rollback: Rollback, depose: (master: RedisServer) => Promise<unknown>) => {
    const master = await servers.master();
    const replica = servers.nodes.find((node) => node !== master)!;
    for (const sentinel of servers.sentinelNodes) await eventually(() => seesReplica(sentinel, servers.name), PATIENCE);
    await rollback(
      () => stopReplication(master, replica, lag),
      async () => {
        await depose(master);
        // A sentinel has its nodes save their settings, so a restart may bring the wrong password back.
        await Promise.all(servers.nodes.map(allowReplication));
        // The sentinels would do the same, some ten seconds later.
        await master.client.replicaof(replica.host, replica.port);
      },
    );
    await eventually(() => isSyncedReplica(master), PATIENCE);
  };
  return {
    nodes: servers.nodes,
    partitions: 1,
    masters: async () => [await servers.master()],
    options: (route) => ({ sentinels: servers.sentinels, name: servers.name, natMap: natMap(route) }),
    faults: {
      'demote a master that runs on': ({ duration }, rollback) => replace(duration, rollback, () => servers.failover()),
      'kill a master whose replica lags': ({ duration }, rollback) =>
        replace(duration, rollback, (master) => servers.killMaster().then(() => master.restart())),
    },
  };
}

/** A sentinel that has not heard from the replica since the last failover abandons the next one. */
async function seesReplica(sentinel: RedisServer, name: string): Promise<boolean> {
  const [report = []] = (await sentinel.client.call('SENTINEL', 'REPLICAS', name)) as string[][];
  const fields = fieldsOf(report);
  return fields.flags === 'slave' && fields['last-ping-sent'] === '0';
}

function natMap(route: (port: number) => RedisAddress): (address: string) => RedisAddress {
  return (address) => route(Number(address.split(':')[1]));
}

/** The replica gets all that has been written so far, and nothing of the next `lag` milliseconds or later. */
async function stopReplication(master: RedisServer, replica: RedisServer, lag: number): Promise<void> {
  const offsetOf = async ({ client }: RedisServer) =>
    Number(parseInfo(await client.info('replication')).master_repl_offset);
  const written = await offsetOf(master);
  await eventually(async () => (await isSyncedReplica(replica)) && (await offsetOf(replica)) >= written, PATIENCE);
  await replica.client.config('SET', 'masterauth', 'not-the-password');
  await replica.client.call('CLIENT', 'KILL', 'TYPE', 'master');
  await sleep(lag);
}

function allowReplication(replica: RedisServer): Promise<unknown> {
  return replica.client.config('SET', 'masterauth', '');
}
