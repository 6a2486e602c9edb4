import { beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Get, Headers, Res, StreamableFile } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import type { HashCache, SetCache } from 'nestjs-coherent-cache';
import { useScopes } from '../contract/fleet.js';
import { Public, startServer } from '../http-server.js';
import { eventually, gate, onCleanup, startCluster, startRedis } from '../rig/index.js';
import { createUser } from '../topology/documented-acl.js';
import { commandCounts, healthy, range, resetCounts, startNode, uniqueName } from '../topology/support.js';
import { runCommand, startCommand, watched } from './command.js';

useScopes();

const caches = [
  'products',
  'prod*',
  { name: 'pages', policy: { staleIfError: '1h' } },
  { name: 'carts', kind: 'hash', policy: { topic: 'orders' } },
  { name: 'seen', kind: 'set', policy: { topic: 'orders' } },
  { name: 'near', policy: { provider: 'memory' } },
] as const;

let server, cluster;
beforeAll(async () => {
  [server, cluster] = await Promise.all([startRedis(), startCluster({ replicas: 0, nodeTimeout: 15_000 })]);
}, 60_000);

async function startShop(redis = server.url, url = redis, options = {}) {
  const app = await startNode(redis, { caches, options });
  await healthy(app);
  const target = ['--redis', url, '--app', app.appName];
  const cli = (...args) => runCommand([...target, ...args]);
  async function keys(...args) {
    const { out, exited } = startCommand([...target, 'keys', ...args]);
    expect(await exited).toBe(0);
    return out.sort();
  }
  const [products, pages, near] = ['products', 'pages', 'near'].map((name) => app.cache(name));
  const [carts, seen] = [app.cache<HashCache>('carts'), app.cache<SetCache>('seen')];
  return { app, target, cli, keys, products, pages, near, carts, seen };
}

const TOPOLOGIES = [
  ['one server', () => startShop()],
  ['a cluster', () => startShop({ cluster: cluster.seeds }, cluster.nodes[1].url)],
] as const;

const ODD_KEYS = [
  42,
  -5,
  'plain',
  '',
  ' padded ',
  '--json',
  '~tilde',
  '{a} *',
  'é😀',
  'a\\u009b',
  '"quoted"',
  '\ud800',
  'a\x1b[2J\n',
  'a\x9b\x7f\u202e',
  ['\x9b', '\\u009b', '\n'],
  'x'.repeat(5000),
  ['y'.repeat(5000)],
  ['acme', 42],
  '["acme","42"]',
  '~["acme","42"]',
  { page: 1, at: new Date(5) },
  'result:a',
  '"result:a"',
];

