import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { get } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { closeAll } from './rig/cleanup.js';
import { eventually } from './rig/eventually.js';
import { startRedis } from './rig/redis.js';
import { scratchDatabase, serve } from './rig/sample.js';
import { scratchFolder } from './rig/scratch.js';

const COMPILE_AND_START = 90_000;
const read = async (node, path) => (await node.call('GET', path)).body;
const begin = async (node, id, priceCents) =>
  (await node.call('POST', `/status/products/${id}/transactions`, { priceCents })).body;
const end = (node, { transaction }, ending) => node.call('PATCH', `/status/transactions/${transaction}`, { ending });
const ids = async (node, path) => (await read(node, path)).map(({ id }) => id);

async function configFile(text) {
  const path = join(await scratchFolder(), 'config.yaml');
  await writeFile(path, text);
  return path;
}

describe('two sample processes on one Redis and one database', () => {
  let redis, a, b;
  beforeAll(async () => {
    redis = await startRedis();
    const env = { CACHING__REDIS: redis.url, CATALOGUE_DATABASE: await scratchDatabase() };
    a = await serve('sample', env);
    b = await serve('sample', { ...env, CACHING__TOPICS__CATALOGUE__NOTIFIED_POLL_INTERVAL: '3s' });
    for (const node of [a, b]) await eventually(async () => (await read(node, '/status/products/6')).doorbellLive);
  }, COMPILE_AND_START);
  afterAll(closeAll);

  it('loads a product once, and serves an update made through the other process', async () => {
    const tierOn = async (node) => (await read(node, '/status/products/1')).tier;
    expect([await tierOn(a), await tierOn(b), await tierOn(b)]).toEqual(['database', 'redis', 'local']);
    const { body: updated } = await a.call('PATCH', '/products/1', { priceCents: 4200 });
    expect(updated).toMatchObject({ id: 1, priceCents: 4200, revision: 2 });
    expect(await read(a, '/products/1')).toEqual(updated);
    await eventually(async () => expect(await read(b, '/products/1')).toEqual(updated));
  });

  it('says that a read went without Redis when that was too slow for a lease, but not away', async () => {
    await redis.client.call('CLIENT', 'PAUSE', 800);
    expect(await read(a, '/status/products/1/cold/paused')).toEqual({ loaded: true, withoutRedis: true });
  });

  it('takes topic options from the file, under the environment', async () => {
    expect((await read(a, '/status/products/1')).pollInterval).toBe(5000);
    expect((await read(b, '/status/products/1')).pollInterval).toBe(3000);
  });

  it('reorders a listing after a price change', async () => {
    expect(await ids(b, '/products?category=coffee&sort=price')).toEqual([5, 4]);
    await a.call('PATCH', '/products/4', { priceCents: 900 });
    await eventually(async () => expect(await ids(b, '/products?category=coffee&sort=price')).toEqual([4, 5]));
  });

  it('builds the catalogue page once, and again when a price on it changes', async () => {
    const page = await read(a, '/catalogue');
    expect(page.totalCents).toBe(page.products.reduce((total, { priceCents }) => total + priceCents, 0));
    expect(await read(b, '/catalogue')).toEqual(page);
    await a.call('PATCH', '/products/6', { priceCents: 1800 + 55 });
    expect((await read(a, '/catalogue')).totalCents).toBe(page.totalCents + 55);
    await eventually(async () => expect((await read(b, '/catalogue')).totalCents).toBe(page.totalCents + 55));
  });

  it('drops the page when a product alone is removed', async () => {
    const { builtAt } = await read(b, '/catalogue');
    await a.call('DELETE', '/status/products/2');
    await eventually(async () => expect((await read(b, '/catalogue')).builtAt).not.toBe(builtAt));
  });

  it('shows an uncommitted price to its own transaction alone', async () => {
    const [product, { totalCents }] = [await read(a, '/products/2'), await read(a, '/catalogue')];
    const served = () =>
      Promise.all(
        [a, b].map(async (node) => [await read(node, '/products/2'), (await read(node, '/catalogue')).totalCents]),
      );
    const held = await begin(a, 2, 1);
    const during = await served();
    expect([held.product.priceCents, (await end(a, held, 'rollback')).status]).toEqual([1, 200]);
    expect([...during, ...(await served())]).toEqual(Array.from({ length: 4 }, () => [product, totalCents]));
  });

  it('drops the old price that was read before a commit', async () => {
    const held = await begin(a, 2, 2500);
    expect((await read(b, '/products/2')).priceCents).toBe(2400);
    await end(a, held, 'commit');
    await eventually(async () => expect((await read(b, '/products/2')).priceCents).toBe(2500));
  });

  it('shares stock levels', async () => {
    expect(await read(b, '/products/2/stock')).toEqual({ north: 20, south: 6 });
    expect(await read(b, '/products/2/stock/constructor')).toEqual({ quantity: 0 });
    await a.call('PUT', '/products/2/stock/south', { quantity: 1 });
    await eventually(async () => expect(await read(b, '/products/2/stock/south')).toEqual({ quantity: 1 }));
  });

  it('shares what a visitor has viewed', async () => {
    for (const [node, id] of [
      [a, 3],
      [b, 2],
      [a, 3],
    ])
      await node.call('PUT', `/visitors/v1/viewed/${id}`);
    await eventually(async () => expect(await ids(b, '/visitors/v1/viewed')).toEqual([2, 3]));
  });

  it('loses no update when both write at once, and both end on the last', async () => {
    const writes = Array.from({ length: 40 }, (_, n) => [a, b][n % 2].call('PATCH', '/products/3', { priceCents: n }));
    const last = (await Promise.all(writes)).map(({ body }) => body).find(({ revision }) => revision === 41);
    for (const node of [a, b]) await eventually(async () => expect(await read(node, '/products/3')).toEqual(last));
  });

  it('serves and updates products without Redis, and says that viewing history is unavailable', async () => {
    await redis.kill();
    await a.call('PATCH', '/products/5', { name: 'Decaf' });
    expect((await read(a, '/products/5')).name).toBe('Decaf');
    expect((await a.call('PUT', '/visitors/v2/viewed/5')).status).toBe(503);
  });
});

