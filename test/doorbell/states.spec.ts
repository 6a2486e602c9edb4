import { describe, expect, it } from '@jest/globals';
import type { Observable } from 'rxjs';
import { hears, LONG_TIMEOUT, type Node, record, SHORT_TIMEOUT, useFleet } from '../faults/fleet.js';
import { eventually, type Hold } from '../rig/index.js';

const fleet = useFleet();

function watch(node: Node, name = 'default') {
  const topic = node.topic(name);
  return { live: record(topic.doorbellLive$), intervals: record(topic.pollInterval$) };
}

async function subscribers(): Promise<unknown> {
  return (await fleet.redis.client.pubsub('NUMSUB', fleet.key('default:doorbell:0')))[1];
}

describe('the doorbell is not live', () => {
  it('until the confirmation of the first subscribe has arrived', async () => {
    let confirmation!: Hold;
    const node = await fleet.node({
      timeout: LONG_TIMEOUT,
      fault: (proxy) => (confirmation = proxy.holdReplies('doorbell', 'subscribe')),
    });
    const seen = watch(node);
    await confirmation.reached;
    expect(await subscribers()).toBe(1);
    expect(seen).toEqual({ live: [false], intervals: [250] });

    await confirmation.release();
    await node.inStep();
    expect(seen).toEqual({ live: [false, true], intervals: [250, 5000] });
    expect(watch(node)).toEqual({ live: [true], intervals: [5000] });
  });

  it('while its connection is down, and after the reconnect until it has subscribed again', async () => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT });
    const seen = watch(node);
    node.proxy.cut('doorbell');
    await eventually(() => expect(seen.live).toEqual([true, false]));
    expect(node.health().redis).toBe('up');

    const subscribe = node.proxy.holdRequests('doorbell', 'subscribe');
    node.proxy.restore();
    await subscribe.reached;
    expect(seen.live).toEqual([true, false]);

    await subscribe.release();
    await node.inStep();
    expect(seen).toEqual({ live: [true, false, true], intervals: [5000, 250, 5000] });
    expect(node.eventsOf('doorbell').slice(-2)).toEqual([
      { type: 'doorbell', topic: 'default', live: false },
      { type: 'doorbell', topic: 'default', live: true },
    ]);
  });

  it('when its connection fails while the subscribe completes', async () => {
    let confirmation!: Hold;
    const node = await fleet.node({
      timeout: LONG_TIMEOUT,
      fault: (proxy) => (confirmation = proxy.holdReplies('doorbell', 'subscribe')),
    });
    await confirmation.reached;
    void confirmation.release();
    node.proxy.cut('doorbell');
    await eventually(async () => expect(await subscribers()).toBe(0));
    await node.settle();
    expect(node.topicHealth()).toMatchObject({ doorbellLive: false, pollInterval: 250 });
  });

  it('while the server refuses the subscription, which is logged once and retried', async () => {
    const user = await fleet.user('resetchannels');
    const node = await fleet.node({ fault: () => {}, user });
    const seen = watch(node);
    await eventually(async () => {
      const refusals = (await fleet.redis.client.call('ACL', 'LOG')) as unknown[][];
      const refusal = refusals.find((entry) => entry.includes('toplevel'));
      expect(refusal).toContain(fleet.key('default:doorbell:0'));
      expect(refusal![1]).toBeGreaterThanOrEqual(2);
    });
    expect(seen).toEqual({ live: [false], intervals: [250] });

    await fleet.allow('allchannels');
    await node.inStep();
    expect(seen.live).toEqual([false, true]);
    expect(node.complaints()).toEqual([expect.stringMatching(/NOPERM.*doorbell/)]);
  });

  it('once its channel has been revoked, and is back when that is undone', async () => {
    const node = await fleet.node({ user: await fleet.user() });
    const seen = watch(node);
    // Opening the topic starts a handshake. If its ring met the revocation, that would be logged too.
    await node.settle();
    await fleet.allow('resetchannels');
    // Later versions drop the subscriber by themselves.
    if (fleet.redis.majorVersion < 7)
      await fleet.redis.client.call('CLIENT', 'KILL', 'USER', fleet.appName, 'TYPE', 'pubsub');
    await eventually(() => expect(node.complaints()).toEqual([expect.stringContaining('NOPERM')]));
    expect(seen.live).toEqual([true, false]);

    await fleet.allow('allchannels');
    await node.inStep();
    await hears(node, await fleet.node());
  });

  it('for the one topic whose channel is refused', async () => {
    const node = await fleet.node({ user: await fleet.user('resetchannels', `&${fleet.key('default:doorbell:0')}`) });
    node.factory.get({ name: 'other', policy: { topic: 'other' } });
    await eventually(() => expect(node.complaints()).toHaveLength(1));
    expect(node.health().topics).toMatchObject({ default: { doorbellLive: true }, other: { doorbellLive: false } });
  });

  it('with notifyEnabled off, which opens no second connection', async () => {
    const node = await fleet.node({ streams: { notifyEnabled: false } });
    expect(watch(node)).toEqual({ live: [false], intervals: [250] });
    expect(node.proxy.connections()).toBe(1);
  });

  it('after shutdown, when nothing polls either', async () => {
    const node = await fleet.node();
    const topic = node.topic('default');
    await node.close();
    await eventually(() => node.proxy.connections() === 0);
    const reads = await fleet.count('xread');
    await node.advance(60_000);

    expect(record(topic.doorbellLive$)).toEqual([false]);
    expect(record(topic.pollInterval$)).toEqual([250]);
    expect(await reads()).toBe(0);
    expect(node.proxy.connections()).toBe(0);
  });

  it('once a poll finds an entry that a silently dead subscriber never heard of', async () => {
    const reader = await fleet.node({ timeout: SHORT_TIMEOUT });
    const writer = await fleet.node();
    reader.proxy.stall('doorbell');
    await writer.items.set('k', 1);
    expect(reader.topicHealth().doorbellLive).toBe(true);

    await reader.advance(5000);
    await eventually(() => expect(reader.topicHealth()).toMatchObject({ doorbellLive: false, pollInterval: 250 }));
    await reader.restore();
    await hears(reader, writer);
  });
});

describe('the doorbell stays live', () => {
  it('when only the command connection is down', async () => {
    const node = await fleet.node();
    const seen = watch(node);
    node.proxy.cut('command');
    await eventually(() => node.health().redis === 'down');
    await node.restore();
    expect(seen.live).toEqual([true]);
  });

  it('when a write that nobody rang for is found by a poll', async () => {
    const reader = await fleet.node();
    const writer = await fleet.node({ streams: { notifyEnabled: false } });
    const seen = watch(reader);
    const pings = await fleet.count('ping');
    await writer.items.set('k', 1);
    await reader.advance(5000);
    await eventually(async () => expect(await pings()).toBe(1));
    await reader.settle();
    expect(seen.live).toEqual([true]);
  });
});

describe.each(['doorbellLive$', 'pollInterval$'] as const)('a subscriber of %s that throws', (name) => {
  it('is logged, and harms neither the other subscribers nor the doorbell', async () => {
    const node = await fleet.node();
    const source$: Observable<unknown> = node.topic('default')[name];
    source$.subscribe(() => {
      throw new Error('broken subscriber');
    });
    const seen = watch(node);
    await node.cut();
    await node.restore();

    expect(seen).toEqual({ live: [true, false, true], intervals: [5000, 250, 5000] });
    expect(node.complaints().filter((line) => /subscriber.*failed.*broken subscriber/.test(line))).toHaveLength(3);
  });
});
