import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { CacheMismatchError } from 'nestjs-coherent-cache';
import { eventually } from '../rig/index.js';

export const BOUND = 6000;

/** Lets the checks that are under way reach their next wait. Two of their loads are 2 ms apart, in real time. */
export async function idle(node) {
  for (let round = 0; round < 3; round++) {
    await Promise.all([sleep(3), node.settle?.()]);
    await nextTurn();
  }
}

/** Takes every check that is under way to its end. */
export async function finishChecks(node) {
  await idle(node);
  node.time.advance(BOUND);
  await idle(node);
  await idle(node);
}

/** Gives the node's mismatches, once there are this many. */
export async function reported(node, count = 1) {
  await finishChecks(node);
  await eventually(() => node.eventsOf('mismatch').length >= count);
  return node.eventsOf('mismatch');
}

export async function mismatchOf(call: Promise<unknown>): Promise<CacheMismatchError> {
  const error = await call.then(
    (value) => ({ value }),
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(CacheMismatchError);
  return error;
}
