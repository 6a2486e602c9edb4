import { Body, Controller, HttpCode, Post } from '@nestjs/common';
import { z } from 'zod';
import { replicaNamed } from '../../sample/src/dashboard/fleet.js';
import { Timeline, type Outcome } from '../../sample/src/dashboard/timeline.js';
import { Turns } from '../../sample/src/dashboard/turns.js';
import type { Verdict } from '../../sample/src/dashboard/verdict.js';
import { DemoFleet, REDIS, REDIS_STATES, SLOW_ROUND_TRIP, SPEEDS } from './demo-fleet.js';
import { judgeTrouble } from './redis-trouble.js';
import { LINK_STATES, type LinkState } from './replica-process.js';

const linkSchema = z.strictObject({ replica: z.string(), link: z.enum(LINK_STATES) });
const processSchema = z.strictObject({ replica: z.string(), process: z.enum(['kill', 'restart']) });
const redisSchema = z.strictObject({ redis: z.enum(REDIS_STATES) });
const speedSchema = z.strictObject({ speed: z.enum(SPEEDS) });

const LINK_NEWS: Record<LinkState, string> = {
  connected: 'was restored',
  'no-doorbell': 'was left with everything but the doorbell',
  'cut-off': 'was cut off',
};

@Controller('faults')
export class FaultsController {
  /** Or two requests would start the same program twice, and a kill would pass for a failed request. */
  private readonly turns: Turns = new Turns();

  constructor(
    private readonly fleet: DemoFleet,
    private readonly timeline: Timeline,
  ) {}

  @Post('link')
  @HttpCode(200)
  setLink(@Body({ schema: linkSchema }) { replica, link }: z.infer<typeof linkSchema>): Outcome {
    const target = replicaNamed(this.fleet.replicas, replica);
    if (target.link === link) return this.unchanged(replica, 'The link is already set that way.');
    target.setLink(link);
    return this.changed(replica, `Replica ${replica}’s link to Redis ${LINK_NEWS[link]}.`);
  }

  @Post('speed')
  @HttpCode(200)
  setSpeed(@Body({ schema: speedSchema }) { speed }: z.infer<typeof speedSchema>): Promise<Outcome> {
    return this.turns.take(async () => {
      if (this.fleet.speed === speed) return this.unchanged(REDIS, 'Redis is already set to that speed.');
      if (speed === 'full') {
        this.fleet.setSpeed(speed);
        return this.changed(REDIS, 'Redis was set back to full speed.');
      }
      const verdict = await judgeTrouble(this.fleet.replicas, () => this.fleet.setSpeed(speed));
      return this.changed(REDIS, `Redis was slowed by ${SLOW_ROUND_TRIP} ms a round trip.`, verdict);
    });
  }

  @Post('redis')
  @HttpCode(200)
  setRedis(@Body({ schema: redisSchema }) { redis }: z.infer<typeof redisSchema>): Promise<Outcome> {
    return this.turns.take(async () => {
      if (this.fleet.redis === redis) return this.unchanged(REDIS, `Redis is already ${redis}.`);
      if (redis === 'running') {
        await this.fleet.setRedis(redis);
        return this.changed(REDIS, 'Redis started again, empty.');
      }
      const verdict = await judgeTrouble(this.fleet.replicas, () => this.fleet.setRedis(redis));
      return this.changed(REDIS, 'Redis stopped.', verdict);
    });
  }

  @Post('process')
  @HttpCode(200)
  endProcess(@Body({ schema: processSchema }) { replica, process }: z.infer<typeof processSchema>): Promise<Outcome> {
    const target = replicaNamed(this.fleet.replicas, replica);
    return this.turns.take(async () => {
      if (process === 'kill' && !target.alive) return this.unchanged(replica, 'The process has already ended.');
      await target[process]();
      const news = process === 'kill' ? 'was killed' : 'restarted, with nothing in its memory';
      return this.changed(replica, `Replica ${replica} ${news}.`);
    });
  }

  private changed(subject: string, text: string, verdict?: Verdict): Outcome {
    return this.timeline.add({ text, verdict, about: this.about(subject) });
  }

  /** A control that changes nothing says so, and leaves the timeline alone. */
  private unchanged(subject: string, text: string): Outcome {
    return { text, about: this.about(subject) };
  }

  private about(subject: string): Outcome['about'] {
    return { subject, state: this.fleet.faults.states[subject]! };
  }
}
