import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { ConfigModule } from '@nestjs/config';
import { metrics, trace } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { cachingConfig, CachingModule, getTopicToken } from 'nestjs-coherent-cache';
import { onCleanup, type RedisServer, reservePort, startCluster, startRedis, startSentinel } from '../../rig/index.js';
import { serve } from '../../rig/sample.js';
import { EXAMPLES } from './examples.js';
import {
  assertLifetime,
  assertShared,
  becomes,
  boot,
  database,
  databaseUrl,
  folder,
  redis,
  type Runners,
  setEnv,
  shell,
  shop,
} from './kit.js';

const SHOP_USER = { username: 'shop', password: 'change-me', disableClientInfo: true };
const HEALTHY = /all that the library needs/;
const address = ({ host, port }: { host: string; port: number }) => `${host}:${port}`;
const shopVariables = () => ({ CACHING__REDIS: redis.url, CACHING__APP_NAME: 'shop' });

/** Sends the `ACL` commands of these examples. */
async function grant(servers: readonly RedisServer[], ...ids: string[]): Promise<void> {
  for (const id of ids) {
    const [command, ...args] = EXAMPLES.get(id)!.code.trim().split(/\s+/);
    for (const { client } of servers) await client.call(command!, ...args);
  }
}

/** Uses each kind of cache, a transaction and a topic, and finds that no server has refused a command. */
async function assertPermitted(servers: readonly RedisServer[], options: object): Promise<void> {
  const root = CachingModule.forRoot({ appName: 'shop', redis: { ...SHOP_USER, ...options }, timeout: '10s' });
  await assertShared(root);
  const kinds = (['value', 'hash', 'set', 'topic'] as const).map((kind) => ({ name: kind, kind }));
  const { caches, cache, get, close } = await boot({ imports: [root, CachingModule.forFeature(...kinds)] });
  await cache('hash').set('k', { a: 1 }, { mode: 'merge', tags: ['t'] });
  await cache('set').add('k', 1);
  await cache('value').getOrAdd('k', () => cache('hash').getField('k', 'a'));
  await caches.transaction(() => Promise.all([cache('value').set('k', 2), caches.invalidateTag('t')]));
  await get(getTopicToken('topic')).publish(1);
  for (const kind of ['value', 'hash', 'set']) assert.equal(await cache(kind).clear(), true);
  await close();
  for (const { client } of servers) assert.deepEqual(await client.call('ACL', 'LOG'), []);
}

async function assertPermittedOnCluster(...ids: string[]): Promise<void> {
  const { nodes, seeds } = await startCluster({ masters: 1, replicas: 0, nodeTimeout: 15_000 });
  await grant(nodes, 'operations-2', ...ids);
  await assertPermitted(nodes, { cluster: seeds });
}

