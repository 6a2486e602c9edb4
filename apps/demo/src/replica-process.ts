import { fileURLToPath } from 'node:url';
import { startProcess, type RunningProcess } from '../../../test/rig/process.js';
import { startProxy, type FaultProxy } from '../../../test/rig/proxy.js';
import type { Replica } from '../../sample/src/dashboard/fleet.js';

export const LINK_STATES = ['connected', 'no-doorbell', 'cut-off'] as const;
export type LinkState = (typeof LINK_STATES)[number];

/** One process of the sample, and the proxy through which it reaches Redis. */
export class ReplicaProcess implements Replica {
  url = '';
  link: LinkState = 'connected';
  private process: RunningProcess | undefined;
  private starts: number = 0;

  private constructor(
    readonly name: string,
    private readonly proxy: FaultProxy,
    private readonly database: string,
  ) {}

  static async start(name: string, redisPort: number, database: string): Promise<ReplicaProcess> {
    const replica = new ReplicaProcess(name, await startProxy(redisPort), database);
    await replica.restart();
    return replica;
  }

  get alive(): boolean {
    return this.process !== undefined;
  }

  /** Changes with the link, and with every death or start. */
  get state(): string {
    return `${this.link}, ${this.alive ? `start ${this.starts}` : 'dead'}`;
  }

  get delay(): number {
    return this.proxy.delayOf();
  }

  /** The proxy can only lift all its faults at once, so the delay is set again. */
  setLink(link: LinkState): void {
    const { delay } = this;
    this.link = link;
    this.proxy.restore();
    this.proxy.delay(delay);
    if (link !== 'connected') this.proxy.cut(link === 'no-doorbell' ? 'doorbell' : 'all');
  }

  setDelay(milliseconds: number): void {
    this.proxy.delay(milliseconds);
  }

  async kill(): Promise<void> {
    await this.process?.kill();
  }

  async restart(): Promise<void> {
    await this.kill();
    const started = await startProcess(process.execPath, [fileURLToPath(new URL('replica.js', import.meta.url))], {
      ready: /The catalogue is at (\S+)\n/,
      env: { PORT: '0', CATALOGUE_DATABASE: this.database, CACHING__REDIS: this.proxy.url },
    });
    this.process = started;
    this.starts++;
    this.url = started.ready[1]!;
    // It may also be killed from a terminal.
    void started.exited.then(() => (this.process = undefined));
  }
}
