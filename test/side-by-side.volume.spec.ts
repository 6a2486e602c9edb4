// Release 0.2.0 itself runs beside this build, as it does during a rolling deploy.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import * as current from 'nestjs-coherent-cache';
import { filter, firstValueFrom } from 'rxjs';
import { DEPLOYMENTS, importRelease, type Release, startRelease } from './formats/release.js';
import { closeAll, closeScope, eventually, gate, openScope, startProxy } from './rig/index.js';

const releases: Record<string, Release> = { 'this build': current };
let serial = 0;

beforeAll(async () => void (releases['0.2.0'] = await importRelease('0.2.0')), 120_000);
afterAll(closeAll);

const CHANGES: [string, (app) => Promise<unknown>][] = [
  ['remove', ({ items }) => items.remove('k')],
  ['set', ({ items }) => items.set('k', 'new')],
  ['invalidateTag', ({ items }) => items.invalidateTag('tag')],
  ['clear', ({ items }) => items.clear()],
];

describe.each(Object.keys(DEPLOYMENTS))('on %s', (name) => {
  let deployment;
  let appName: string;
  beforeAll(async () => void (deployment = await DEPLOYMENTS[name]()));
  beforeEach(() => {
    openScope();
    appName = `shop${++serial}`;
  });
  afterEach(closeScope);

  async function start(release: string, options: current.CachingOptions = {}) {
    const app = await startRelease(releases[release], { appName, redis: deployment.redis, ...options });
    await app.inStep();
    return app;
  }

  const keysLike = async (pattern: string): Promise<string[]> =>
    (await Promise.all(deployment.masters.map(({ client }) => client.keys(`${appName}:*:${pattern}`)))).flat();

  describe.each([
    ['0.2.0', 'this build'],
    ['this build', '0.2.0'],
  ])('with A on %s and B on %s', (ofA, ofB) => {
    const pair = async () => [await start(ofA), await start(ofB)];

    it.each(CHANGES)('%s on A ends a value, a derived value and a load of B', async (_, change) => {
      const [a, b] = await pair();
      const [pages, tags] = [b.factory.get('pages'), ['tag']];
      // A page is not stored if the news of the set reaches B while it loads.
      const heard = firstValueFrom(
        b.factory.events$.pipe(filter((event) => event.type === 'invalidation' && event.key === 'k')),
      );
      await a.items.set('k', 'old', { tags });
      await heard;
      expect(await pages.getOrAdd('page', () => b.items.get('k'))).toBe('old');
      expect(await a.factory.get('pages').get('page')).toBe('old');
      await change(a);
      expect(await a.factory.get('pages').get('page')).toBeUndefined();
      await eventually(async () => (await b.items.get('k')) !== 'old' && (await pages.get('page')) === undefined);

      await b.items.remove('k');
      const source = gate<string>();
      const loading = b.items.getOrAdd('k', source.wait, { tags });
      await source.reached;
      await change(a);
      source.open('old');
      await loading;
      expect([undefined, 'new']).toContain(await (await start(ofA)).items.get('k'));
    });

    it('shares hashes and sets', async () => {
      const [a, b] = await pair();
      await a.rows.set('k', { a: 1 }, { metadata: { etag: 1 } });
      await a.groups.addMany('{k}', [1, 2]);
      expect(await b.rows.getEntry('k')).toMatchObject({ value: { a: 1 }, metadata: { etag: 1 } });
      expect(await b.groups.count('{k}')).toBe(2);
      await a.rows.set('k', { b: 2 }, { mode: 'merge' });
      await a.groups.removeMember('{k}', 1);
      await eventually(async () =>
        expect([await b.rows.get('k'), await b.groups.members('{k}')]).toEqual([{ a: 1, b: 2 }, [2]]),
      );
    });

    it('has B wait for the load of A', async () => {
      const [a, b] = await pair();
      const [source, second] = [gate<string>(), jest.fn(() => 'second')];
      const loads = [a.items.getOrAdd('k', source.wait)];
      await source.reached;
      loads.push(b.items.getOrAdd('k', second));
      const [mark] = await keysLike('@items:k:k');
      await eventually(async () =>
        expect(await Promise.any(deployment.masters.map(({ client }) => client.get(mark)))).toMatch(/\?$/),
      );
      source.open('first');
      expect(await Promise.all(loads)).toEqual(['first', 'first']);
      expect(second).not.toHaveBeenCalled();
    });

    it('lets a tag of A reach a cache that B has defined since', async () => {
      const [a, b] = await pair();
      const late = b.factory.get('late');
      await late.set('k', 1, { tags: ['tag'] });
      await a.factory.invalidateTag('tag');
      await eventually(async () => (await late.get('k')) === undefined);
    });

    it('gives both the events of both, and a group goes on in the other', async () => {
      const [orders, topics] = [{ name: 'orders', kind: 'topic' } as const, { orders: { consumerGroup: 'worker' } }];
      const listen = ({ factory }, heard: unknown[] = []) => {
        factory.get(orders).events$.subscribe((event) => void heard.push(event));
        return heard;
      };
      const [a, b] = [await start(ofA, { topics }), await start(ofB)];
      const heard = [listen(a), listen(b)];
      await Promise.all([a.inStep(), b.inStep()]);
      await a.factory.get(orders).publish(1);
      await b.factory.get(orders).publish(2);
      await eventually(() => heard.every((events) => events.join() === '1,2'));
      await a.close();
      await b.factory.get(orders).publish(3);
      const resumed = listen(await start(ofB, { topics }));
      await eventually(() => expect(resumed.at(-1)).toBe(3));
    });

    it('loses no entry when the seals expire', async () => {
      const [a, b] = await pair();
      await a.items.set('k', 1, { ttl: Infinity });
      for (const { client } of deployment.masters)
        for (const key of await client.keys(`${appName}:*:default:head`)) await client.del(key);
      await b.items.set('other', 2);
      expect(await (await start('0.2.0')).items.getMany(['k', 'other'])).toEqual([1, 2]);
    });

    if (name === 'one server')
      it('has B carry out the intents of A, which is lost in a transaction', async () => {
        const proxy = await startProxy(deployment.masters[0].port);
        const [a, b] = [await start(ofA, { redis: proxy.url, timeout: '1s', shutdownTimeout: 1 }), await start(ofB)];
        await b.items.set('k', 'old');
        const commit = gate();
        const running = a.factory.transaction(() => a.items.remove('k').then(commit.wait));
        await commit.reached;
        await proxy.stop();
        await eventually(async () => {
          b.time.advance(250);
          return (await b.items.get('k')) === undefined;
        }, 15_000);
        commit.open();
        await running;
      });
  });
});
