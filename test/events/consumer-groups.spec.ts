import { describe, expect, it } from '@jest/globals';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { firstValueFrom } from 'rxjs';
import { eventually, gate, onCleanup, startProxy } from '../rig/index.js';
import { commandCounts, healthy, range, resetCounts, sum } from '../topology/support.js';
import { useFleet, type MemberOptions } from './support.js';

const fleet = useFleet();

const startWorker = ({ topic, ...options }: MemberOptions = {}) =>
  fleet.join({ ...options, topic: { consumerGroup: 'worker', ...topic } });

const saved = () => eventually(async () => expect((await fleet.groups()).worker).toBe(await fleet.newestId()));

describe('a restarted process', () => {
  it('resumes where it stopped', async () => {
    const publisher = await fleet.join();
    await publisher.publish('before the group');
    const first = await startWorker();
    const heardFirst = first.listen();
    await publisher.publish(1, 2);
    await eventually(() => expect(heardFirst).toEqual([1, 2]));
    await first.close();

    await publisher.publish(...range(20));
    const heard = (await startWorker({ topic: { pollBatchSize: 3 } })).listen();
    await publisher.publish('live');
    await eventually(() => expect(heard).toEqual([...range(20), 'live']));
  });

  it('gets the event again that it had not finished', async () => {
    const [publisher, first] = [await fleet.join(), await startWorker()];
    const never = gate();
    first.orders.events$.subscribe((event) => (event === 2 ? never.wait() : undefined));
    await publisher.publish(1, 2, 3);
    await never.reached;
    await first.close();

    const heard = (await startWorker()).listen();
    await eventually(() => expect(heard).toEqual([2, 3]));
  });

  it('gets events again whose position never reached Redis', async () => {
    const proxy = await startProxy(fleet.server.port);
    const [publisher, first] = [await fleet.join(), await startWorker({ redis: proxy.url, timeout: '300ms' })];
    await healthy(first);
    const handled = gate();
    first.orders.events$.subscribe(() => (proxy.cut(), handled.open()));
    await publisher.publish(1);
    await handled;
    await first.close();

    const heard = (await startWorker()).listen();
    await eventually(() => expect(heard).toEqual([1]));
  });

  it('is told when the stream was trimmed past its group', async () => {
    const publisher = await fleet.join();
    await (await startWorker()).close();
    await publisher.publish(1, 2, 3);
    await fleet.server.client.xtrim(fleet.stream, 'MAXLEN', 1);

    const heard = (await startWorker()).listen();
    await eventually(() => expect(heard).toEqual([{ reason: 'stream' }, 3]));
  });

  it('resumes once Redis is back, if it was away at the start', async () => {
    const publisher = await fleet.join();
    await (await startWorker()).close();
    await publisher.publish(1, 2);
    const proxy = await startProxy(fleet.server.port);
    proxy.cut();
    const heard = (await startWorker({ redis: proxy.url })).listen();
    proxy.restore();
    await eventually(() => expect(heard).toEqual([1, 2]));
  });
});

