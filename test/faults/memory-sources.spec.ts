import { afterEach, describe, expect, it } from '@jest/globals';
import { closeAll, eventually, startApp, startRedis } from '../rig/index.js';

afterEach(closeAll);

async function startPair(provider: 'multilayer' | 'redis') {
  const options = { appName: 'shop', redis: (await startRedis()).url };
  const start = async () => {
    const { cache, factory, logs } = await startApp({
      options,
      caches: [{ name: 'rates', policy: { provider: 'memory' } }, { name: 'pages', policy: { provider } }, 'prices'],
    });
    const [rates, prices, pages] = [cache('rates'), cache('prices'), cache('pages')];
    const build = async () => `${await rates.get('eur')} ${await prices.get(1)}`;
    const page = () => pages.getOrAdd('page', build, { tags: ['red'] });
    return { rates, prices, pages, factory, logs, page, site: () => pages.getOrAdd('site', page) };
  };
  return [await start(), await start()] as const;
}

describe.each(['multilayer', 'redis'] as const)('a page on %s that was built on a memory cache', (provider) => {
  it('goes with that source, and is not served to a process that has another', async () => {
    const [a, b] = await startPair(provider);
    await Promise.all([a.prices.set(1, 'x'), a.rates.set('eur', 1), b.rates.set('eur', 2)]);
    expect([await a.site(), await b.site()]).toEqual(['1 x', '2 x']);
    await a.rates.set('eur', 3);
    expect([await a.site(), await b.site()]).toEqual(['3 x', '2 x']);
    expect(a.logs.map(({ message }) => message).join()).toContain('read a memory cache');
  });

  it('is shared if it read that untracked', async () => {
    const [a, b] = await startPair(provider);
    await a.pages.getOrAdd('page', async () => [await a.factory.untracked(() => a.rates.get('eur'))]);
    expect(await b.pages.has('page')).toBe(true);
  });
});

it('such a page is kept in L1, where every change by another process reaches it', async () => {
  const [a, b] = await startPair('multilayer');
  const { pages, prices } = b;
  for (const change of [
    () => pages.remove('page'),
    () => pages.invalidateTag('red'),
    () => pages.clear(),
    () => prices.remove(1),
    () => prices.clear(),
  ]) {
    await eventually(async () => (await a.page(), a.pages.has('page')));
    await change();
    await eventually(async () => !(await a.pages.has('page')));
  }
});
