import { beforeAll, describe, expect, it } from '@jest/globals';
import type { HashCache, SetCache } from 'nestjs-coherent-cache';
import { useScopes } from '../contract/fleet.js';
import { eventually, reservePort, startCluster, startRedis, startSentinel } from '../rig/index.js';
import { createUser } from '../topology/documented-acl.js';
import { commandCounts, healthy, range, resetCounts, RINGS_ONLY, startNode, uniqueName } from '../topology/support.js';
import { runCommand, startCommand } from './command.js';
import { startWithoutTimeAndInfo } from './services.js';

useScopes();

const caches = [
  'products',
  { name: 'carts', kind: 'hash', policy: { topic: 'orders' }, version: 3 },
  { name: 'seen it', kind: 'set', policy: { topic: 'orders' } },
] as const;

let server;
beforeAll(async () => void (server = await startRedis()));

async function startShop(redis = server.url, url = redis, options = {}) {
  const app = await startNode(redis, { caches, options: { ...RINGS_ONLY, ...options } });
  await healthy(app);
  const target = ['--redis', url, '--app', app.appName];
  return {
    app,
    target,
    products: app.cache('products'),
    carts: app.cache<HashCache>('carts'),
    seen: app.cache<SetCache>('seen it'),
    cli: (...args) => runCommand([...target, ...args]),
  };
}

const gone = (read) => eventually(async () => expect(await read()).toBeUndefined());

async function expectEveryInvalidation({ products, carts, seen, cli }) {
  const keys = range(20);
  await products.setMany(keys.map((key) => [key, key]));
  await products.setMany(
    keys.map((key) => [`t${key}`, key]),
    { tags: ['tenant {1}'] },
  );
  await carts.set(1, { tea: 1 }, { tags: ['tenant {1}'] });
  await carts.set(2, { tea: 1 });
  await Promise.all([seen.add(1, 'a'), seen.add('{2}', 'a')]);
  await seen.members(1);
  const left = async (keys) => (await products.getMany(keys)).find((value) => value !== undefined);

  expect((await cli('remove', 'products', ...keys.slice(1).map(String))).code).toBe(0);
  await gone(() => left(keys.slice(1)));
  expect((await cli('invalidate-tag', 'tenant {1}', '--cache', 'products')).code).toBe(0);
  await gone(() => left(keys.map((key) => `t${key}`)));
  expect(await carts.get(1)).toEqual({ tea: 1 });
  expect((await cli('invalidate-tag', 'tenant {1}', '--json')).json.caches).toEqual(['carts', 'products']);
  await gone(() => carts.get(1));
  expect([await products.get(0), await carts.get(2)]).toEqual([0, { tea: 1 }]);

  expect((await cli('remove', 'seen it', '1')).code).toBe(0);
  await eventually(async () => !(await seen.has(1, 'a')));
  for (const name of ['products', 'carts', 'seen it']) expect((await cli('clear', name)).code).toBe(0);
  await gone(async () => (await products.get(0)) ?? (await carts.get(2)));
  expect(await seen.has('{2}', 'a')).toBe(false);
}

async function expectDependencies({ products, carts, cli }) {
  await carts.set(7, { tea: 1 });
  await products.getOrAdd('page', async () => [await carts.get(7), await products.get(['rate', 1])]);
  const { json } = await cli('inspect', 'products', 'page', '--json');
  const dependencies = [
    { cache: 'carts', key: '7' },
    { cache: 'products', key: '~["rate","1"]' },
  ];
  expect([json.valid, new Set(json.dependencies)]).toEqual([true, new Set(dependencies)]);

  expect((await cli('remove', 'carts', '7')).code).toBe(0);
  expect((await cli('inspect', 'products', 'page')).out).toMatch(/no: it depends on the key 7 of carts, which was/);
  await gone(() => products.get('page'));
}