describe('a group', () => {
  it('keeps events while nobody subscribes', async () => {
    const worker = await startWorker();
    await worker.publish(1, 2, 3);
    expect(await firstValueFrom(worker.orders.events$)).toBe(1);
    expect(await firstValueFrom(worker.orders.events$)).toBe(2);
    const heard = worker.listen();
    await eventually(() => expect(heard).toEqual([3]));
  });

  it('waits for its slowest subscriber, while invalidations do not', async () => {
    const [publisher, worker] = [await fleet.join(), await startWorker()];
    const { worker: start } = await fleet.groups();
    const slow = gate();
    worker.orders.events$.subscribe(slow.wait);
    const heard = worker.listen();
    await publisher.publish(1, 2);
    await slow.reached;
    await worker.cache('rows').set('key', 'old');
    await publisher.cache('rows').set('key', 'new');
    await eventually(async () => expect(await worker.cache('rows').get('key')).toBe('new'));
    expect({ heard, groups: await fleet.groups() }).toEqual({ heard: [1], groups: { worker: start } });

    slow.open();
    await saved();
    expect(heard).toEqual([1, 2]);
  });

  it('moves past an event whose handler failed', async () => {
    const worker = await startWorker();
    const seen: number[] = [];
    worker.orders.events$.subscribe((event) => (seen.push(event), Promise.reject(new Error('broken handler'))));
    await worker.publish(1, 2);
    await saved();
    expect(seen).toEqual([1, 2]);
  });

  it.each(['worker', 'another "name" {x}'])('shares no work with a process in the group %j', async (name) => {
    const nodes = [await startWorker(), await startWorker({ topic: { consumerGroup: name } })];
    const heard = nodes.map(({ listen }) => listen());
    await nodes[0].publish(...range(10));
    await eventually(() => expect(heard).toEqual([range(10), range(10)]));
    expect(await fleet.groups()).toHaveProperty([name]);
  });

  it.each([
    ['the group', () => fleet.server.client.xgroup('DESTROY', fleet.stream, 'worker'), [1, 2]],
    ['the stream', () => fleet.server.client.del(fleet.stream), [1, { reason: 'stream' }, 2]],
  ])('comes back when %s is deleted under it', async (_, remove, expected) => {
    const worker = await startWorker();
    const heard = worker.listen();
    await worker.publish(1);
    await saved();
    await remove();
    await worker.publish(2);
    await saved();
    expect(heard).toEqual(expected);
  });

  it('has no effect without Redis', async () => {
    const worker = await startWorker({ redis: false });
    const heard = worker.listen();
    await worker.publish(1);
    await eventually(() => expect(heard).toEqual([1]));
  });
});

describe('a lost reply', () => {
  it.each(['XREAD', 'moveBookmark'])('to %s loses no event and repeats none', async (command) => {
    const proxy = await startProxy(fleet.server.port);
    const [publisher, worker] = [await fleet.join(), await startWorker({ redis: proxy.url })];
    const heard = worker.listen();
    await publisher.publish(1);
    await saved();

    const dropped = proxy.dropNextReply(command);
    await publisher.publish(2);
    await dropped;
    await publisher.publish(3);
    await saved();
    expect(heard).toEqual([1, 2, 3]);
  });
});

describe('the position check', () => {
  const callsOf = async (command: string) =>
    sum(
      Object.entries(await commandCounts(fleet.server)).map(([name, calls]) => (name.startsWith(command) ? calls : 0)),
    );

  it('does not run while all is well, and an idle group writes nothing', async () => {
    const time = new FakeTimeProvider();
    const worker = await startWorker({ time });
    const heard = worker.listen();
    await healthy(worker);
    await resetCounts(fleet.server);
    for (const event of range(5)) {
      await worker.publish(event);
      time.advance('1m');
      await eventually(async () => expect(await callsOf('xgroup')).toBe(event + 1));
    }
    expect(heard).toEqual(range(5));
    expect(await callsOf('xinfo')).toBe(0);

    await resetCounts(fleet.server);
    time.advance('1m');
    await eventually(async () => expect(await commandCounts(fleet.server)).toHaveProperty('xread'));
    await worker.cache('rows').get('a round trip');
    expect([await callsOf('xinfo'), await callsOf('xgroup')]).toEqual([0, 0]);
  });

  it.each([
    ['finding', 'xinfo'],
    ['saving', 'xgroup'],
  ])('retries %s the position on pollInterval, though the doorbell is live', async (_, command) => {
    const { client, url } = fleet.server;
    await (await startWorker()).close();
    await client.call('ACL', 'SETUSER', 'limited', 'reset', 'on', '>secret', '~*', '&*', '+@all', `-${command}`);
    onCleanup(() => client.call('ACL', 'DELUSER', 'limited'));
    const time = new FakeTimeProvider();
    const worker = await startWorker({ redis: url.replace('//', '//limited:secret@'), time });
    worker.listen();
    await healthy(worker);
    await worker.publish(1);
    await eventually(() => worker.logs.some(({ message }) => message.includes('refuses a command')));
    await client.call('ACL', 'SETUSER', 'limited', '+@all');

    time.advance(249);
    for (const _trip of range(3)) await worker.cache('rows').get('a round trip');
    expect((await fleet.groups()).worker).not.toBe(await fleet.newestId());
    time.advance(1);
    await saved();
  });
});