describe.each(TOPOLOGIES)('on %s', (_, start) => {
  it('keys prints each key so that inspect and remove take it for that key alone', async () => {
    const { products, cli, keys } = await start();
    await products.setMany(ODD_KEYS.map((key, at) => [key, at]));
    const printed = await keys('products');
    expect(printed).toEqual(expect.arrayContaining(['42', 'plain', 'é😀', '~["acme","42"]']));
    expect(printed.join('')).not.toMatch(/[\p{Cc}\u202e]/u);
    const found = new Set();
    for (const key of printed.toReversed()) {
      const { json } = await cli('inspect', 'products', key, '--value', '--json');
      expect(json).toMatchObject({ key, valid: true });
      found.add(json.value);
    }
    expect(found.size).toBe(ODD_KEYS.length);
    for (const key of ['~["acme","42"]', ...printed.filter((key) => key !== '~["acme","42"]')])
      expect((await cli('remove', 'products', key, '--json')).json.keys).toEqual([{ key, hadEntry: true }]);
    expect(await keys('products')).toEqual([]);
  }, 60_000);

  it('keys lists every kind, and leaves out dead entries, leases and marks', async () => {
    const { products, pages, carts, seen, keys } = await start();
    await products.setMany(range(2500).map((key) => [key, key]));
    await products.set('red', 1, { tags: ['red'] });
    await products.set('long header', 1, { tags: ['t'.repeat(2000)] });
    await Promise.all([carts.set(1, { tea: 1 }), carts.set(2, { tea: 1 }, { tags: ['red'] }), seen.add('{1}:a', 'a')]);
    for (const key of [1, 2]) await pages.getOrAdd(key, () => products.get(key));
    await Promise.all([products.invalidateTag('red'), carts.invalidateTag('red'), products.remove(2)]);
    const loader = gate();
    onCleanup(() => loader.open());
    void products.getOrAdd('loading', () => loader.wait());
    await loader.reached;
    expect(await keys('products')).toEqual(
      [...range(2500).filter((key) => key !== 2), 'long header'].map(String).sort(),
    );
    expect([await keys('carts'), await keys('pages'), await keys('seen')]).toEqual([['1'], ['1'], ['~"{1}:a"']]);
    await products.clear();
    expect([await keys('products'), await keys('pages')]).toEqual([[], []]);
  });

  it('invalidate-tag says whether the tag was in use', async () => {
    const { products, cli } = await start();
    await products.set(1, 1, { tags: ['tenant {1}'] });
    const unused = { code: 0, out: expect.stringMatching(/^No valid entry in Redis had the tag/) };
    expect(await cli('invalidate-tag', 'tenant {l}')).toMatchObject(unused);
    expect((await cli('invalidate-tag', 'tenant {1}', '--cache', 'carts', '--json')).json.usedIn).toEqual([]);
    expect((await cli('invalidate-tag', 'tenant {1}')).out).toMatch(/^Invalidated.*\nIt had been used in products\.$/);
    expect(await cli('invalidate-tag', 'tenant {1}')).toMatchObject(unused);
  });

  it('watch prints one line for each change of a request', async () => {
    const { app, target, products, pages, carts, seen } = await start();
    await Promise.all(range(10).map((key) => seen.add(key, 'a')));
    const request = async () => {
      await pages.getOrAdd('home', async () => [await products.getOrAdd(1, () => 1), await carts.get(1)]);
      await carts.getOrAdd(2, () => ({ tea: 1 }), { tags: ['acme'] });
      await app.factory.invalidateTag('acme');
      await app.factory.transaction(async () => {
        await products.remove(1);
        await carts.set(1, { tea: 2 });
        await app.factory.invalidateTag('lists');
      });
      await Promise.all([products.invalidateTag('red'), carts.invalidateTag('red')]);
      await seen.clear();
    };
    expect((await watched(target, request, products)).sort()).toEqual([
      'the cache seen',
      'the key 1 of carts',
      'the key 1 of products',
      'the tag acme of every cache',
      'the tag lists of every cache',
      'the tag red of carts, products',
    ]);
  });
});

describe('keys', () => {
  it.each([
    ['user:*', ['user:1', 'user:22', 'user:*']],
    ['user:?', ['user:1', 'user:*']],
    ['user:\\*', ['user:*']],
    ['user', []],
    ['u*r*2', ['user:22']],
    ['a.[b]', ['a.[b]']],
    ['["acme",*', ['~["acme","42"]']],
    ['*,42]', ['~["acme","42"]']],
    ['~["acme","42"]', ['~["acme","42"]']],
    ['{"page":*', ['~{"page":"1"}']],
    ['line?two', ['~"line\\ntwo"']],
  ])('--match %s', async (pattern, expected) => {
    const { products, keys } = await startShop();
    const all = ['user:1', 'user:22', 'user:*', 'a.[b]', 'axb', ['acme', 42], { page: 1 }, 'line\ntwo'];
    await products.setMany(all.map((key) => [key, 1]));
    expect(await keys('products', '--match', pattern)).toEqual(expected.sort());
  });

  it('takes the names of the cache and the prefix as text, and says when there is nothing', async () => {
    const keyPrefix = '[a]*:';
    const { app, target, products } = await startShop({ url: server.url, keyPrefix }, server.url);
    const keys = (...args) => runCommand([...target, 'keys', ...args], { CACHING__REDIS__KEY_PREFIX: keyPrefix });
    await products.set('x}:@prod*:e:1', 1);
    expect(await keys('prod*')).toMatchObject({ code: 0, out: '', errors: 'Redis has no valid entry of prod*.' });
    await app.cache('prod*').set(2, 1);
    expect((await keys('prod*', '--json')).out).toBe('{"key":"2"}');
    expect(await keys('prod*', '--match', '')).toMatchObject({ code: 2, errors: expect.stringMatching(/empty/) });
  });

  it('leaves out what is only kept for staleIfError, and what is no entry', async () => {
    const { app, pages, keys } = await startShop();
    await pages.setMany(range(2).map((key) => [key, key]));
    const entry = `${app.appName}:{0}:@pages:e:`;
    await server.client.pexpire(`${entry}0`, 60_000);
    await Promise.all([server.client.set(`${entry}text`, 'x'), server.client.rpush(`${entry}list`, 'x')]);
    expect(await keys('pages')).toEqual(['1']);
  });

  it('only reads, with the documented ACL, and stops when its reader has gone', async () => {
    const { username, password } = await createUser([server], 'server');
    const url = server.url.replace('//', `//${username}:${password}@`);
    const { app, target, products } = await startShop(server.url, url, { appName: 'shop' });
    await products.setMany(range(5000).map((key) => [key, key]));
    await app.close();
    await resetCounts(server);
    const { out, errors, exited } = startCommand([...target, 'keys', 'products'], {}, async () => false);
    expect([await exited, errors, out.length > 0]).toEqual([0, [], true]);
    const counts = await commandCounts(server);
    expect([counts.scan, counts.eval, counts.evalsha, counts.keys]).toEqual([1, undefined, undefined, undefined]);
  });
});

