import { describe, expect, it, jest } from '@jest/globals';
import { eventually, startApp, startCluster } from '../rig/index.js';
import { keysUpTo, LONG_TIMEOUT, type Node, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
const UNBOUNDED = { ttl: 'unbounded' } as const;
jest.setTimeout(60_000);

const start = () => fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
const build = ({ items }: Pick<Node, 'items'>, key: string, sources: string[], options = {}) =>
  items.getOrAdd(key, () => items.getMany(sources).then(() => 'built'), { ...UNBOUNDED, ...options });

async function lastingMarks(): Promise<string[]> {
  const marks = await fleet.redis.client.keys(fleet.key('@items:[kt]:*'));
  const lifetimes = await Promise.all(marks.map((mark) => fleet.redis.client.pttl(mark)));
  return marks.flatMap((mark, at) => (lifetimes[at] === -1 ? mark.slice(fleet.key('@items:').length) : [])).sort();
}

describe('the marks of unbounded entries', () => {
  it('go once no entry needs them, and stay while one does', async () => {
    const node = await start();
    await build(node, 'stays', ['{source}'], { tags: ['shared'] });
    await node.rows.getOrAdd('stays', () => node.items.get('of a hash').then(() => ({ a: 1 })), UNBOUNDED);
    for (let round = 0; round < 200; round++) {
      const sources = keysUpTo(50).map((key) => `${round}${key}`);
      await build(node, 'page', sources, { tags: ['shared', `tag${round}`] });
      await node.items.remove('page');
    }
    await eventually(async () => expect(await fleet.redis.client.dbsize()).toBeLessThan(20), 45_000);
    expect(await lastingMarks()).toEqual(['k:\x01source\x02', 'k:of a hash', 't:shared']);
    expect([await node.items.get('stays'), await node.rows.get('stays')]).toEqual(['built', { a: 1 }]);
  });

  it('are told apart on a cluster, where a source is in another partition than its entry', async () => {
    const cluster = await startCluster({ replicas: 0, nodeTimeout: 15_000 });
    const redis = { cluster: cluster.seeds };
    const items = (await startApp({ options: { appName: 'shop', redis }, caches: ['items'] })).cache('items');
    await build({ items }, 'stays', keysUpTo(20));
    await build({ items }, 'page', keysUpTo(100));
    await items.remove('page');
    await eventually(async () => {
      const marks = await Promise.all(cluster.nodes.map(({ client }) => client.keys('*@items:k:*')));
      expect(
        marks
          .flat()
          .map((mark) => mark.split(':').at(-1))
          .sort(),
      ).toEqual(keysUpTo(20).sort());
    }, 30_000);
  });
});

describe('a full Redis', () => {
  it.each(['tag', 'source'])('has the entries swept that a %s has killed', async (killer) => {
    const { client } = fleet.redis;
    await client.config('SET', 'maxmemory', '8mb');
    const { items } = await start();
    await items.set('bystander', 'kept', { tags: ['alive'] });
    let [rounds, refusals] = [0, 0];
    const storeAndKill = async () => {
      const name = `round${rounds++}`;
      const keys = keysUpTo(50).map((key) => name + key);
      const load = async () => (killer === 'source' && (await items.get(name)), 'x'.repeat(5000));
      await Promise.all(keys.map((key) => items.getOrAdd(key, load, { tags: killer === 'tag' ? [name] : [] })));
      const isStored = !(await items.getMany(keys)).includes(undefined);
      await (killer === 'tag' ? items.invalidateTag(name) : items.remove(name));
      return isStored;
    };
    // Four times what fits.
    for (let stored = 0; stored < 120; stored++) {
      await eventually(async () => (await storeAndKill()) || (refusals++, false), 10_000);
    }
    expect(refusals).toBeGreaterThan(0);
    expect(await items.get('bystander')).toBe('kept');
  });
});
