import { randomUUID } from 'node:crypto';
import { Controller, Get, Param } from '@nestjs/common';
import type { Product } from '../catalogue/product.js';
import type { NodeStatus } from '../status/status.interface.js';
import { Fleet, replicaNamed, type Faults, type Replica } from './fleet.js';
import { statusOf } from './replica-client.js';
import { Timeline, type Entry } from './timeline.js';

interface DashboardState {
  /** Differs after a restart, which ends all that the page has been told. */
  run: string;
  stored: Product;
  replicas: Pick<Replica, 'name' | 'url'>[];
  timeline: Entry[];
  faults?: Faults;
}

/** What the page polls. Each replica has a request of its own, so that a silent one holds up nothing else. */
@Controller('dashboard')
export class DashboardController {
  private readonly run: string = randomUUID();

  constructor(
    private readonly fleet: Fleet,
    private readonly timeline: Timeline,
  ) {}

  @Get()
  state(): DashboardState {
    const replicas = this.fleet.replicas.map(({ name, url }) => ({ name, url }));
    const { faults } = this.fleet;
    return { run: this.run, stored: this.fleet.stored(), replicas, timeline: this.timeline.entries, faults };
  }

  @Get('replicas/:name')
  async replica(@Param('name') name: string): Promise<{ status?: NodeStatus }> {
    return { status: await statusOf(replicaNamed(this.fleet.replicas, name)) };
  }
}
