import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, NotFoundException } from '@nestjs/common';
import type { Product } from '../catalogue/product.js';
import type { NodeStatus } from '../status/status.interface.js';
import { ask, Fleet, type Replica } from './fleet.js';
import { Timeline, type CatchUp } from './timeline.js';

const PRODUCT = '/products/1';
const STATUS = `/status${PRODUCT}`;
const STAMPEDE_PER_REPLICA = 100;
const LONGEST_WATCH = 120_000;

export interface DashboardState {
  replicas: (Replica & { status?: NodeStatus })[];
  timeline: Timeline['entries'];
  faults?: object;
}

/** Drives and watches the replicas from outside, over HTTP, as their customers would. */
@Injectable()
export class DashboardService {
  constructor(
    private readonly fleet: Fleet,
    private readonly timeline: Timeline,
  ) {}

  async state(): Promise<DashboardState> {
    const replicas = await Promise.all(
      this.fleet.replicas.map(async (replica) => ({
        ...replica,
        status: await statusOf(replica).catch(() => undefined),
      })),
    );
    return { replicas, timeline: this.timeline.entries, faults: this.fleet.faults };
  }

  async editPrice(through: string, priceCents: number): Promise<void> {
    const writer = this.fleet.replicas.find(({ name }) => name === through);
    if (!writer) throw new NotFoundException('There is no such replica.');
    const { revision } = await ask<Product>(writer, 'PATCH', PRODUCT, { priceCents });
    const catchUps = this.fleet.replicas.map((replica) => {
      const catchUp: CatchUp = { replica: replica.name, state: 'waiting', milliseconds: 0 };
      watch(replica, revision, catchUp).catch(() => (catchUp.state = 'unknown'));
      return catchUp;
    });
    this.timeline.add({ type: 'edit', replica: writer.name, priceCents, catchUps });
  }

  /** Evicts the product, asks every replica for it many times at once, and counts the database reads. */
  async stampede(): Promise<void> {
    const { replicas } = this.fleet;
    const loadsBefore = await this.loads();
    // Through each replica, so that one which is cut off starts cold too.
    await Promise.all(replicas.map((replica) => ask(replica, 'DELETE', STATUS)));
    const start = performance.now();
    const targets = Array.from({ length: STAMPEDE_PER_REPLICA }, () => replicas).flat();
    await Promise.all(targets.map((replica) => ask(replica, 'GET', PRODUCT)));
    const milliseconds = performance.now() - start;
    const loads = (await this.loads()) - loadsBefore;
    this.timeline.add({ type: 'stampede', requests: targets.length, loads, milliseconds });
  }

  private async loads(): Promise<number> {
    const statuses = await Promise.all(this.fleet.replicas.map(statusOf));
    return statuses.reduce((sum, { stats }) => sum + stats.loads, 0);
  }
}

function statusOf(replica: Replica): Promise<NodeStatus> {
  return ask(replica, 'GET', STATUS);
}

/** Reads from a replica until it serves this revision or a later one, keeping `catchUp` up to date. */
async function watch(replica: Replica, revision: number, catchUp: CatchUp): Promise<void> {
  const start = performance.now();
  while (catchUp.milliseconds < LONGEST_WATCH) {
    const { product, tier } = await statusOf(replica);
    catchUp.milliseconds = performance.now() - start;
    if (product.revision >= revision) return void Object.assign(catchUp, { state: 'caught-up', tier });
    // Pausing for a twentieth of the time so far keeps the figure within 5% and the load light.
    await sleep(catchUp.milliseconds / 20, undefined, { ref: false });
  }
  catchUp.state = 'unknown';
}
