import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startProcess } from '../../../test/rig/process.js';
import { startProxy, type FaultProxy } from '../../../test/rig/proxy.js';
import { startRedis, type RedisServer } from '../../../test/rig/redis.js';
import { scratchFolder } from '../../../test/rig/scratch.js';
import { Fleet, type Replica } from '../../sample/src/dashboard/fleet.js';

export const REPLICA_NAMES = ['A', 'B', 'C'] as const;
export const LINK_STATES = ['connected', 'no-doorbell', 'cut-off'] as const;
export type ReplicaName = (typeof REPLICA_NAMES)[number];
export type LinkState = (typeof LINK_STATES)[number];

interface Member extends Replica {
  readonly proxy: FaultProxy;
  link: LinkState;
}

/** Three processes of the sample over one database, each reaching one Redis through a proxy of its own. */
export class DemoFleet extends Fleet {
  private switching: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly redis: RedisServer,
    private readonly members: Member[],
  ) {
    super();
  }

  static async start(): Promise<DemoFleet> {
    const redis = await startRedis();
    const database = join(await scratchFolder(), 'catalogue.sqlite');
    return new DemoFleet(redis, await Promise.all(REPLICA_NAMES.map((name) => startMember(name, redis, database))));
  }

  get replicas(): Replica[] {
    return this.members.map(({ name, url }) => ({ name, url }));
  }

  get faults(): object {
    return {
      redisRunning: this.redis.running,
      links: Object.fromEntries(this.members.map(({ name, link }) => [name, link])),
    };
  }

  setLink(name: ReplicaName, link: LinkState): void {
    const member = this.members[REPLICA_NAMES.indexOf(name)]!;
    member.link = link;
    member.proxy.restore();
    if (link !== 'connected') member.proxy.cut(link === 'no-doorbell' ? 'doorbell' : 'all');
  }

  /** One switch at a time, or a double click would start two servers on one port. */
  setRedisRunning(running: boolean): Promise<void> {
    const switched = this.switching.then(async () => {
      if (running !== this.redis.running) await (running ? this.redis.restart() : this.redis.kill());
    });
    this.switching = switched.catch(() => {});
    return switched;
  }
}

async function startMember(name: string, redis: RedisServer, database: string): Promise<Member> {
  const proxy = await startProxy(redis.port);
  const { ready } = await startProcess(process.execPath, [fileURLToPath(new URL('replica.js', import.meta.url))], {
    ready: /The catalogue is at (\S+)\n/,
    env: { PORT: '0', CATALOGUE_DATABASE: database, CACHING__REDIS: proxy.url },
  });
  return { name, url: ready[1]!, proxy, link: 'connected' };
}
