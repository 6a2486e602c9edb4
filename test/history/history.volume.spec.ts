import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { closeAll } from '../rig/index.js';
import type { Topology } from './deployments.js';
import { History } from './history.js';

const CALLS_PER_TURN = 8;
const SPARE_SEEDS = [7, 8, 9, 10];
const TIMEOUT = 300_000;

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

      // A slow machine gets through fewer calls, and may need more scenarios before everything has happened once.
      const neverHappened = () => Object.entries(history.tally).filter(([, count]) => count === 0);
      for (const seed of SPARE_SEEDS) if (neverHappened().length > 0) await history.check(seed);
      expect(neverHappened()).toEqual([]);
    },
    TIMEOUT,
  );
});
