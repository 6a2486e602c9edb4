import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { keyOf, smallRow } from '../rows.js';
import type { Setting } from '../scenarios/scenario.js';
import { Fleet } from '../scenarios/workloads.js';

/** Milliseconds from the call of `set` on one node to the other node's first read that returns the new value. */
export interface Delay {
  /** To the start of that read: how long the old value was still served. */
  readonly stale: number;
  /** To its end. A contestant that sends the value itself on its bus saves a Redis read here. */
  readonly visible: number;
}

const GIVE_UP = 10_000;

/** Returns a function that samples for the given time. */
export async function preparePropagation(setting: Setting): Promise<(duration: number) => Promise<Delay[]>> {
  const fleet = new Fleet(setting);
  const [writer, reader] = await Promise.all([
    fleet.open({ traffic: 'churning' }),
    fleet.open({ traffic: 'churning' }),
  ]);
  const key = keyOf(1);
  let version = 0;

  const sample = async (): Promise<Delay> => {
    await reader.getOrAdd(key);
    const row = smallRow(1, ++version);
    const start = performance.now();
    const written = writer.set(key, row);
    for (let stale = 0; stale < GIVE_UP; stale = performance.now() - start) {
      if ((await reader.getOrAdd(key)).version === version) {
        const visible = performance.now() - start;
        await written;
        return { stale, visible };
      }
      await nextTurn();
    }
    throw new Error(`A write did not reach the other node within ${GIVE_UP} ms.`);
  };

  return async (duration) => {
    const delays: Delay[] = [];
    for (const end = performance.now() + duration; performance.now() < end; await sleep(1)) delays.push(await sample());
    return delays;
  };
}
