import { describe, expect, it, jest } from '@jest/globals';
import { eventually, gate } from '../rig/index.js';
import { hears, heldLoader, keysUpTo, LONG_TIMEOUT, type Node, useFleet } from './fleet.js';

const fleet = useFleet();

describe.each(['multilayer', 'redis', 'memory'] as const)('on %s', (provider) => {
  const changes = [
    ['its tag', (node: Node) => node.items.invalidateTag('t')],
    ['its tag in the whole app', (node: Node) => node.factory.invalidateTag('t')],
    ['its key', (node: Node) => node.items.remove('k')],
    ['its cache', (node: Node) => node.items.clear()],
  ] as const;

  describe.each([
    ['fixed tags', ['t']],
    ['tags from its result', () => ['t']],
  ])('a load with %s', (_, tags) => {
    it.each(changes)('is not stored when %s is invalidated later in the same tick', async (_what, invalidate) => {
      const node = await fleet.node({ policy: { provider } });
      await Promise.all([node.items.getOrAdd('k', () => 'old', { tags }), invalidate(node)]);
      expect(await node.items.get('k')).toBeUndefined();
    });

    it.each(changes)('is shared and stored when %s was invalidated earlier in that tick', async (_what, invalidate) => {
      const node = await fleet.node({ policy: { provider } });
      const load = jest.fn(() => 'new');
      await Promise.all([invalidate(node), ...keysUpTo(20).map(() => node.items.getOrAdd('k', load, { tags }))]);
      expect([load.mock.calls.length, await node.items.get('k')]).toEqual([1, 'new']);
    });
  });

  it('a load with tags from its result is shared while other tags are invalidated', async () => {
    const node = await fleet.node({ policy: { provider } });
    const { load, release } = heldLoader('value');
    const callers = [];
    for (const other of keysUpTo(100)) {
      callers.push(node.items.getOrAdd('k', load, { tags: () => ['t'] }));
      await node.items.invalidateTag(other);
    }
    release();
    expect([new Set(await Promise.all(callers)), load.mock.calls.length]).toEqual([new Set(['value']), 1]);
  });

  it.each([
    ['a value', (held) => held.release(), 'old'],
    ['nothing', (held) => held.release(), undefined],
    ['null', (held) => held.release(), null],
    ['an error', (held) => held.fail('not found'), 'not found'],
  ])('callers that join after a tag of the result was invalidated share a new load, not %s', async (_, end, old) => {
    const node = await fleet.node({ policy: { provider } });
    const held = heldLoader(old);
    const options = { tags: () => ['t'] };
    const first = node.items.getOrAdd('k', held.load, options).catch((error) => error);
    await held.reached;
    await node.items.invalidateTag('t');
    const reload = jest.fn(() => 'new');
    const late = keysUpTo(20).map(() => node.items.getOrAdd('k', reload, options));
    end(held);
    expect(await Promise.all([first, ...late])).toEqual([old, ...late.map(() => 'new')]);
    expect(reload).toHaveBeenCalledTimes(1);
  });

  it('callers that waited together share one load, though too much has changed to store it', async () => {
    const node = await fleet.node({ policy: { provider }, timeout: LONG_TIMEOUT });
    const { load, reached, release } = heldLoader('value');
    const callers = keysUpTo(20).map(() => node.items.getOrAdd('k', load, { tags: () => ['t'] }));
    await reached;
    await node.items.invalidateTag('t');
    await Promise.all(keysUpTo(1500).map((tag) => node.items.invalidateTag(tag.padEnd(4000))));
    release();
    expect([new Set(await Promise.all(callers)), load.mock.calls.length]).toEqual([new Set(['value']), 1]);
    expect(await node.items.get('k')).toBeUndefined();
  });
});

it.each([
  ['fixed tags', ['t']],
  ['tags from its results', () => ['t']],
])('a batch with %s does not take the word of a loader that found nothing before they changed', async (_, tags) => {
  const [a, b] = await fleet.pair();
  const [before, after] = [heldLoader(new Map()), gate()];
  const early = a.items.getOrAddMany([1], before.load, { tags });
  await before.reached;
  a.proxy.dropRings();
  await b.items.invalidateTag('t');
  const late = b.items.getOrAddMany([1, 2], (ids) => after.wait().then(() => new Map(ids.map((id) => [id, id]))), {
    tags,
  });
  await after.reached;
  after.open();
  before.release();
  await early;
  expect([...(await late).keys()]).toEqual([1, 2]);
});

