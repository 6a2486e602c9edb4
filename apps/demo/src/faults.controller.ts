import { Body, Controller, HttpCode, Put } from '@nestjs/common';
import { z } from 'zod';
import { Timeline } from '../../sample/src/dashboard/timeline.js';
import { DemoFleet, LINK_STATES, REPLICA_NAMES, type LinkState } from './demo-fleet.js';

const linkSchema = z.strictObject({ replica: z.enum(REPLICA_NAMES), link: z.enum(LINK_STATES) });
const redisSchema = z.strictObject({ running: z.boolean() });

const LINK_NEWS: Record<LinkState, string> = {
  connected: 'is connected again',
  'no-doorbell': 'lost its doorbell',
  'cut-off': 'was cut off from Redis',
};

@Controller('faults')
export class FaultsController {
  constructor(
    private readonly fleet: DemoFleet,
    private readonly timeline: Timeline,
  ) {}

  @Put('link')
  @HttpCode(204)
  setLink(@Body({ schema: linkSchema }) { replica, link }: z.infer<typeof linkSchema>): void {
    this.fleet.setLink(replica, link);
    this.timeline.add({ type: 'fault', text: `Replica ${replica} ${LINK_NEWS[link]}` });
  }

  @Put('redis')
  @HttpCode(204)
  async setRedis(@Body({ schema: redisSchema }) { running }: z.infer<typeof redisSchema>): Promise<void> {
    await this.fleet.setRedisRunning(running);
    this.timeline.add({ type: 'fault', text: running ? 'Redis started again, empty' : 'Redis stopped' });
  }
}
