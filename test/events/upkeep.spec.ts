import { describe, expect, it } from '@jest/globals';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { eventually } from '../rig/index.js';
import { healthy, range } from '../topology/support.js';
import { useFleet } from './support.js';

const fleet = useFleet();
const length = () => fleet.server.client.xlen(fleet.stream);

/** Moves the clock in steps, and lets what falls due at each reach Redis. */
async function pass(time: FakeTimeProvider, steps: number, step: string, ...nodes) {
  for (const _ of range(steps)) {
    time.advance(step);
    for (const _trip of range(3)) await Promise.all(nodes.map((node) => node.cache('rows').get('a round trip')));
  }
}

describe('maxAge', () => {
  it('trims on the TimeProvider, no earlier than due, and never the newest entry', async () => {
    const time = new FakeTimeProvider();
    const node = await fleet.join({ time });
    const heard = node.listen();
    await node.publish(...range(10));
    await pass(time, 3, '15m', node);
    expect(await length()).toBe(11);

    await pass(time, 3, '15m', node);
    expect(await length()).toBe(1);
    await pass(time, 8, '15m', node);
    await node.publish('later');
    await eventually(() => expect(heard).toEqual([...range(10), 'later']));
    expect(node.gaps).toEqual([]);
  });

  it.each([
    ['polls', {}],
    ['has a group', { consumerGroup: 'worker' }],
  ])('shorter than the cadence causes no gap for a reader that %s', async (_, more) => {
    const time = new FakeTimeProvider();
    const topic = { maxAge: '1s', pollInterval: '1m', notifyEnabled: false };
    const [writer, reader] = [
      await fleet.join({ time, topic }),
      await fleet.join({ time, topic: { ...topic, ...more } }),
    ];
    const heard = reader.listen();
    for (const event of range(60)) {
      await writer.publish(event);
      await pass(time, 1, '10s', writer, reader);
    }
    await eventually(() => expect(heard).toEqual(range(60)));
    expect(reader.gaps).toEqual([]);
    expect(await length()).toBeLessThan(15);
  });

  it('unbounded keeps the entries and the stream', async () => {
    const time = new FakeTimeProvider();
    const node = await fleet.join({ time, topic: { maxAge: 'unbounded' } });
    await node.publish(1, 2, 3);
    await pass(time, 4, '1h', node);
    expect([await length(), await fleet.server.client.pttl(fleet.stream)]).toEqual([4, -1]);
  });
});

describe('maxLength', () => {
  it('caps the stream, and causes no gap for a reader that hears the rings', async () => {
    const topic = { maxLength: 100 };
    const [writer, reader] = [await fleet.join({ topic }), await fleet.join({ topic })];
    await healthy(reader);
    const heard = reader.listen();
    await writer.publish(...range(600));
    await eventually(() => expect(heard).toEqual(range(600)));
    expect(await length()).toBeLessThanOrEqual(200);
  });
});

describe('what is abandoned', () => {
  it('a group goes once its next event is older than maxAge, and one that keeps up stays', async () => {
    const time = new FakeTimeProvider();
    await (await fleet.join({ topic: { consumerGroup: 'gone' } })).close();
    const worker = await fleet.join({ time, topic: { consumerGroup: 'worker' } });
    const heard = worker.listen();
    const names = async () => Object.keys(await fleet.groups());
    await pass(time, 8, '15m', worker);
    expect(await names()).toEqual(['gone', 'worker']);

    await worker.publish(1);
    await eventually(() => expect(heard).toEqual([1]));
    await pass(time, 3, '15m', worker);
    expect(await names()).toEqual(['gone', 'worker']);
    await pass(time, 3, '15m', worker);
    expect(await names()).toEqual(['worker']);

    const returned = await fleet.join({ topic: { consumerGroup: 'gone' } });
    expect(returned.logs).toContainEqual({ level: 'log', message: expect.stringMatching(/"gone".* is new/) });
  });

  it('a stream has a lifetime that each reader renews', async () => {
    const { client } = fleet.server;
    const time = new FakeTimeProvider();
    const node = await fleet.join({ time });
    await pass(time, 1, '1s', node);
    await client.pexpire(fleet.stream, 60_000);
    await pass(time, 1, '15m', node);
    expect(await client.pttl(fleet.stream)).toBeGreaterThan(3_500_000);
  });

  it('a stream goes with its groups once nobody reads it, and the rest has a lifetime', async () => {
    const { client } = fleet.server;
    const topic = { maxAge: '1s', pollInterval: '100ms', consumerGroup: 'worker' };
    const node = await fleet.join({ topic, timeout: '1s' });
    await node.publish(1);
    expect(await client.exists(fleet.stream)).toBe(1);
    await node.close();

    await eventually(async () => expect(await client.exists(fleet.stream)).toBe(0));
    const left = await client.keys(`${node.appName}:*`);
    expect(await Promise.all(left.map((key) => client.pttl(key)))).not.toContain(-1);
  });
});
