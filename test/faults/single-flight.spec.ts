import { describe, expect, it, jest } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { CacheLoadTimeoutError, type LoadContext } from 'nestjs-coherent-cache';
import { hears, heldLoader, LONG_TIMEOUT, type Node, type NodeOptions, useFleet } from './fleet.js';

const fleet = useFleet();
/** The clocks are paused and the lock outlasts the test, so only a wake-up can end a wait. */
const LONG_LOCK = { policy: { lock: { expiry: '10m' } } };

/** A process that holds the lock of `k`, with its loader held. */
async function lockHolder(options: NodeOptions = LONG_LOCK) {
  const node = await fleet.node(options);
  const loader = heldLoader<string | undefined>('first');
  const answer = node.items.getOrAdd('k', loader.load).catch((error: unknown) => error);
  await loader.reached;
  return { node, loader, answer };
}

async function waiter(options: NodeOptions = LONG_LOCK) {
  const node = await fleet.node(options);
  const loader = heldLoader('second');
  const answer = node.items.getOrAdd('k', loader.load);
  await node.settle();
  return { node, loader, answer };
}

function tenCalls(node: Node, load: () => unknown) {
  return Array.from({ length: 10 }, () => node.items.getOrAdd('k', load));
}

describe('one load per key', () => {
  it('serves ten callers in each of four processes, who wake without a poll', async () => {
    const nodes = [...(await fleet.pair(LONG_LOCK)), ...(await fleet.pair(LONG_LOCK))];
    const loader = heldLoader('value');
    const calls = nodes.flatMap((node) => tenCalls(node, loader.load));
    await Promise.all(nodes.map((node) => node.settle()));
    loader.release();

    expect(await Promise.all(calls)).toEqual(Array(40).fill('value'));
    expect(loader.load).toHaveBeenCalledTimes(1);
  });

  it('wakes a waiter whose news overtakes the reply that told it to wait', async () => {
    const holder = await lockHolder();
    const node = await fleet.node({ ...LONG_LOCK, timeout: LONG_TIMEOUT });
    const reply = node.proxy.holdReplies('command');
    const answer = node.items.getOrAdd('k', () => 'second');
    await reply.reached;
    holder.loader.release();
    await holder.answer;
    await holder.node.settle();
    await reply.release();
    expect(await answer).toBe('first');
  });

  it('wakes a waiter without a doorbell at its next poll', async () => {
    const holder = await lockHolder();
    const { node, answer } = await waiter({ ...LONG_LOCK, streams: { notifyEnabled: false } });
    holder.loader.release();
    await holder.answer;
    node.time.advance(250);
    expect(await answer).toBe('first');
  });

  it('holds in each process alone with lock.distributed off', async () => {
    const options = { policy: { lock: { distributed: false } } };
    await lockHolder(options);
    const load = jest.fn(() => 'second');
    expect(await Promise.all(tenCalls(await fleet.node(options), load))).toEqual(Array(10).fill('second'));
    expect(load).toHaveBeenCalledTimes(1);
  });

  it("gives ten callers the loader's own error, and caches nothing", async () => {
    const node = await fleet.node();
    const error = new NotFoundException();
    const load = jest.fn(() => Promise.reject(error));
    for (const outcome of await Promise.allSettled(tenCalls(node, load))) {
      expect((outcome as PromiseRejectedResult).reason).toBe(error);
    }
    expect(load).toHaveBeenCalledTimes(1);
    expect(await node.items.has('k')).toBe(false);
    expect(await fleet.redis.client.keys(fleet.key('@items:[ek]:*'))).toEqual([]);
  });

  it("keeps one key apart in two caches, also from inside the other's loader", async () => {
    const { items, factory } = await fleet.node();
    const other = factory.get<string>('other');
    const nested = items.getOrAdd(1, async () => `item of ${await other.getOrAdd(1, () => 'other')}`);
    expect(await Promise.all([nested, other.getOrAdd(1, () => 'other')])).toEqual(['item of other', 'other']);
  });
});

describe('waiters go on at once, and all together,', () => {
  type Holder = Awaited<ReturnType<typeof lockHolder>>;
  it.each<[string, (holder: Holder) => unknown]>([
    ['fails', ({ loader }) => loader.fail(new Error('failed'))],
    ['meets its loadTimeout', ({ node }) => node.time.advance(1000)],
  ])('when the load %s', async (_, end) => {
    const holder = await lockHolder({ policy: { ...LONG_LOCK.policy, loadTimeout: '1s' } });
    const waiters = [await waiter(), await waiter(), await waiter()];
    expect(waiters.flatMap(({ loader }) => loader.load.mock.calls)).toEqual([]);
    end(holder);

    await Promise.all(waiters.map(({ loader }) => loader.reached));
    for (const { loader } of waiters) loader.release();
    expect(await Promise.all(waiters.map(({ answer }) => answer))).toEqual(Array(3).fill('second'));
    expect(await holder.node.items.get('k')).toBe('second');
  });

  it('when the load yields nothing', async () => {
    const node = await fleet.node(LONG_LOCK);
    const empty = heldLoader(undefined);
    const answer = node.items.getOrAdd('k', empty.load);
    await empty.reached;
    const waiters = [await waiter(), await waiter()];
    empty.release();
    expect(await answer).toBeUndefined();
    await Promise.all(waiters.map(({ loader }) => loader.reached));
  });
});