describe('remove, invalidate-tag and clear', () => {
  it('reach the local copies of each kind of cache, under its own topic, with the documented ACL', async () => {
    const { username, password } = await createUser([server], 'server');
    const url = server.url.replace('//', `//${username}:${password}@`);
    await resetCounts(server);
    await expectEveryInvalidation(await startShop(server.url, url, { appName: 'shop' }));
    expect(await commandCounts(server)).not.toHaveProperty('keys');
  });

  it('find the layout of a cluster from any URL', async () => {
    const cluster = await startCluster({ replicas: 0, nodeTimeout: 15_000 });
    const { url } = cluster.nodes[1];
    const spread = await startShop({ cluster: cluster.seeds, partitions: 8 }, url);
    await expectEveryInvalidation(spread);
    await expectDependencies(spread);
    const { checks } = (await spread.cli('doctor', '--json')).json;
    expect(new Set(checks.map(({ server }) => server)).size).toBe(3);
    const plain = await startShop(url);
    await expectEveryInvalidation(plain);
    const environment = { CACHING__REDIS__CLUSTER: url.slice('redis://'.length), CACHING__APP_NAME: plain.app.appName };
    expect((await runCommand(['remove', 'products', '1'], environment)).code).toBe(0);
  }, 60_000);

  it('take Sentinel and a prefix from the variables', async () => {
    const { sentinels, name } = await startSentinel({ downAfter: 15_000 });
    const { app, products } = await startShop({ sentinels, name, keyPrefix: 'team:' });
    await products.set(1, 1);
    const { code } = await runCommand(['remove', 'products', '1'], {
      CACHING__REDIS__SENTINELS: sentinels.map(({ host, port }) => `${host}:${port}`).join(),
      CACHING__REDIS__NAME: name,
      CACHING__REDIS__KEY_PREFIX: 'team:',
      CACHING__APP_NAME: app.appName,
    });
    expect(code).toBe(0);
    await gone(() => products.get(1));
  });

  it.each([
    [['acme', 42], '["acme", 42]'],
    [{ page: 1, sort: ['name', true] }, '{"sort":["name",true],"page":1}'],
    [[12345678901234567890n], '[12345678901234567890]'],
    [[new Date(5)], '~[Date(5)]'],
    ['["text"]', '["text"]'],
    ['{a} *', '{a} *'],
    ['~tilde', '~tilde'],
    ['', ''],
    [-5, '-5'],
    ['x'.repeat(5000), 'x'.repeat(5000)],
  ])('take any key (%#)', async (key, typed) => {
    const { products, cli } = await startShop();
    await products.set(key, 1);
    expect((await cli('--json', 'remove', 'products', '--', typed)).json.keys).toEqual([
      { key: typed, hadEntry: true },
    ]);
    await gone(() => products.get(key));
  });

  it('refuse a composite key whose quotes the shell has taken, unless it is --literal', async () => {
    const { cli } = await startShop();
    expect(await cli('remove', 'products', '[acme,42]')).toMatchObject({
      code: 2,
      errors: expect.stringMatching(/not JSON/),
    });
    expect(await cli('remove', 'products', '[acme,42]', '--literal')).toMatchObject({
      code: 0,
      out: expect.stringMatching(/no entry/),
    });
  });

  it('fail with the cause when Redis does not confirm', async () => {
    await server.client.call('ACL', 'SETUSER', 'reader', 'on', '>hunter2', '~*', '+@read', '+info');
    const { cli } = await startShop(server.url, server.url.replace('//', '//reader:hunter2@'));
    for (const args of [
      ['remove', 'products', '1'],
      ['invalidate-tag', 't'],
      ['clear', 'seen it'],
    ])
      expect(await cli(...args)).toMatchObject({ code: 1, out: '', errors: expect.stringMatching(/NOPERM.*eval/) });
    expect((await cli('list')).code).toBe(0);
  });

  it.each([
    ['neither has', (blind) => [blind, blind]],
    ['only the command has', (blind, plain) => [blind, plain]],
    ['only the app has', (blind, plain) => [plain, blind]],
  ])('leave the registry and loaded entries alone when %s INFO', async (_, choose) => {
    const { masters } = await startWithoutTimeAndInfo();
    const [{ url, client }] = masters;
    const [ofApp, ofCommand] = choose(url.replace('//', '//app:secret@'), url);
    const { app, products, cli } = await startShop(ofApp, ofCommand);
    await products.getOrAdd(1, () => 'loaded');
    await app.close();
    const head = async () =>
      Object.entries(await client.hgetall(`${app.appName}:{0}:@head`))
        .filter(([field]) => !field.startsWith('last:'))
        .sort();
    const before = await head();
    expect((await cli('remove', 'carts', '1')).code).toBe(0);
    expect(await head()).toEqual(before);
    expect((await cli('inspect', 'products', '1', '--json')).json.valid).toBe(true);
  });
});