describe('invalidate-tag', () => {
  it('reaches memory caches and loads, which it cannot see', async () => {
    const { products, near, cli } = await startShop();
    await near.set(1, 1, { tags: ['red'] });
    const loader = gate();
    const loading = products.getOrAdd(1, () => loader.wait().then(() => 1), { tags: () => ['red'] });
    await loader.reached;
    expect((await cli('invalidate-tag', 'red', '--json')).json).toMatchObject({ usedIn: [], memoryCaches: true });
    loader.open();
    await loading;
    await eventually(async () => expect([await near.get(1), await products.get(1)]).toEqual([undefined, undefined]));
  });
});

describe('watch', () => {
  it('prints a change again when it is repeated', async () => {
    const { target, products } = await startShop();
    const { out, errors } = startCommand([...target, 'watch']);
    await eventually(() => errors.length > 0);
    for (const count of [1, 2]) {
      await products.remove('\x9b');
      await eventually(() => expect(out).toEqual(Array(count).fill(expect.stringContaining('the key ~"\\u009b" of'))));
    }
  });
});

describe('a cached route', () => {
  class Product {
    constructor(
      readonly language: string,
      readonly at = new Date(0),
    ) {}
  }

  @Controller()
  class Pages {
    @Get('product')
    @Public()
    product(@Headers('accept-language') language: string) {
      return new Product(language);
    }

    @Get('file')
    @Public()
    file(@Res({ passthrough: true }) response) {
      response.header('x-kind', 'file');
      return new StreamableFile(Buffer.from('a,b'), { type: 'text/csv' });
    }
  }

  async function startPages() {
    const options = { redis: server.url, appName: uniqueName(), timeout: '5s' };
    const { get } = await startServer(ExpressAdapter, Pages, { options });
    const cli = (...args) => runCommand(['--redis', server.url, '--app', options.appName, ...args]);
    const status = async (path, language = 'en') =>
      (await get(path, { 'accept-language': language })).headers['cache-status'];
    const keyOf = (...request) => eventually(async () => /; hit; key=(".*")$/.exec(await status(...request))[1]);
    return { cli, status, keyOf };
  }

  it.each([
    ['in quotes', (key) => key],
    ['without them', (key) => key.slice(1, -1)],
    ['with its name', (key) => `key=${key}`],
  ])('is inspected and removed by the key in Cache-Status, %s', async (_, paste) => {
    const { cli, status, keyOf } = await startPages();
    const [english, french] = [await keyOf('/product'), await keyOf('/product', 'fr')];
    expect((await cli('keys', 'pages')).out.split('\n').sort()).toEqual([english, french].map((it) => JSON.parse(it)));
    for (const [key, language] of [
      [french, 'fr'],
      [english, 'en'],
    ]) {
      const { out } = await cli('inspect', 'pages', paste(key), '--value');
      expect(out).toMatch(/^valid +yes[^]*^status +200\nvaries by +.*accept-language.*\nbody +{/m);
      expect(out).toContain(`{"language":"${language}","at":"1970-01-01T00:00:00.000Z"}`);
      expect((await cli('inspect', 'pages', paste(key))).out).not.toMatch(/status|body/);
      expect((await cli('remove', 'pages', paste(key))).out).toMatch(/from pages\.$/);
      await eventually(async () => expect(await status('/product', language)).toMatch(/; fwd=/));
    }
  });

  it('that sends a file shows its headers, size and type', async () => {
    const { cli, keyOf } = await startPages();
    const { out } = await cli('inspect', 'pages', await keyOf('/file'), '--value');
    expect(out).toMatch(/^header +x-kind: file\nbody +3 bytes of text\/csv$/m);
  });
});