describe('the sample on its own', () => {
  let node;
  beforeAll(async () => {
    node = await serve('sample');
  }, COMPILE_AND_START);
  afterAll(closeAll);

  it('caches in memory, and serves the page without fault controls', async () => {
    expect(await ids(node, '/products')).toHaveLength(6);
    expect(await read(node, '/status/products/1')).toMatchObject({ tier: 'local', redis: 'none' });
    expect(await (await fetch(node.url)).text()).toContain('<title>nestjs-coherent-cache');
    expect((await node.call('POST', '/faults/redis', { redis: 'stopped' })).status).toBe(404);
  });

  it.each([
    ['GET', '/products/abc', undefined, 400, 'positive whole number'],
    ['GET', '/products/999', undefined, 404, 'no product 999'],
    ['GET', '/products?sort=random', undefined, 400, 'sort'],
    ['PATCH', '/products/999', { priceCents: 1 }, 404, 'no product 999'],
    ['PATCH', '/products/1', { priceCents: -1 }, 400, 'priceCents'],
    ['PATCH', '/products/1', { price: 5 }, 400, 'Unrecognized key'],
    ['PATCH', '/products/1', {}, 400, 'Give a name or priceCents'],
    ['POST', '/status/products/999/transactions', { priceCents: 1 }, 404, 'no product 999'],
    ['PATCH', '/status/transactions/unknown', { ending: 'commit' }, 404, 'no longer open'],
    ['PUT', '/products/1/stock/north', { quantity: 1.5 }, 400, 'quantity'],
  ])('refuses %s %s %j', async (method, path, body, status, message) => {
    const response = await node.call(method, path, body);
    expect(response.status).toBe(status);
    expect(String(response.body.message)).toContain(message);
  });

  it.each([
    ['12,50', 1250],
    [' $ 12.5 ', 1250],
    ['19.99', 1999],
    [',07', 7],
    ['12.', 1200],
    ['0', 0],
    ['1,250.75', 125_075],
    ['1.250,50', 125_050],
    ['1000000', 100_000_000],
  ])('saves the typed price %j as %d cents', async (price, priceCents) => {
    expect((await node.call('POST', '/dashboard/price', { replica: 'A', price })).status).toBe(200);
    expect(await read(node, '/products/1')).toMatchObject({ priceCents });
  });

  it.each([
    '12abc',
    '1,250',
    '1.250',
    '12.505',
    '1.250.50',
    '1,25,0',
    '12 50',
    '1e3',
    '0x10',
    '-5',
    '€5',
    '.',
    '',
    '1000000.01',
  ])('refuses the typed price %j, and changes nothing', async (price) => {
    const before = await read(node, '/products/1');
    const { status, body } = await node.call('POST', '/dashboard/price', { replica: 'A', price });
    expect([status, body.message]).toEqual([400, expect.stringContaining('Nothing was saved')]);
    expect(await read(node, '/products/1')).toEqual(before);
  });

  it('rolls back a transaction that nobody ends, and then lets a waiting write through', async () => {
    const held = await begin(node, 3, 1);
    const { body } = await node.call('PATCH', '/products/3', { name: 'Grinder' });
    expect(body).toMatchObject({ name: 'Grinder', priceCents: 7900, revision: 2 });
    expect((await end(node, held, 'commit')).status).toBe(404);
  });

  it('shows a page that follows the highest price, and a rollback', async () => {
    await node.call('PATCH', '/products/1', { priceCents: 100_000_000 });
    await node.call('POST', '/dashboard/derived');
    await eventually(async () =>
      expect((await read(node, '/dashboard')).timeline[0].text).toMatch(/to \$999,999.00.* total went from/),
    );
    expect((await node.call('POST', '/dashboard/rollback')).body).toMatchObject({
      text: expect.stringMatching(/read \$0.01 .* got \$999,999.00/),
      verdict: { standing: 'kept', text: expect.stringContaining('0 of 10 reads') },
    });
  });

  it('makes no revision of an update that changes nothing', async () => {
    const before = await read(node, '/products/2');
    const { name, priceCents } = before;
    expect((await node.call('PATCH', '/products/2', { name, priceCents })).body).toEqual(before);
  });

  it.each([{ origin: 'https://shop.example' }, { origin: 'null' }, { host: 'rebound.example' }])(
    'refuses a request with %j',
    async (headers) => {
      const [response] = await once(get(`${node.url}/products/1`, { headers, agent: false }), 'response');
      expect(response.resume().statusCode).toBe(403);
    },
  );

  it.each([
    ['caching:\n  polices: {}\n', /polices.*policies/s],
    ['# Lines end in CR alone.\rdatabse: x\r', /config\.yaml.*databse/s],
    ['port: [\n', /Cannot read the settings in .*config\.yaml/],
    ['', /config\.yaml: it must hold/],
  ])('does not start on the file %j', async (text, message) => {
    await expect(serve('sample', { CATALOGUE_CONFIG: await configFile(text) })).rejects.toThrow(message);
  });
});