describe('list, inspect and watch', () => {
  it('write nothing', async () => {
    const { app, target, products, cli } = await startShop();
    await products.set(1, 1);
    await app.close();
    const changes = async () => /rdb_changes_since_last_save:\d+/.exec(await server.client.info('persistence'))[0];
    const before = await changes();
    const watcher = startCommand([...target, 'watch']);
    await eventually(() => watcher.errors.length > 0);
    expect((await cli('list', '--json')).json).toEqual([
      { name: 'carts', kind: 'hash', topics: ['orders'], lastInUse: expect.stringMatching(/^20/) },
      { name: 'products', kind: 'value', topics: ['default'], lastInUse: expect.any(String) },
      { name: 'seen it', kind: 'set', topics: ['orders'], lastInUse: expect.any(String) },
    ]);
    expect((await cli('list')).out).toMatch(/^CACHE +KIND.*\ncarts +hash +orders/);
    expect((await cli('inspect', 'products', '1')).code).toBe(0);
    expect([await watcher.interrupt(), await changes()]).toEqual([0, before]);
  });
});

describe('inspect', () => {
  it('shows an entry, and its value only when asked', async () => {
    const { products, carts, seen, cli } = await startShop();
    await products.set(['acme', 1], 'sécret', { ttl: '10m', tags: ['b', 'a'] });
    await carts.set(1, { tea: 2 }, { ttl: Infinity });
    await seen.addMany(1, ['x']);
    const { json } = await cli('inspect', 'products', '["acme",1]', '--json');
    expect(json).toMatchObject({ valid: true, bytes: 9, tags: ['a', 'b'], dependencies: [] });
    expect(Math.ceil(json.timeToLive / 60_000)).toBe(10);
    expect(JSON.stringify(json) + (await cli('inspect', 'products', '["acme",1]')).out).not.toContain('cret');
    expect((await cli('inspect', 'products', '["acme",1]', '--value')).out).toMatch(/^value +"sécret"$/m);
    expect((await cli('inspect', 'carts', '1', '--value', '--json')).json).toMatchObject({
      valid: true,
      version: '3',
      timeToLive: null,
      value: { tea: '2' },
    });
    expect((await cli('inspect', 'seen it', '1', '--value', '--json')).json).toMatchObject({
      members: 1,
      value: ['"x"'],
    });
  });

  it('shows a compressed value as it was written, with the size that it has in Redis', async () => {
    const { products, cli } = await startShop(server.url, server.url, { defaultPolicy: { compress: true } });
    await products.set(1, 'a'.repeat(9000));
    const { value, bytes } = (await cli('inspect', 'products', '1', '--value', '--json')).json;
    expect([JSON.parse(value), bytes < 1000]).toEqual(['a'.repeat(9000), true]);
  });

  it('says why an entry is not valid', async () => {
    const { app, products, cli } = await startShop();
    const why = async (key) => (await cli('inspect', 'products', key)).out.match(/^valid +(.*)/m)[1];
    await products.set('tagged', 1, { tags: ['red', 'blue'] });
    await products.set('plain', 1);
    await products.invalidateTag('red');
    await server.client.set(`${app.appName}:{0}:@products:e:garbage`, 'x');
    expect(await why('tagged')).toMatch(/^no: the tag red of products was invalidated/);
    expect(await why('plain')).toMatch(/^yes/);
    expect(await why('garbage')).toMatch(/^no: .*no entry of this release/);
    expect(await why('absent')).toBe('no: there is no entry');
    await server.client.unlink(`${app.appName}:{0}:@products:all`);
    expect(await why('plain')).toMatch(/^no: the cache products was cleared/);
  });

  it('shows what an entry was built from, and which of those has changed', async () => {
    await expectDependencies(await startShop());
  });

  it('escapes what would steer a terminal', async () => {
    const { carts, cli } = await startShop();
    const text = 'a\x1b[2J\x9b\x7f\u202e\n';
    await carts.set(1, { [text]: text }, { tags: [text] });
    for (const json of [[], ['--json']]) {
      const result = await cli('inspect', 'carts', '1', '--value', ...json);
      expect(result.out).toContain('a\\u001b[2J\\u009b\\u007f\\u202e');
      expect(result.out).toMatch(/^[ -~\n]*$/);
      if (result.json) expect(result.json.tags).toEqual([text]);
    }
  });
});

