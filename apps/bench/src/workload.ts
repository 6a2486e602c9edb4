/** One kind of call, made again and again by `callers` loops that each wait for their last call. */
export interface Workload<T = unknown> {
  readonly callers: number;
  /** `n` counts the calls of all callers and all rounds. */
  call(n: number): Promise<T>;
  /** Asked of every result, inside the timed loop. */
  isRight(result: T, n: number): boolean;
  /** Runs after each round, untimed, and throws if the round did not do what the scenario says. */
  verify?(calls: number): Promise<void> | void;
}

export interface Round {
  readonly calls: number;
  readonly milliseconds: number;
}

export class WorkloadRunner {
  private next: number = 0;

  constructor(private readonly workload: Workload) {}

  async run(duration: number): Promise<Round> {
    const { workload } = this;
    const first = this.next;
    const start = performance.now();
    let running = true;
    let nextLook = first;
    const caller = async (): Promise<void> => {
      while (running) {
        const n = this.next++;
        const result = await workload.call(n);
        if (!workload.isRight(result, n)) throw new Error(`Call ${n} returned a wrong result.`);
        if (n < nextLook) continue;
        // The clock is read about once a millisecond, since it costs as much as the fastest calls.
        const elapsed = performance.now() - start;
        running = elapsed < duration;
        nextLook = n + Math.ceil((n - first) / (elapsed + 1));
      }
    };
    await Promise.all(Array.from({ length: workload.callers }, caller));
    return { calls: this.next - first, milliseconds: performance.now() - start };
  }

  async verify(): Promise<void> {
    await this.workload.verify?.(this.next);
  }
}

/** Untimed preparation: calls `task` for each index below `count`, 64 at a time. */
export async function forEachIndex(count: number, task: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const caller = async (): Promise<void> => {
    while (next < count) await task(next++);
  };
  await Promise.all(Array.from({ length: 64 }, caller));
}
