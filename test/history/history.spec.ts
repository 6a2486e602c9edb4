import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { closeAll } from '../rig/index.js';
import type { Topology } from './deployments.js';
import { History } from './history.js';

const CALLS_PER_TURN = 8;
const TIMEOUT = 120_000;

describe.each<[Topology, number[]]>([
  ['single', [1, 2, 3]],
  ['cluster', [5]],
  ['sentinel', [6]],
])('random histories of three apps on the %s topology', (topology, seeds) => {
  let history: History;

  beforeAll(async () => {
    history = await History.start(topology, CALLS_PER_TURN);
  }, TIMEOUT);
  afterAll(closeAll, TIMEOUT);

  it(
    'never gives a superseded value, whatever the faults',
    async () => {
      for (const seed of seeds) await history.check(seed);

      const neverHappened = Object.entries(history.tally).filter(([, count]) => count === 0);
      expect(neverHappened).toEqual([]);
    },
    TIMEOUT,
  );
});
