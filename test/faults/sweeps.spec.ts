import { describe, expect, it, jest } from '@jest/globals';
import { eventually } from '../rig/index.js';
import { LONG_TIMEOUT, type Node, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
const UNBOUNDED = { ttl: 'unbounded' } as const;
jest.setTimeout(60_000);

const start = () => fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
const build = ({ items }: Pick<Node, 'items'>, key: string, sources: string[], options = {}) =>
  items.getOrAdd(key, () => items.getMany(sources).then(() => 'built'), { ...UNBOUNDED, ...options });
const lifetimeOf = (rest: string) => fleet.redis.client.pttl(fleet.key(rest));

describe('the marks of unbounded entries', () => {
  it('last as long as a bounded entry that shares them, when a later process sweeps', async () => {
    const first = await start();
    await build(first, 'page', ['source']);
    await build(first, 'bounded', ['source'], { ttl: '1h' });
    await first.items.remove('page');
    await first.close();
    await start();
    await eventually(async () => expect(await lifetimeOf('@items:k:source')).toBeGreaterThan(3_590_000), 10_000);
  });

  it('are kept for an entry that was stored behind the back of the sweep', async () => {
    const [sweeper, other] = [await start(), await start()];
    const release = sweeper.proxy.holdRequests('command', 'fitMark');
    await build(sweeper, 'page', ['source']);
    await sweeper.items.remove('page');
    await release.reached;
    await build(other, 'late', ['source'], { ttl: '1h' });
    await release.release();
    await eventually(async () => expect(await lifetimeOf('@items:k:source')).toBeGreaterThan(3_590_000), 4000);
  });
});

describe('a full Redis', () => {
  it('loses the marks that only dead entries needed', async () => {
    const node = await start();
    await build(node, 'dead', ['killer', 'orphan'], { ttl: '1h' });
    await build(node, 'alive', ['source'], { ttl: '1h' });
    await node.items.remove('killer');
    await fleet.redis.client.config('SET', 'maxmemory', '1');
    expect(await node.items.set('more', 1)).toBe(false);
    await eventually(async () => expect(await lifetimeOf('@items:k:orphan')).toBeLessThan(60_000));
    expect(await lifetimeOf('@items:k:source')).toBeGreaterThan(3_590_000);
  });
});
