import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { CacheUnavailableError, CacheValueError, getTopicToken, InjectTopic, Topic } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { firstValueFrom, map } from 'rxjs';
import { z } from 'zod';
import { eventually, gate, startApp, startProxy } from '../rig/index.js';
import { healthy, problemsOf, range } from '../topology/support.js';
import { useFleet } from './support.js';

const fleet = useFleet();
const MIB = 2 ** 20;

class Order {
  constructor(readonly id: number) {}
}

it('injects one topic by decorator, by token and from the factory', async () => {
  @Injectable()
  class Checkout {
    constructor(@InjectTopic('orders') readonly orders: Topic<number>) {}
  }
  const app = await startApp({ caches: [{ name: 'orders', kind: 'topic' }], providers: [Checkout] });
  const { orders } = app.module.get(Checkout);
  expect(orders).toBe(app.module.get(getTopicToken('orders')));
  expect(orders).toBe(app.topic('orders'));
});

describe.each([
  ['on Redis', {}],
  ['without Redis', { redis: false }],
] as const)('events %s', (_, where) => {
  it('arrive in order, for each subscriber, from the time it subscribed', async () => {
    const { orders, listen, publish } = await fleet.join(where);
    const early = listen();
    await publish('first');
    await eventually(() => expect(early).toEqual(['first']));
    const late = listen();

    await Promise.all(range(2000).map((event) => orders.publish(event)));
    await eventually(() => expect(late).toEqual(range(2000)));
    await eventually(() => expect(early).toEqual(['first', ...range(2000)]));
  });

  it('keep their types and their text', async () => {
    const { listen, publish } = await fleet.join({ ...where, definition: { classes: [Order] } });
    const heard = listen();
    const rich = { at: new Date(5), big: 2n ** 70n, map: new Map([[1, new Set([NaN])]]), bytes: Buffer.from([0, 255]) };
    const events = [null, 0, false, '', 'a\nc\n@rows\nc\r\x1f\0 \ud800 é', { '\nk': '\ne1' }, rich, new Order(1)];
    await publish(...events);
    await eventually(() => expect(heard).toEqual(events));
    expect(heard.at(-1)).toBeInstanceOf(Order);
  });

  it('cannot be changed by the publisher or by another subscriber', async () => {
    const { orders, listen } = await fleet.join(where);
    orders.events$.subscribe(({ bytes }) => void bytes.fill(9));
    orders.events$.subscribe(({ items }) => void Reflect.set(items, 0, 'changed'));
    const heard = listen();
    const event = { items: ['a'], bytes: Buffer.from([1]) };
    const published = orders.publish(event);
    event.items.push('b');
    await published;
    await eventually(() => expect(heard).toEqual([{ items: ['a'], bytes: Buffer.from([1]) }]));
  });

  it.each([
    ['an unknown class', () => ({ order: new Order(1) }), /order.*Order|Order.*order/s],
    ['a function', () => ({ run() {} }), /function/],
    ['undefined', () => undefined, /undefined/],
    ['more than 32 MiB', () => 'x'.repeat(32 * MIB + 1), /32 MiB/],
  ])('are refused when they hold %s', async (_name, make, message) => {
    const { orders, listen, publish } = await fleet.join(where);
    const heard = listen();
    const refusal = await orders.publish(make()).catch((error) => error);
    expect(refusal).toBeInstanceOf(CacheValueError);
    expect(refusal.message).toMatch(message);
    await publish('next');
    await eventually(() => expect(heard).toEqual(['next']));
  });

  it('that fail the schema are skipped, with a gap in their place', async () => {
    const { listen, publish } = await fleet.join({ ...where, definition: { schema: z.number() } });
    const heard = listen();
    await publish(1, 'two', 3);
    await eventually(() => expect(heard).toEqual([1, { reason: 'undecodable' }, 3]));
  });

  it('wait for an async subscriber, also behind pipe, and hold up nobody else', async () => {
    const { orders, listen, publish } = await fleet.join(where);
    const first = gate();
    const begun: number[] = [];
    orders.events$.pipe(map((event) => event * 10)).subscribe(async (event) => {
      begun.push(event);
      await first;
    });
    const heard = listen();
    await publish(1, 2, 3);
    await eventually(() => expect(heard).toEqual([1, 2, 3]));
    expect(begun).toEqual([10]);

    first.open();
    await eventually(() => expect(begun).toEqual([10, 20, 30]));
  });

  it.each([
    [
      'throws',
      (): void => {
        throw new Error('broken handler');
      },
    ],
    ['rejects', () => Promise.reject(new Error('broken handler'))],
  ])('go on to a subscriber that %s, which is logged', async (_name, fail) => {
    const node = await fleet.join(where);
    const seen: number[] = [];
    node.orders.events$.subscribe((event) => (seen.push(event), fail()));
    const heard = node.listen();
    await node.publish(1, 2);
    await eventually(() => expect({ seen, heard }).toEqual({ seen: [1, 2], heard: [1, 2] }));
    expect(problemsOf(node)[0]).toMatch(/"orders".*broken handler/);
  });

  it('end when the app closes', async () => {
    const { orders, close } = await fleet.join(where);
    const ended = [orders.events$, orders.gaps$].map((source$) => firstValueFrom(source$, { defaultValue: 'ended' }));
    await close();
    expect(await Promise.all(ended)).toEqual(['ended', 'ended']);
  });
});