export const operationRunners: Runners = {
  async 'quickstart-3'({ commands }) {
    const [first, second] = [await reservePort(), await reservePort()];
    const replacements = {
      'redis://127.0.0.1:6379': redis.url,
      'dist/main.js': 'test/packaging/manual/quickstart-main.js',
      localhost: '127.0.0.1',
      'PORT=3000': `PORT=${first}`,
      'PORT=3001': `PORT=${second}`,
      ':3000/': `:${first}/`,
      ':3001/': `:${second}/`,
    };
    // The first command is the build, which is done.
    const [, startFirst, startSecond, read, rename, readAgain] = commands(replacements, { DATABASE_URL: databaseUrl });
    await Promise.all([startFirst!(), startSecond!()]);
    assert.equal(await read!(), '{"name":"Grace"}');
    await database.rename(1, 'Unseen');
    assert.equal(await read!(), '{"name":"Grace"}');
    await rename!();
    await becomes(readAgain!, '{"name":"Ada"}');
  },

  async 'sample-1'({ commands }) {
    const [read, reprice, readAgain] = commands({ 'localhost:3000': new URL((await serve('sample')).url).host });
    const before = await read!();
    assert.match(await reprice!(), /"priceCents":3900/);
    assert.notEqual(await readAgain!(), before);
  },

  async 'cluster-1'({ load }) {
    const [cluster, set] = await Promise.all([
      startCluster({ replicas: 0, nodeTimeout: 15_000 }),
      startSentinel({ downAfter: 15_000 }),
    ]);
    const named = ['a:6379', 'b:6379', 'a:26379', 'b:26379', 'c:26379'];
    const real = [...cluster.seeds.slice(0, 2), ...set.sentinels].map(address);
    const { onCluster, onSentinel } = await load({}, Object.fromEntries(named.map((it, index) => [it, real[index]!])));
    for (const root of [onCluster, onSentinel]) await assertShared(root);
  },

  async 'hosted-1'({ commands }) {
    const server = await startRedis({ tls: true, password: 'password' });
    await writeFile(`${folder}ca.pem`, server.ca!);
    const [doctor] = commands({ 'cache.example.com:6380': address(server) }, { NODE_EXTRA_CA_CERTS: 'ca.pem' });
    assert.match(await doctor!(), HEALTHY);
  },

  // Entra ID is imitated: its token is the password of a user, on a server that lets nobody else in.
  async 'hosted-2'({ load }) {
    const server = await startRedis({ password: 'unknown' });
    await server.client.call('ACL', 'SETUSER', 'object-id', 'on', '>token', '~*', '&*', '+@all');
    setEnv({ REDIS_URL: `redis://${address(server)}`, REDIS_OBJECT_ID: 'object-id' });
    class DefaultAzureCredential {
      getToken = async () => ({ token: 'token', expiresOnTimestamp: Date.now() + 3_600_000 });
    }
    const withoutSdk = { "import { DefaultAzureCredential } from '@azure/identity';": '' };
    await assertShared((await load({ DefaultAzureCredential }, withoutSdk)).caching);
  },

  async 'observability-1'({ load }) {
    const reader = new (class extends MetricReader {
      protected async onForceFlush() {}
      protected async onShutdown() {}
    })();
    const spans = new InMemorySpanExporter();
    metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }));
    onCleanup(() => (metrics.disable(), trace.disable()));
    const { caches } = await boot({ imports: [(await load()).AppModule] });
    for (const _ of ['miss', 'hit']) await caches.get('users').getOrAdd(1, () => 'Ada');
    const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    for (const name of ['cache.hits', 'cache.misses', 'cache.loads'])
      assert.equal(all.find(({ descriptor }) => descriptor.name === name)?.dataPoints[0]?.value, 1, name);
    await becomes(() => spans.getFinishedSpans().map(({ name }) => name), ['cache load users']);
  },

  async 'observability-2'({ load }) {
    const server = await startRedis();
    const root = CachingModule.forRoot({ appName: 'shop', redis: server.url });
    const app = await boot({ imports: [root, CachingModule.forFeature('users'), (await load()).HealthModule] });
    const check = async () => {
      const response = await app.fetch('/health');
      return [response.status, ((await response.json()) as any).details.cache.status];
    };
    await becomes(check, [200, 'up']);
    await server.kill();
    await becomes(check, [200, 'degraded']);
  },

  async 'on-call-1'({ commands }) {
    const { cache } = await shop(['products', 'pages']);
    await cache('products').set(42, { name: 'Tea' });
    await cache('pages').getOrAdd(1, () => cache('products').get(42));
    const [inspect, remove] = commands({}, shopVariables());
    assert.match(await inspect!(), /valid +yes[^]*Tea/);
    await remove!();
    await becomes(() => Promise.all([cache('products').get(42), cache('pages').get(1)]), [undefined, undefined]);
  },

  async 'on-call-2'({ commands }) {
    const products = (await shop(['products'])).cache('products');
    for (const tenant of ['acme', 'other']) await products.set(tenant, 1, { tags: [`tenant:${tenant}`] });
    await commands({}, shopVariables())[0]!();
    await becomes(() => products.getMany(['acme', 'other']), [undefined, 1]);
  },

  async 'operations-1'({ commands }) {
    const server = await startRedis();
    await grant([server], 'operations-2');
    assert.match(await commands({ 'redis.internal:6379': address(server) })[0]!(), HEALTHY);
  },

  async 'operations-2'() {
    const server = await startRedis();
    await grant([server], 'operations-2');
    await assertPermitted([server], { url: server.url });
  },

  async 'operations-3'() {
    const server = await startRedis();
    await grant([server], 'operations-2', 'operations-3');
    await assertPermitted([server], { url: `${server.url}/2` });
  },

  // From Redis 7 on, neither is enough without the other.
  'operations-4': () => assertPermittedOnCluster('operations-4', ...(redis.majorVersion >= 7 ? ['operations-5'] : [])),
  'operations-5': () => assertPermittedOnCluster('operations-5', 'operations-4'),

  async 'operations-6'() {
    const { nodes, sentinelNodes, sentinels, name } = await startSentinel({ downAfter: 15_000 });
    await grant(nodes, 'operations-2');
    await grant(sentinelNodes, 'operations-6');
    const options = { sentinels, name, sentinelUsername: 'shop', sentinelPassword: 'change-me-too' };
    await assertPermitted([...nodes, ...sentinelNodes], options);
  },

  async 'options-1'({ load }) {
    const { cache } = await boot({ imports: [(await load()).AppModule] });
    for (const [name, minutes] of Object.entries({ prices: 10, users: 5 })) {
      await cache(name).set(1, 1);
      await assertLifetime((await shop([name])).cache(name), 1, minutes);
    }
  },

  async 'options-2'({ code }) {
    const server = await startRedis({ password: 'secret' });
    const listing = await shell(`set -a\n${code.replace('cache:6379', address(server))}env`);
    setEnv(Object.fromEntries([...listing.matchAll(/^(CACHING__\w+)=(.*)/gm)].map(([, name, value]) => [name, value])));
    assert.equal(process.env.CACHING__REDIS, `redis://${address(server)}`);
    const root = CachingModule.forRootAsync(cachingConfig.asProvider());
    await assertShared(root);
    const { cache } = await boot({ imports: [root, CachingModule.forFeature('user-list', 'userList')] });
    for (const name of ['user-list', 'userList']) {
      await cache(name).set(1, 1);
      await assertLifetime(cache(name), 1, 5);
    }
  },

  async 'options-3'({ load }) {
    const settings = () => ({ app: { cache: { appName: 'shop', redis: redis.url } } });
    const config = await ConfigModule.forRoot({ isGlobal: true, ignoreEnvFile: true, load: [settings] });
    await assertShared({ module: class Root {}, imports: [config, (await load()).caching] });
  },

  async 'standalone-1'() {
    const products = (await shop(['products'])).cache('products');
    await products.set(42, 'Tea');
    await shell(`'${process.execPath}' '${folder}examples/standalone-1.js'`);
    await becomes(() => products.get(42), undefined);
  },

  async 'standalone-2'({ commands }) {
    const [products, keys] = [(await shop(['products'])).cache('products'), [['acme', 42], 42, 43]];
    await products.setMany(keys.map((key) => [key, 'Tea']));
    const [list, inspect, remove] = commands({ 'redis://localhost:6379': redis.url });
    assert.match(await list!(), /products +value/);
    assert.match(await inspect!(), /valid +yes/);
    await remove!();
    await becomes(() => products.getMany(keys), ['Tea', undefined, undefined]);
  },
};
