// The timers and clock of all that waits for I/O. A test may fake the global ones, but Redis goes on in real time.
import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';
import * as promises from 'node:timers/promises';
import { runInThisContext } from 'node:vm';
import { CacheConfigurationError } from '../errors.js';

/** jest gives each test file a copy of `process`, and may have faked that before this file loads. */
const realProcess = runInThisContext('process') as NodeJS.Process;

export { performance };
export const { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate } = timers;
export const { setTimeout: sleep, setImmediate: nextTurn } = promises;
// oxlint-disable-next-line typescript/unbound-method -- It has no use for `this`.
export const { nextTick } = realProcess;

/** For another library's code that calls `process.nextTick` before it returns. */
export function withRealNextTick<T>(work: () => T): T {
  // oxlint-disable-next-line typescript/unbound-method -- It is only put back.
  const present = process.nextTick;
  process.nextTick = nextTick;
  try {
    return work();
  } finally {
    process.nextTick = present;
  }
}

/** Other runners than jest fake the timers of Node.js itself, so those that were faked first are out of reach. */
export function checkRealTime(): void {
  // The marks of @sinonjs/fake-timers, which vitest uses, and of node:test.
  const isFake = (timer: object & { name: string }): boolean => 'clock' in timer || timer.name.startsWith('bound #');
  if (![setTimeout, setInterval, setImmediate, nextTick].some(isFake)) return;
  throw new CacheConfigurationError(
    'Fake timers were on when nestjs-coherent-cache was loaded, and Redis needs the real ones. Import it before you fake them.',
  );
}

/** What `work` gives, or `undefined` if it takes longer. */
export async function within<T>(milliseconds: number, work: Promise<T> | undefined): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<undefined>(
    (resolve) => (timer = setTimeout(resolve, Math.max(milliseconds, 0), undefined)),
  );
  return Promise.race([work, deadline]).finally(() => clearTimeout(timer));
}
