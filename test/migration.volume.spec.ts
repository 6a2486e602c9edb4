// Release 0.1.0 itself writes here, and stops before this build starts.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import * as current from 'nestjs-coherent-cache';
import { expectLifetime, range } from './contract/kinds.js';
import { DEPLOYMENTS, importRelease, type Release, startRelease } from './formats/release.js';
import { closeAll, closeScope, openScope, startProxy } from './rig/index.js';

const MINUTE = 60_000;
const ODD = 'user:{7}';
let first: Release;
let second: Release;
let serial = 0;

beforeAll(async () => {
  [first, second] = [await importRelease('0.1.0'), await importRelease('0.2.0')];
}, 120_000);
afterAll(closeAll);

describe.each(Object.keys(DEPLOYMENTS))('what 0.1.0 has stored on %s', (name) => {
  let deployment;
  let appName: string;
  beforeAll(async () => void (deployment = await DEPLOYMENTS[name]()));
  beforeEach(() => {
    openScope();
    appName = `shop${++serial}`;
  });
  afterEach(closeScope);

  async function start(release: Release, options: current.CachingOptions = {}) {
    const topics = { orders: { consumerGroup: `group${serial}` } };
    const app = await startRelease(release, { appName, redis: deployment.redis, topics, ...options });
    await app.inStep();
    return app;
  }

  const keysLike = async (pattern: string): Promise<string[]> =>
    (await Promise.all(deployment.masters.map(({ client }) => client.keys(`${appName}:*:${pattern}`)))).flat();

  async function writeEverything({ items, rows, groups }) {
    await items.setMany(range(300).map((key) => [key, { key, at: new Date(key) }]));
    await items.set(ODD, 'odd', { ttl: '10m', tags: ['red', '{blue}'] });
    await items.set('for ever', 1n, { ttl: Infinity });
    await items.getOrAdd('loaded', () => 'loaded');
    await items.set('invalid', 1, { tags: ['gone'] });
    await items.invalidateTag('gone');
    await rows.set('whole', Object.fromEntries(range(1500).map((key) => [key, key])), { metadata: { etag: 1 } });
    await rows.set('partial', { a: 1 }, { mode: 'merge', tags: ['red'] });
    await groups.addMany('plain', [1, 2], { ttl: Infinity });
    await groups.addMany(ODD, [3]);
  }

  async function expectEverything({ items, rows, groups }) {
    expect(await items.getMany(range(300))).toEqual(range(300).map((key) => ({ key, at: new Date(key) })));
    expect(await items.getMany([ODD, 'for ever', 'loaded', 'invalid'])).toEqual(['odd', 1n, 'loaded', undefined]);
    expectLifetime(await items.timeToLive(ODD), 10 * MINUTE);
    expect(await items.timeToLive('for ever')).toBe(Infinity);
    expect(Object.keys(await rows.getOrAdd('whole', () => ({})))).toHaveLength(1500);
    expect([await rows.getMetadata('whole'), await rows.get('partial')]).toEqual([{ etag: 1 }, { a: 1 }]);
    expect([(await groups.members('plain')).toSorted(), await groups.members(ODD)]).toEqual([[1, 2], [3]]);
  }

  async function store() {
    const earlier = await start(first);
    await writeEverything(earlier);
    await earlier.close();
  }

  it('opens whole, keeps its tags, and leaves no key of format 1', async () => {
    await store();
    const app = await start(current);
    expect((await keysLike('default:*:*')).filter((key) => !key.includes(':s1:'))).toEqual([]);
    await expectEverything(app);
    await app.items.invalidateTag('{blue}');
    await app.rows.set('whole', { more: 1 }, { mode: 'merge' });
    expect(await app.items.get(ODD)).toBeUndefined();
    expect(await app.rows.getFields('whole', ['7', 'more'])).toEqual({ 7: 7, more: 1 });
    expect(await app.rows.getOrAdd('partial', () => ({ b: 2 }))).toEqual({ b: 2 });
  });

  it('opens whole for processes that start together', async () => {
    await store();
    for (const app of await Promise.all(range(4).map(() => start(current)))) await expectEverything(app);
  });

  it('is migrated once', async () => {
    await store();
    await (await start(current)).close();
    for (const { client } of deployment.masters) await client.config('RESETSTAT');
    await expectEverything(await start(current));
    for (const { client } of deployment.masters)
      expect(await client.info('commandstats')).not.toContain('cmdstat_scan');
  });

  it('reaches the tags of a cache that only 0.1.0 has defined', async () => {
    const earlier = await start(first);
    await earlier.factory.get('other').set('tagged', 1, { tags: ['red'] });
    await earlier.factory.get('other').set('plain', 2);
    await earlier.close();
    const app = await start(current);
    await app.factory.invalidateTag('red');
    expect(await app.factory.get('other').getMany(['tagged', 'plain'])).toEqual([undefined, 2]);
  });

  it.each(['has stopped', 'still runs'])('opens whole when 0.2.0 has migrated half, and %s', async (how) => {
    await store();
    const between = await start(second);
    await between.items.getMany([...range(150), ODD]);
    await between.items.set('later', 1);
    expect((await keysLike('default:items:e:*')).length).toBeGreaterThan(100);
    if (how === 'has stopped') await between.close();
    const app = await start(current);
    if (how === 'still runs') await expectEverything(between);
    await expectEverything(app);
    expect(await app.items.get('later')).toBe(1);
  });

  it.each(['0.2.0', 'this build'])('serves nothing that 0.1.0 has removed since %s ran', async (between) => {
    await store();
    const before = await start(between === '0.2.0' ? second : current);
    expect(await before.items.get(ODD)).toBe('odd');
    await before.close();
    const earlier = await start(first);
    await earlier.items.remove(ODD);
    await earlier.items.set('new', 1);
    await earlier.close();
    expect(await (await start(current)).items.getMany([ODD, 'new'])).toEqual([undefined, 1]);
  });

  if (name === 'one server')
    it.each(['this build', '0.2.0'])('is finished by %s when a process dies half-way', async (next) => {
      await store();
      const proxy = await startProxy(deployment.masters[0].port);
      const held = proxy.holdReplies('command', /adopt \d+ /);
      const dying = await startRelease(current, { appName, redis: proxy.url, shutdownTimeout: 1, timeout: '1s' });
      await held.reached;
      await proxy.stop();
      await dying.close();
      for (const pattern of ['default:*:e:*', '@*:e:*']) expect(await keysLike(pattern)).not.toEqual([]);
      await expectEverything(await start(next === '0.2.0' ? second : current));
    });
});
