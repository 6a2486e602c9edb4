import { describe, expect, it } from '@jest/globals';
import { eventually, gate } from '../rig/index.js';
import { range } from '../topology/support.js';
import { useFleet } from './support.js';

const fleet = useFleet();
const MIB = 2 ** 20;

describe.each([
  ['on Redis', {}],
  ['without Redis', { redis: false }],
] as const)('events %s', (_, where) => {
  it('overflow the queue of a stuck subscriber, which loses the oldest and is told', async () => {
    const { orders } = await fleet.join(where);
    const stuck = gate();
    const [slow, quick, gaps]: unknown[][] = [[], [], []];
    orders.events$.subscribe(({ id }) => (slow.push(id), stuck.wait()));
    orders.events$.subscribe(({ id }) => void quick.push(id));
    orders.gaps$.subscribe((gap) => void gaps.push(gap));
    const padding = 'x'.repeat(8 * MIB);
    for (const id of range(11)) {
      await orders.publish({ id, padding });
      await eventually(() => quick.includes(id));
    }
    expect(gaps).toEqual([{ reason: 'overflow' }]);

    stuck.open();
    await eventually(() => expect(slow).toEqual([0, 4, 5, 6, 7, 8, 9, 10]));
  });
});