describe('watch', () => {
  it('prints each invalidation once, of caches and topics that come later too, and goes on after an outage', async () => {
    const own = await startRedis();
    const { app, target, products, carts } = await startShop(own.url);
    await products.remove('before');
    const [all, some] = [['--json'], ['--cache', 'carts']].map((more) => startCommand([...target, 'watch', ...more]));
    const printed = () => all.out.map((line) => Object.values(JSON.parse(line)).slice(1).join(' '));
    await eventually(() => all.errors.length + some.errors.length === 2);
    await products.getOrAdd('loaded', () => 1);
    await products.set(['a', 1], 1);
    await products.invalidateTag('red');
    await carts.clear();
    await app.factory.get({ name: 'late', policy: { topic: 'new' } }).remove(1);
    const expected = ['all carts', 'key late 1', 'key products ~["a","1"]', 'tag products red products'];
    await eventually(() => expect(printed().sort()).toEqual(expected));
    await eventually(() => expect(some.out).toEqual([expect.stringMatching(/Z {2}the cache carts$/)]));

    await own.kill();
    await eventually(() => all.errors.length === 2);
    await own.restart();
    await eventually(() => products.remove('after'));
    await eventually(() => expect(printed()).toEqual(expect.arrayContaining(['gap default', 'key products after'])));
    await eventually(() => expect(all.errors.at(-1)).toBe('Redis answers again.'));
  });
});

describe('a mistake', () => {
  it('in the name of a cache fails, and offers the right one', async () => {
    const { cli } = await startShop();
    for (const args of [
      ['remove', 'prodcts', '1'],
      ['clear', 'Products'],
      ['invalidate-tag', 't', '--cache', 'product'],
    ])
      expect(await cli(...args)).toMatchObject({
        code: 1,
        out: '',
        errors: expect.stringContaining('Did you mean "products"?'),
      });
    expect((await cli('inspect', 'zzz', '1', '--json')).json.error).toContain('It has "carts", "products", "seen it".');
  });

  it('in the name of the app does too, and leaves no trace', async () => {
    await startShop(server.url, server.url, { appName: 'warehouse' });
    const result = await runCommand(['clear', 'products', '--redis', server.url, '--app', 'warehuose']);
    expect(result).toMatchObject({ code: 1, errors: 'Redis has no app "warehuose". Did you mean "warehouse"?' });
    expect(await server.client.keys('warehuose*')).toEqual([]);
  });

  it.each([
    [[], /must be one of/],
    [['remvoe'], /Did you mean "remove"/],
    [['redis://:hunter2@127.0.0.1:1'], /must be one of/],
    [['remove', 'products'], /Usage: coherent-cache remove <cache> <key\.\.\.>/],
    [['clear', 'products', '1'], /Usage: coherent-cache clear <cache>$/],
    [['clear', 'products', '--cache', 'carts'], /clear takes no --cache/],
    [['list', '--reds=redis://:hunter2@127.0.0.1:1'], /Unknown option '--reds'/],
    [['list', '--app', 'shop'], /--redis or CACHING__REDIS/],
    [['list', '--redis', 'redis://127.0.0.1:1'], /--app or CACHING__APP_NAME/],
    [['list', '--app', 'shop', '--redis', 'redis://:hun/ter2@127.0.0.1:1'], /Percent-encode/],
  ])('in the arguments %j gives the exit code 2', async (args, message) => {
    const { code, errors } = await runCommand(args);
    expect([code, errors, /ter2/.test(errors)]).toEqual([2, expect.stringMatching(message), false]);
  });

  it('in the address names the server and the cause', async () => {
    const port = await reservePort();
    const { code, errors } = await runCommand([
      'list',
      '--app',
      uniqueName(),
      '--redis',
      `redis://:hunter2@127.0.0.1:${port}`,
    ]);
    expect([code, errors]).toEqual([
      1,
      expect.stringMatching(`^Redis at 127.0.0.1:${port} failed: connect ECONNREFUSED`),
    ]);
  });

  it('is helped by --help, which needs no server', async () => {
    expect(await runCommand(['remove', '--help'])).toMatchObject({
      code: 0,
      out: expect.stringMatching(/^Usage.*doctor/s),
    });
  });
});
