import type { Cache } from 'nestjs-coherent-cache';
import type { Workload } from '../workload.js';
import { on } from './interfaces.js';
import type { Scenario } from './scenario.js';

const AWAITS = 1000;

/** Code that has nothing to do with the cache, in the same process. */
function bareAwaits(): Workload<number> {
  const call = async (): Promise<number> => {
    let sum = 0;
    for (let done = 0; done < AWAITS; done++) sum += await Promise.resolve(1);
    return sum;
  };
  return { callers: 1, call, isRight: (sum) => sum === AWAITS };
}

export const ASYNC_CONTEXT: readonly Scenario[] = [
  on({ id: 'await-idle', title: 'A bare await', items: AWAITS }, {}, bareAwaits),
  on({ id: 'await-loading', title: 'A bare await, while a loader runs', items: AWAITS }, {}, async (cache: Cache) => {
    await new Promise((started) => void cache.getOrAdd('pending', () => new Promise(() => started(undefined))));
    return bareAwaits();
  }),
];
