import { join } from 'node:path';
import { ConfigService } from '@nestjs/config';
import { startRedis, type RedisServer } from '../../../test/rig/redis.js';
import { scratchFolder } from '../../../test/rig/scratch.js';
import { CatalogueRepository } from '../../sample/src/catalogue/catalogue.repository.js';
import { Fleet, type Faults } from '../../sample/src/dashboard/fleet.js';
import { ReplicaProcess } from './replica-process.js';

/** Its name as the subject of a message. */
export const REDIS = 'Redis';
export const REDIS_STATES = ['running', 'stopped'] as const;
export const SPEEDS = ['full', 'slow'] as const;
export type RedisState = (typeof REDIS_STATES)[number];
export type Speed = (typeof SPEEDS)[number];

/** Easy to see, and well short of the library's timeout, which would make it an outage. */
export const SLOW_ROUND_TRIP = 200;

/** Three processes of the sample over one database and one Redis. */
export class DemoFleet extends Fleet {
  private constructor(
    private readonly server: RedisServer,
    readonly replicas: readonly ReplicaProcess[],
    database: string,
  ) {
    super(new CatalogueRepository(new ConfigService({ database })));
  }

  static async start(): Promise<DemoFleet> {
    const server = await startRedis();
    const database = join(await scratchFolder(), 'catalogue.sqlite');
    const replicas = ['A', 'B', 'C'].map((name) => ReplicaProcess.start(name, server.port, database));
    return new DemoFleet(server, await Promise.all(replicas), database);
  }

  get redis(): RedisState {
    return this.server.running ? 'running' : 'stopped';
  }

  get speed(): Speed {
    return this.replicas.every(({ delay }) => delay > 0) ? 'slow' : 'full';
  }

  get faults(): Faults {
    return {
      shared: { redis: this.redis, speed: this.speed },
      replicas: Object.fromEntries(this.replicas.map(({ name, link }) => [name, { link }])),
      states: {
        [REDIS]: `${this.redis}, ${this.speed}`,
        ...Object.fromEntries(this.replicas.map(({ name, state }) => [name, state])),
      },
    };
  }

  setRedis(state: RedisState): Promise<void> {
    return state === 'running' ? this.server.restart() : this.server.kill();
  }

  setSpeed(speed: Speed): void {
    for (const replica of this.replicas) replica.setDelay(speed === 'slow' ? SLOW_ROUND_TRIP / 2 : 0);
  }
}
