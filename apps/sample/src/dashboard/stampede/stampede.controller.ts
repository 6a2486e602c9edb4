import { randomUUID } from 'node:crypto';
import { Controller, HttpCode, Post } from '@nestjs/common';
import { Fleet } from '../fleet.js';
import { answering, readCold } from '../replica-client.js';
import { Timeline, type Outcome } from '../timeline.js';
import { counted, listed } from '../words.js';
import { judgeStampede } from './stampede-verdict.js';

const REQUESTS_PER_REPLICA = 100;

@Controller('dashboard/stampede')
export class StampedeController {
  constructor(
    private readonly fleet: Fleet,
    private readonly timeline: Timeline,
  ) {}

  /** Asks every replica for one cold key many times at once. Each reply says whether it read the database. */
  @Post()
  @HttpCode(200)
  async send(): Promise<Outcome> {
    const replicas = await answering(this.fleet.replicas);

    const run = randomUUID();
    const targets = Array.from({ length: REQUESTS_PER_REPLICA }, () => replicas).flat();
    const start = performance.now();
    const replies = await Promise.all(targets.map(({ replica }) => readCold(replica, run)));
    const milliseconds = Math.round(performance.now() - start);
    const loads = replies.filter(({ loaded }) => loaded).length;

    const withoutRedis = targets.filter((_, index) => replies[index]?.withoutRedis).map(({ replica }) => replica.name);
    const silent = this.fleet.replicas
      .map(({ name }) => name)
      .filter((name) => !replicas.some(({ replica }) => replica.name === name));
    return this.timeline.add({
      text: `Stampede: ${targets.length} requests in ${milliseconds} ms, ${counted(loads, 'database read')}.`,
      note: silent.length > 0 ? `${listed(silent)} did not answer, and got no requests.` : undefined,
      verdict: judgeStampede(loads, withoutRedis),
    });
  }
}