describe('a subscriber that hangs', () => {
  it('does not keep the events alive that its queue has dropped', async () => {
    setFlagsFromString('--expose-gc');
    const collectGarbage = runInNewContext('gc') as () => void;
    const { orders } = await fleet.join({ redis: false });
    const hung = gate();
    const events: WeakRef<object>[] = [];
    orders.events$.subscribe(() => hung.wait());
    orders.events$.subscribe((event) => void events.push(new WeakRef(event)));
    // In one tick, so that the second is queued behind the one that hangs.
    await Promise.all([orders.publish({}), orders.publish({})]);
    for (const count of range(3)) {
      await orders.publish({ padding: 'x'.repeat(22 * MIB) });
      await eventually(() => events.length === count + 3);
    }

    await eventually(() => {
      collectGarbage();
      expect(events.slice(1).map((event) => (event.deref() ? 'queued' : 'freed'))).toEqual([
        'freed',
        'freed',
        'queued',
        'queued',
      ]);
    });
    hung.open();
  });
});

describe('events between processes', () => {
  it.each([
    ['rings', {}],
    ['polls of a few entries', { notifyEnabled: false, pollInterval: 20, pollBatchSize: 3 }],
  ])('have one order everywhere, by %s', async (_, topic) => {
    const nodes = await Promise.all(range(3).map(() => fleet.join({ topic })));
    const heard = nodes.map(({ listen }) => listen());
    await Promise.all(nodes.map(({ publish }, from) => publish(...range(100).map((id) => ({ from, id })))));

    await eventually(() => expect(heard.map(({ length }) => length)).toEqual([300, 300, 300]));
    expect(heard).toEqual([heard[0], heard[0], heard[0]]);
    for (const node of range(3)) {
      expect(heard[0].filter(({ from }) => from === node).map(({ id }) => id)).toEqual(range(100));
    }
  });

  it('do not include those from before a process started', async () => {
    const a = await fleet.join();
    await a.publish('before');
    const heard = (await fleet.join()).listen();
    await a.publish('after');
    await eventually(() => expect(heard).toEqual(['after']));
  });

  it('share a stream with invalidations, which a stuck subscriber does not delay', async () => {
    const [a, b] = [await fleet.join(), await fleet.join()];
    const stuck = gate();
    b.orders.events$.subscribe(stuck.wait);
    const heard = b.listen();
    await b.cache('rows').setMany([
      [1, 'old'],
      [2, 'kept'],
    ]);

    await Promise.all([a.publish('x\nc'), a.cache('rows').set(1, 'new'), a.publish('y')]);
    await stuck.reached;
    await eventually(async () => expect(await b.cache('rows').get(1)).toBe('new'));
    await eventually(() => expect(heard).toEqual(['x\nc', 'y']));
    const { localHits } = b.cache('rows').stats();
    expect(await b.cache('rows').get(2)).toBe('kept');
    expect(b.cache('rows').stats().localHits).toBe(localHits + 1);
  });

  it('may be large, and are then neither rung out nor read again by idle polls', async () => {
    const topic = { notifiedPollInterval: '10m' };
    const [a, b] = [await fleet.join({ topic }), await fleet.join({ topic })];
    await healthy(a, b);
    const heard = b.listen();
    const sizes = [65_000, 66_000, 1, 10 * MIB];
    await a.publish(...sizes.map((size) => 'é'.repeat(size)));

    await eventually(() => expect(heard.map(({ length }) => length)).toEqual(sizes));
    const [newest] = await fleet.server.client.xrevrange(fleet.stream, '+', '-', 'COUNT', 1);
    expect(JSON.stringify(newest).length).toBeLessThan(200);
    expect(problemsOf(b)).toEqual([]);
  });

  it('arrive with the next poll when a ring is lost', async () => {
    const proxy = await startProxy(fleet.server.port);
    const time = new FakeTimeProvider();
    const [a, b] = [await fleet.join(), await fleet.join({ redis: proxy.url, time })];
    await healthy(b);
    const heard = b.listen();
    proxy.dropRings();
    await a.publish(1, 2);
    time.advance('5s');
    await eventually(() => expect(heard).toEqual([1, 2]));
  });

  it('of a class that this process does not know are a gap', async () => {
    const [a, b] = [await fleet.join({ definition: { classes: [Order] } }), await fleet.join()];
    const heard = b.listen();
    await a.publish(1, new Order(2), 3);
    await eventually(() => expect(heard).toEqual([1, { reason: 'undecodable' }, 3]));
  });

  it('go on after an entry that something else has written', async () => {
    const a = await fleet.join();
    const heard = a.listen();
    await fleet.server.client.xadd(fleet.stream, '*', 'foreign', 'entry');
    await a.publish('next');
    await eventually(() => expect(heard).toEqual([{ reason: 'undecodable' }, 'next']));
  });
});

