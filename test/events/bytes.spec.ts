import { describe, expect, it } from '@jest/globals';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { eventually } from '../rig/index.js';
import { range } from '../topology/support.js';
import { useFleet } from './support.js';

const fleet = useFleet();
const large = (id: number) => ({ id, text: 'x'.repeat(100_000) });

describe('a reader that falls behind maxBytes', () => {
  it('is told, and gets the events that are left', async () => {
    const time = new FakeTimeProvider();
    const reader = await fleet.join({ time, topic: { notifyEnabled: false } });
    const heard = reader.listen();
    await (await fleet.join({ topic: { maxBytes: 2 ** 20 } })).publish(...range(40).map(large));
    await eventually(() => {
      time.advance('1s');
      return heard.at(-1)?.id === 39;
    });
    expect(heard[0]).toEqual({ reason: 'stream' });
  });
});
