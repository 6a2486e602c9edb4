import { describe, expect, it } from '@jest/globals';
import { gate } from '../rig/index.js';
import { hears, useFleet } from './fleet.js';

const fleet = useFleet();
const MERGE = { mode: 'merge' } as const;
const ROLLBACK = new Error('rollback');

describe('a merge in a transaction that is not stored', () => {
  it('spares the other fields after a rollback', async () => {
    const { rows, factory } = await fleet.node();
    await rows.set('k', { x: 1, y: 1 });
    const merging = factory.transaction(() => rows.set('k', { y: 2 }, MERGE).then(() => Promise.reject(ROLLBACK)));
    await expect(merging).rejects.toBe(ROLLBACK);
    expect([await rows.getField('k', 'x'), await rows.getField('k', 'y')]).toEqual([1, undefined]);
  });

  it('spares the other fields when someone else has changed the hash', async () => {
    const [a, b] = await fleet.pair();
    await a.rows.set('k', { x: 1, y: 1 });
    const commit = gate();
    const merging = a.factory.transaction(() => a.rows.set('k', { y: 2 }, MERGE).then(commit.wait));
    await commit.reached;
    await b.rows.set('k', { z: 3 }, MERGE);
    commit.open();
    await merging;
    await hears(b, a);
    expect(await Promise.all(['x', 'y', 'z'].map((field) => b.rows.getField('k', field)))).toEqual([1, undefined, 3]);
  });
});

describe.each(['memory', 'redis', 'multilayer'] as const)(
  'a merge and then a tag in one transaction (%s)',
  (provider) => {
    it.each([
      ['goes with a tag that the hash had', ['old'], { z: 3 }],
      ['goes with one of several tags', ['other', 'old'], { z: 3 }],
      ['stays if the hash has none of the tags', ['other', 'another'], { x: 1, y: 2, z: 3 }],
    ])('%s', async (_, tags, expected) => {
      const { rows, factory } = await fleet.node({ policy: { provider } });
      await rows.set('k', { x: 1 }, { tags: ['old'] });
      await factory.transaction(async () => {
        await rows.set('k', { y: 2 }, MERGE);
        await Promise.all(tags.map((tag) => rows.invalidateTag(tag)));
        await rows.set('k', { z: 3 }, MERGE);
      });
      expect(await rows.get('k')).toEqual(expected);
    });
  },
);

it('a merge that is held until the commit expires when it was told to', async () => {
  const { rows, factory, time } = await fleet.node();
  const expiresAt = time.now() + 60_000;
  await factory.transaction(() => rows.set('k', { x: 1 }, { ...MERGE, expiresAt }).then(() => time.advance(50_000)));
  expect(await fleet.redis.client.pttl(fleet.key('@rows:e:k'))).toBeLessThanOrEqual(10_000);
  expect(await rows.get('k')).toEqual({ x: 1 });
});

it('a refresh in a transaction applies to the write that it follows', async () => {
  const { items, factory } = await fleet.node();
  await factory.transaction(() => items.set('k', 1, { ttl: '1s' }).then(() => items.refresh('k', { ttl: '1h' })));
  expect(await fleet.redis.client.pttl(fleet.key('@items:e:k'))).toBeGreaterThan(60_000);
});

it('a page goes with a tag that its source, loaded in a transaction, got from its result', async () => {
  const { items, factory } = await fleet.node();
  const price = () => items.getOrAdd('price', () => 1, { tags: () => ['prices'] });
  await items.getOrAdd('page', () => factory.transaction(price));
  expect(await items.get('page')).toBe(1);
  await items.invalidateTag('prices');
  expect(await items.get('page')).toBeUndefined();
});

it.each([
  ['a tag of the whole app', (a) => a.factory.invalidateTag('t')],
  ['a tag in another process', (_, b) => b.factory.get('late').invalidateTag('t')],
  ['a removal in another process', (_, b) => b.factory.get('late').remove('k')],
])('a write in a cache that is first used late in a transaction does not undo %s', async (_, invalidate) => {
  const [a, b] = await fleet.pair();
  const read = gate();
  const writing = a.factory.transaction(() =>
    read.wait().then(() => a.factory.get('late').set('k', 'old', { tags: ['t'] })),
  );
  await invalidate(a, b);
  await hears(a, b);
  read.open();
  await writing;
  expect(await a.factory.get('late').get('k')).toBeUndefined();
});