describe('a waiter does not wait for a load', () => {
  it.each<[string, (node: Node) => Promise<unknown>]>([
    ['remove', ({ items }) => items.remove('k')],
    ['clear', ({ items }) => items.clear()],
  ])('that %s has voided', async (_, invalidate) => {
    const holder = await lockHolder();
    const { loader, answer } = await waiter();
    await invalidate(holder.node);
    loader.release();
    expect(await answer).toBe('second');
  });

  it('whose process has died, beyond lock.expiry', async () => {
    const options = { policy: { lock: { expiry: 300 } } };
    const node = await fleet.node(options);
    const holder = await lockHolder(options);
    holder.node.proxy.cut();

    expect(await node.items.getOrAdd('k', () => 'second')).toBe('second');
    expect(await (await fleet.node()).items.get('k')).toBe('second');
  });

  it('that hangs in another process, beyond lock.wait', async () => {
    await lockHolder();
    const { node, loader, answer } = await waiter();
    await node.advance(4999);
    expect(loader.load).not.toHaveBeenCalled();
    await node.advance(1);
    expect(loader.load).toHaveBeenCalledTimes(1);

    loader.release();
    expect(await answer).toBe('second');
    expect(await (await fleet.node()).items.get('k')).toBe('second');
  });

  it('that hangs in its own process, beyond lock.wait', async () => {
    const { node } = await lockHolder();
    const load = jest.fn(() => 'second');
    const calls = tenCalls(node, load);
    await node.advance(4999);
    expect(load).not.toHaveBeenCalled();
    await node.advance(1);

    expect(await Promise.all(calls)).toEqual(Array(10).fill('second'));
    expect(load).toHaveBeenCalledTimes(1);
  });

  it('that has hung since long before it came', async () => {
    const { node } = await lockHolder({ policy: { lock: { expiry: 50 } } });
    await node.advance(60_000);
    expect(await node.items.getOrAdd('k', () => 'second')).toBe('second');
  });
});

describe('a loader that is slower than its lock', () => {
  async function overtakenLoad() {
    const options = { policy: { lock: { expiry: 50 } } };
    const slow = await lockHolder(options);
    const second = await waiter(options);
    await second.loader.reached;
    await slow.node.advance(60_000);
    return { slow, second };
  }

  it.each(['is still running', 'has failed'])('gets its value cached while the next load %s', async (state) => {
    const { slow, second } = await overtakenLoad();
    if (state === 'has failed') {
      second.loader.fail(new Error('failed'));
      await expect(second.answer).rejects.toThrow('failed');
      await second.node.settle();
    }
    slow.loader.release();
    expect(await slow.answer).toBe('first');
    expect(await (await fleet.node()).items.get('k')).toBe('first');
  });

  it('does not replace the value of a later load', async () => {
    const { slow, second } = await overtakenLoad();
    second.loader.release();
    await second.answer;
    slow.loader.release();
    await slow.answer;
    expect([await slow.node.items.get('k'), await second.node.items.get('k')]).toEqual(['second', 'second']);
  });

  it('is still fenced by a removal, and so is the next load', async () => {
    const { slow, second } = await overtakenLoad();
    const third = await fleet.node({ streams: { notifyEnabled: false } });
    await third.items.remove('k');
    for (const { loader, answer, node } of [slow, second]) {
      loader.release();
      await answer;
      expect(await node.items.get('k')).toBeUndefined();
    }
  });
});

describe('loadTimeout', () => {
  it('aborts the signal, rejects every caller, and keeps the late value out', async () => {
    const node = await fleet.node({ policy: { loadTimeout: '2s' } });
    const loader = heldLoader('late');
    let signal!: AbortSignal;
    const load = (context?: LoadContext) => ((signal = context!.signal), loader.load());
    const outcomes = Promise.allSettled(tenCalls(node, load));
    await loader.reached;
    await node.advance(1999);
    expect(signal.aborted).toBe(false);
    await node.advance(1);

    expect(signal.reason).toBeInstanceOf(CacheLoadTimeoutError);
    expect(await outcomes).toEqual(Array(10).fill({ status: 'rejected', reason: signal.reason }));
    loader.release();
    await node.settle();
    expect(await node.items.getOrAdd('k', () => 'fresh')).toBe('fresh');
  });

  it('does not count the time behind a lock', async () => {
    const holder = await lockHolder();
    const { node, answer } = await waiter({ policy: { loadTimeout: '1s' } });
    await node.advance(4000);
    holder.loader.release();
    expect(await answer).toBe('first');
  });
});

it('the end of an invalidated load leaves the lock of its successor alone', async () => {
  const [a, b] = await fleet.pair({ policy: { lock: { expiry: '10m', wait: '10m' } } });
  const [first, second, options] = [heldLoader('old'), heldLoader('new'), { tags: ['t'] }];
  const invalidated = a.items.getOrAdd('k', first.load, options);
  await first.reached;
  await a.items.invalidateTag('t');
  await hears(b, a);
  const loading = b.items.getOrAdd('k', second.load, options);
  await second.reached;
  first.release();
  await invalidated;
  const waiting = a.items.getOrAdd('k', () => 'a third load', options);
  await a.settle();
  second.release();
  expect([await loading, await waiting]).toEqual(['new', 'new']);
});
