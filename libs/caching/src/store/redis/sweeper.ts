import type { Partition } from '../../redis/partition/partition.js';
import { DELETE_FIELD } from '../../redis/scripts/housekeeping.lua.js';
import { clearInterval, performance, setInterval, sleep } from '../../time/real-time.js';
import type { SharedMarks } from './shared-marks.js';
import { Walk } from './walk.js';
import { WORK_LOCK_LIFETIME, WorkLock } from './work-lock.js';

/** After a walk that has freed little there is a pause of this many times as long as it took. */
const REST = 9;
const LONGEST_PAUSE = 15 * 60_000;

/** Decides when Redis is walked in the background to give memory back. One process does it for all. */
export class Sweeper {
  /** For each job that is running, whether it has to run again. */
  private readonly running: Map<string, boolean> = new Map();
  private isWatching: boolean = false;

  constructor(
    private readonly partitions: () => readonly Partition[],
    private readonly marks: SharedMarks,
    private readonly shutdown: AbortSignal,
  ) {}

  /** The head marks a cache that needs it. A sweep that fails stays marked, and any process's next handshake resumes it. */
  sweep(cache: string): Promise<void> {
    const field = `sweep:${cache}`;
    return this.repeat(field, async (walk) => {
      const requests = await Promise.all(walk.partitions.map((it) => it.command('HGET', [it.keys.head, field])));
      const marked = walk.partitions.filter((_, at) => typeof requests[at] === 'string');
      if (!(await walk.entries(cache, marked))) return;
      for (const it of marked)
        void it.call({ operation: DELETE_FIELD, args: [field, String(requests[it.keys.index])] });
    });
  }

  makeRoom(): Promise<void> {
    return this.repeat('full', (walk) => walk.everything(true));
  }

  /** Nothing tells when a mark that never expires has lost its last entry. So this looks, less often the less it finds. */
  async watchLastingMarks(): Promise<void> {
    if (this.isWatching) return;
    this.isWatching = true;
    for (let pause = 1000; !this.shutdown.aborted; pause = Math.min(1.5 * pause + 1000, LONGEST_PAUSE)) {
      await sleep(pause, undefined, { ref: false });
      pause = (await this.run('marks', (walk) => walk.everything(false), pause)) ?? pause;
    }
  }

  private async repeat(job: string, work: (walk: Walk) => Promise<void>): Promise<void> {
    const isRunning = this.running.has(job);
    this.running.set(job, true);
    if (isRunning) return;
    while (this.running.get(job) && !this.shutdown.aborted) {
      this.running.set(job, false);
      const pause = await this.run(job, work);
      // The process that has the lock may die before it is done.
      if (pause === undefined) this.running.set(job, true);
      await sleep(pause ?? WORK_LOCK_LIFETIME, undefined, { ref: false });
    }
    this.running.delete(job);
  }

  /** Returns the pause that is due, for which others are locked out too, or `undefined` if it did not get the lock. */
  private async run(
    job: string,
    work: (walk: Walk) => Promise<void>,
    idlePause: number = 0,
  ): Promise<number | undefined> {
    const [began, walk] = [performance.now(), new Walk(this.partitions(), this.marks)];
    const lock = new WorkLock(walk.partitions[0] as Partition, job);
    if (!(await lock.take())) return undefined;
    const renewals = setInterval(() => lock.renew(), WORK_LOCK_LIFETIME / 4).unref();
    await work(walk);
    clearInterval(renewals);
    const pause = walk.hasPaid ? 0 : Math.max(idlePause, REST * (performance.now() - began));
    lock.renew(Math.floor(pause) || 1);
    return pause;
  }
}
