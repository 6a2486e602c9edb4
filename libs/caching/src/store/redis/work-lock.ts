import type { Partition } from '../../redis/partition/partition.js';
import { DELETE_KEY, SET_KEY } from '../../redis/scripts/housekeeping.lua.js';

/** Another process takes over when the holder has been silent for this long. */
export const WORK_LOCK_LIFETIME: number = 2000;

/** Lets one process of many do some background work on a partition. Two at once waste time, and do no harm. */
export class WorkLock {
  private readonly keys: readonly string[];

  constructor(
    readonly partition: Partition,
    name: string,
  ) {
    this.keys = [`${partition.keys.root}@lock:${name}`];
  }

  async take(): Promise<boolean> {
    return (await this.set(1)) === 1;
  }

  renew(lifetime?: number): void {
    void this.set(0, lifetime);
  }

  release(): void {
    void this.partition.call({ operation: DELETE_KEY, keys: this.keys });
  }

  private set(onlyIfNew: number, lifetime: number = WORK_LOCK_LIFETIME): Promise<unknown> {
    return this.partition.call({ operation: SET_KEY, keys: this.keys, args: ['', lifetime, onlyIfNew] });
  }
}