it.each([
  ['a value', () => 'theirs'],
  ['nothing', () => undefined],
  ['a failure', () => Promise.reject(new Error('down'))],
])('a waiter goes on when a load whose lease Redis has lost ends with %s', async (_, conclude) => {
  const [a, b] = await fleet.pair({ policy: { lock: { expiry: '10m', wait: '10m' } } });
  const held = gate();
  const loading = a.items.getOrAdd('k', () => held.wait().then(conclude)).catch(() => undefined);
  await held.reached;
  const waiting = b.items.getOrAdd('k', () => 'ours');
  await eventually(async () => (await fleet.redis.client.get(fleet.key('@items:k:k')))!.endsWith('?'));
  await fleet.redis.client.del(fleet.key('@items:k:k'));
  held.open();
  await loading;
  expect(await waiting).toBe('ours');
});

describe('a tag that is invalidated in the whole app', () => {
  const memoryOf = ({ factory }: Node) => factory.get({ name: 'near', policy: { provider: 'memory' } });

  async function setUp() {
    const [a, b] = await fleet.pair();
    await memoryOf(b).set('tagged', 1, { tags: ['t'] });
    await memoryOf(b).set('plain', 1);
    await b.inStep();
    return [a, b];
  }

  it("reaches another process's memory cache", async () => {
    const [a, b] = await setUp();
    expect(await a.factory.invalidateTag('t')).toBe(true);
    await hears(b, a);
    expect(await memoryOf(b).getMany(['tagged', 'plain'])).toEqual([undefined, 1]);
  });

  it('reaches it across a gap in the stream, which spares the entries without tags', async () => {
    const [a, b] = await setUp();
    await b.cut();
    await a.factory.invalidateTag('t');
    await fleet.redis.client.del(fleet.key('default:invalidations'));
    await b.restore();
    expect(await memoryOf(b).getMany(['tagged', 'plain'])).toEqual([undefined, 1]);
  });

  it('reaches a memory cache that is first defined before its transaction ends', async () => {
    const node = await fleet.node();
    const commit = gate();
    const running = node.factory.transaction(() => node.factory.invalidateTag('t').then(commit.wait));
    await commit.reached;
    await memoryOf(node).getOrAdd('k', () => 'old', { tags: ['t'] });
    commit.open();
    await running;
    expect(await memoryOf(node).get('k')).toBeUndefined();
  });

  it('keeps this process from serving a page on a foreign source until Redis has it', async () => {
    const [a, b] = [await fleet.node({ user: await fleet.user() }), await fleet.node()];
    await b.items.getOrAdd('page', () => b.factory.get('prices').getOrAdd('k', () => 'old', { tags: ['t'] }));
    await eventually(async () => (await a.items.get('page')) === 'old' && a.items.stats().localHits > 0);
    await fleet.allow('-@scripting');
    expect(await a.factory.invalidateTag('t')).toBe(false);
    expect(await a.items.get('page')).toBeUndefined();
    await fleet.allow('+@all');
  });

  it('is carried out for a process that dies right after its commit', async () => {
    const [a, b] = await fleet.pair({ timeout: LONG_TIMEOUT, shutdownTimeout: 1 });
    const prices = b.factory.get('prices');
    // A script that Redis has not had yet would wait for the replies that are held below.
    await a.factory.transaction(() => a.factory.invalidateTag('t'));
    await a.settle();
    const commit = gate();
    void a.factory.transaction(() => a.factory.invalidateTag('t').then(commit.wait));
    await commit.reached;
    await prices.getOrAdd('k', () => 'old', { tags: ['t'] });
    const replies = a.proxy.holdReplies('command');
    commit.open();
    await replies.reached;
    await b.settle();
    a.proxy.cut();
    await eventually(async () => (await prices.get('k')) === undefined);
  });
});