describe('a process that was cut off', () => {
  const gap = { reason: 'stream' };
  it.each([
    ['nothing happened', async () => {}, [1, 2, 3, 4]],
    ['it was trimmed', () => fleet.server.client.xtrim(fleet.stream, 'MAXLEN', 1), [1, gap, 3, 4]],
    ['it was deleted', () => fleet.server.client.del(fleet.stream), [1, gap, 4]],
    ['Redis restarted empty', () => fleet.server.restart(), [1, gap, 4]],
  ])('gets what is left of the stream when %s', async (_, mishap, expected) => {
    const proxy = await startProxy(fleet.server.port);
    const [a, b] = [await fleet.join(), await fleet.join({ redis: proxy.url })];
    const heard = b.listen();
    await a.publish(1);
    await eventually(() => expect(heard).toEqual([1]));

    proxy.cut();
    await a.publish(2, 3);
    await mishap();
    await eventually(async () => (await a.cache('rows').set('probe', 1)) && a.publish(4).then(() => true));
    proxy.restore();
    await eventually(() => expect(heard).toEqual(expected));
  });

  it('from its start is told that it may have missed events', async () => {
    const proxy = await startProxy(fleet.server.port);
    proxy.cut();
    const [a, b] = [await fleet.join(), await fleet.join({ redis: proxy.url })];
    const heard = b.listen();
    await a.publish('missed');
    proxy.restore();
    await healthy(b);
    await a.publish('heard');
    await eventually(() => expect(heard).toEqual([gap, 'heard']));
  });
});

describe('publish', () => {
  it.each(['cut', 'stall'] as const)('rejects when the link is %s, and the event is not sent later', async (fault) => {
    const proxy = await startProxy(fleet.server.port);
    const [a, b] = [await fleet.join({ redis: proxy.url, timeout: '300ms' }), await fleet.join()];
    await healthy(a);
    const heard = b.listen();
    proxy[fault]();
    await eventually(async () => !(await a.cache('rows').remove('probe')));
    await expect(a.orders.publish('refused')).rejects.toThrow(CacheUnavailableError);

    proxy.restore();
    await healthy(a);
    await a.publish('next');
    await eventually(() => expect(heard).toEqual(['next']));
  });

  it('rejects when Redis is full', async () => {
    const a = await fleet.join();
    await fleet.server.client.config('SET', 'maxmemory', 1);
    const refusal = await a.orders.publish('event').catch((error) => error);
    await fleet.server.client.config('SET', 'maxmemory', 0);
    expect(refusal).toBeInstanceOf(CacheUnavailableError);
    expect(refusal.message).toContain('OOM');
  });

  it('that is under way at shutdown is delivered, and a later one rejects', async () => {
    const [a, b] = [await fleet.join(), await fleet.join()];
    const heard = b.listen();
    await Promise.all([a.publish('last'), a.close()]);
    await expect(a.orders.publish('too late')).rejects.toThrow(CacheUnavailableError);
    await eventually(() => expect(heard).toEqual(['last']));
  });
});
