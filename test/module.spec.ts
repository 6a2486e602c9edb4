import 'reflect-metadata';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Global, Inject, Injectable, Module } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  Cache,
  CacheConfigurationError,
  CacheFactory,
  cachingConfig,
  CachingModule,
  getCacheToken,
  getTopicToken,
  HashCache,
  InjectCache,
  InjectTopic,
  SetCache,
  SystemTimeProvider,
  TimeProvider,
  Topic,
  TopicFactory,
} from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { firstValueFrom } from 'rxjs';
import { closeAll, eventually, onCleanup, reservePort, startApp, startRedis } from './rig/index.js';

afterEach(closeAll);

function moduleOf(metadata) {
  @Module(metadata)
  class FeatureModule {}
  return FeatureModule;
}

async function compile(metadata, customise = (builder) => builder) {
  const silent = { log() {}, warn() {}, error() {} };
  const module = await customise(Test.createTestingModule(metadata).setLogger(silent)).compile();
  onCleanup(() => module.close());
  return module;
}

async function entryOf(module, name = 'rows') {
  const cache = module.get(CacheFactory).get(name);
  await cache.set('key', 1);
  return cache.getEntry('key');
}

const connections = async (redis) => (await redis.client.client('LIST')).trim().split('\n').length;

describe('forRoot', () => {
  it('runs in memory without options, and says so once', async () => {
    const app = await startApp({ caches: ['a', 'b'] });
    expect(await app.cache('a').getOrAdd(1, () => 'loaded')).toBe('loaded');
    expect(app.factory.health().redis).toBe('none');
    expect(app.logs).toEqual([{ level: 'log', message: expect.stringMatching(/No Redis/) }]);
  });

  it('makes two apps in one process two nodes, even from one module class', async () => {
    const shared = moduleOf({ imports: [CachingModule.forRoot(), CachingModule.forFeature('rows')] });
    const [a, b] = [await compile({ imports: [shared] }), await compile({ imports: [shared] })];
    await a.get(getCacheToken('rows')).set(1, 'a');
    expect(await b.get(getCacheToken('rows')).get(1)).toBeUndefined();
  });

  it('refuses to be imported twice', async () => {
    await expect(compile({ imports: [CachingModule.forRoot(), CachingModule.forRoot()] })).rejects.toThrow(
      /more than once/,
    );
  });

  it('starts and serves with a closed port', async () => {
    const app = await startApp({
      options: { appName: 'shop', redis: { host: '127.0.0.1', port: await reservePort() } },
      caches: ['rows'],
    });
    expect(await app.cache('rows').getOrAdd(1, () => 'loaded')).toBe('loaded');
  });
});

describe('forRootAsync', () => {
  const options = { defaultPolicy: { ttl: '1m' } };
  const clock = { provide: TimeProvider, useValue: { now: () => 0 } };

  @Injectable()
  class OptionsFactory {
    async createCachingOptions() {
      return options;
    }
  }

  it.each([
    ['useFactory', { useFactory: async () => options }],
    ['useClass', { useClass: OptionsFactory }],
    [
      'useExisting',
      { imports: [moduleOf({ providers: [OptionsFactory], exports: [OptionsFactory] })], useExisting: OptionsFactory },
    ],
  ])('takes %s', async (_, asyncOptions) => {
    const module = await compile({ imports: [CachingModule.forRootAsync(asyncOptions)], providers: [clock] });
    expect((await entryOf(module)).expiresAt).toBe(60_000);
  });

  it('takes cachingConfig.asProvider()', async () => {
    process.env.CACHING__POLICIES__ROWS__TTL = '2m';
    onCleanup(() => delete process.env.CACHING__POLICIES__ROWS__TTL);
    const module = await compile({
      imports: [CachingModule.forRootAsync(cachingConfig.asProvider())],
      providers: [clock],
    });
    expect((await entryOf(module)).expiresAt).toBe(120_000);
  });

  it.each([
    ['app.cache', 60_000],
    ['absent', 3_600_000],
  ])('takes the section %s of ConfigService', async (section, expiresAt) => {
    const root = CachingModule.forRootAsync({
      imports: [ConfigModule.forRoot({ ignoreEnvFile: true, load: [() => ({ app: { cache: options } })] })],
      inject: [ConfigService],
      useFactory: (config) => config.get(section),
    });
    expect((await entryOf(await compile({ imports: [root], providers: [clock] }))).expiresAt).toBe(expiresAt);
  });

  it('names what is missing', () => {
    expect(() => CachingModule.forRootAsync({})).toThrow(/useFactory, useClass or useExisting/);
  });
});

describe('forFeature', () => {
  it('injects each kind, and keeps caches and topics of one name apart', async () => {
    @Injectable()
    class Shop {
      @InjectCache('online') online: SetCache;
      constructor(
        @InjectCache('orders') readonly orders: Cache,
        @InjectCache('carts') readonly carts: HashCache,
        @InjectTopic('orders') readonly events: Topic,
      ) {}
    }
    const app = await startApp({
      caches: [
        'orders',
        { name: 'carts', kind: 'hash' },
        { name: 'online', kind: 'set' },
        { name: 'orders', kind: 'topic' },
      ],
      providers: [Shop],
    });
    const shop = app.module.get(Shop);
    expect([shop.orders.kind, shop.carts.kind, shop.online.kind]).toEqual(['value', 'hash', 'set']);
    expect(shop.events === app.module.get(getTopicToken('orders'))).toBe(true);
    expect(shop.events === app.module.get(TopicFactory).get('orders')).toBe(true);

    const received = firstValueFrom(shop.events.events$);
    await shop.events.publish({ id: 1 });
    expect(await received).toEqual({ id: 1 });
  });

  it.each([['before'], ['after']])('gives a bare name the definition of a module imported %s it', async (order) => {
    const user = (feature, token) =>
      moduleOf({
        imports: [CachingModule.forFeature(feature)],
        providers: [{ provide: token, inject: [getCacheToken('online')], useFactory: (cache) => cache }],
      });
    const users = [user({ name: 'online', kind: 'set' }, 'full'), user('online', 'bare')];
    const early = { provide: 'early', inject: [CacheFactory], useFactory: (factory) => factory.get('online') };
    const module = await compile({
      imports: [CachingModule.forRoot(), ...(order === 'before' ? users : users.reverse())],
      providers: [early],
    });
    expect(module.get('bare').kind).toBe('set');
    expect(new Set(['full', 'bare', 'early'].map((token) => module.get(token))).size).toBe(1);
  });

  it('makes one cache of two equal definitions', async () => {
    const feature = () => CachingModule.forFeature({ name: 'rows', policy: { ttl: '1m' } });
    const app = await startApp({ imports: [feature(), feature()] });
    expect(app.factory.caches().map(({ name }) => name)).toEqual(['rows']);
  });

  it('stops start-up on conflicting definitions, and leaves no connection', async () => {
    const redis = await startRedis();
    const before = await connections(redis);
    const start = startApp({
      options: { appName: 'shop', redis: redis.url },
      caches: [{ name: 'rows', policy: { ttl: '1m' } }],
      imports: [CachingModule.forFeature({ name: 'rows', policy: { ttl: '2m' } })],
    });
    await expect(start).rejects.toThrow(/"rows"/);
    await eventually(async () => expect(await connections(redis)).toBe(before));
  });

  it.each([[''], [undefined], [null], [{ kind: 'set' }], ['a\0'], ['\ud800'], [['a', 'b']]])(
    'refuses the name %j',
    (feature) => {
      expect(() => CachingModule.forFeature(feature)).toThrow(CacheConfigurationError);
    },
  );

  it.each([
    [{ name: 'rows', ttl: '1m' }, /ttl/],
    [{ name: 'rows', kind: 'list' }, /kind/],
  ])('refuses the definition %j', async (definition, message) => {
    await expect(startApp({ caches: [definition] })).rejects.toThrow(message);
  });

  it('refuses to inject a cache as another kind', async () => {
    @Injectable()
    class Visitors {
      constructor(@InjectCache('online') readonly online: SetCache) {}
    }
    await expect(startApp({ caches: ['online'], providers: [Visitors] })).rejects.toThrow(
      /Visitors injects "online" as a set cache, but it is a value cache/,
    );
  });

  it.each([
    [{ ttl: '1m' }, /"defaultPolicy.ttl"/],
    [{ isGlobal: true }, /always global/],
    [{ host: 'localhost' }, /"redis.host"/],
  ])('says where the root option %j belongs', async (options, message) => {
    await expect(startApp({ options })).rejects.toThrow(message);
  });

  it('says when forRoot is missing', async () => {
    await expect(compile({ imports: [CachingModule.forFeature('rows')] })).rejects.toThrow(
      /"rows" needs CachingModule.forRoot/,
    );
  });

  it('can be re-exported', async () => {
    const shared = moduleOf({ imports: [CachingModule.forFeature('rows')], exports: [CachingModule] });
    const user = { provide: 'user', inject: [getCacheToken('rows')], useFactory: (cache) => cache.name };
    expect((await compile({ imports: [CachingModule.forRoot(), shared], providers: [user] })).get('user')).toBe('rows');
  });

  it('works in a lazy module', async () => {
    const app = await startApp();
    const lazy = moduleOf({
      imports: [CachingModule.forFeature('late'), CachingModule.forFeature({ name: 'late', kind: 'hash' })],
    });
    await app.module.get(LazyModuleLoader).load(() => lazy);
    expect(app.factory.get('late').kind).toBe('hash');
  });
});

describe('CacheFactory', () => {
  it('serves run-time names under their configured policy, up to 1,000 caches', async () => {
    const app = await startApp({ time: new FakeTimeProvider(0), options: { policies: { 'tenant-7': { ttl: '7s' } } } });
    for (let tenant = 0; tenant < 1000; tenant++) app.factory.get(`tenant-${tenant}`);
    expect((await entryOf(app.module, 'tenant-7')).expiresAt).toBe(7000);
    expect(() => app.factory.get('one-more')).toThrow(/1,?000/);
    expect(() => app.factory.get({ name: 'tenant-7', kind: 'set' })).toThrow(CacheConfigurationError);
  });
});

describe('the lifecycle', () => {
  it('has caches on Redis from the constructor to the last hook of other modules', async () => {
    const redis = await startRedis();
    const before = await connections(redis);
    const writes = {};
    @Injectable()
    class Worker {
      constructor(@InjectCache('rows') readonly rows: Cache) {
        writes.constructed = rows.set(1, 1);
      }
    }
    const hooks = ['onModuleInit', 'onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'];
    for (const hook of hooks) {
      Worker.prototype[hook] = function () {
        return (writes[hook] = this.rows.set(hook, 1));
      };
    }
    const app = await startApp({
      options: { appName: 'shop', redis: redis.url },
      imports: [moduleOf({ imports: [CachingModule.forFeature('rows')], providers: [Worker] })],
    });
    await app.close();
    expect(await Promise.all(['constructed', ...hooks].map((moment) => writes[moment]))).toEqual([
      true,
      true,
      true,
      true,
      true,
    ]);
    await eventually(async () => expect(await connections(redis)).toBe(before));
  });

  it('has caches on Redis after compile() with no init()', async () => {
    const redis = await startRedis();
    const module = await compile({
      imports: [CachingModule.forRoot({ appName: 'shop', redis: redis.url }), CachingModule.forFeature('rows')],
    });
    expect(await module.get(getCacheToken('rows')).set(1, 1)).toBe(true);
  });
});

describe('TimeProvider', () => {
  const HOUR = 3_600_000;
  class Epoch extends TimeProvider {
    now() {
      return 0;
    }
  }
  @Injectable()
  class Reader {
    constructor(@Inject(TimeProvider) readonly time: TimeProvider) {}
  }
  const reader = moduleOf({ providers: [Reader] });
  const bindings = {
    value: { useValue: new Epoch() },
    'plain object': { useValue: { now: () => 0 } },
    class: { useClass: Epoch },
    'async factory': { useFactory: () => new Promise((resolve) => setImmediate(resolve, new Epoch())) },
  };

  it('is the system clock by default, and injectable', async () => {
    expect((await compile({ imports: [CachingModule.forRoot(), reader] })).get(Reader).time).toBeInstanceOf(
      SystemTimeProvider,
    );
  });

  it.each(Object.keys(bindings))('uses a binding by %s from any module, in any order', async (kind) => {
    const binding = { provide: TimeProvider, ...bindings[kind] };
    const local = moduleOf({ providers: [binding] });
    const global = moduleOf({ providers: [binding], exports: [TimeProvider] });
    Global()(global);
    const root = CachingModule.forRoot();
    for (const metadata of [
      { imports: [root, reader], providers: [binding] },
      ...[local, global].flatMap((host) => [{ imports: [host, root, reader] }, { imports: [reader, root, host] }]),
    ]) {
      const module = await compile(metadata);
      expect((await entryOf(module)).expiresAt).toBe(HOUR);
      expect(module.get(Reader).time.now()).toBe(0);
    }
  });

  it('uses overrideProvider', async () => {
    const time = new FakeTimeProvider();
    const module = await compile({ imports: [CachingModule.forRoot()] }, (builder) =>
      builder.overrideProvider(TimeProvider).useValue(time),
    );
    await entryOf(module);
    time.advance('1h');
    expect(await module.get(CacheFactory).get('rows').get('key')).toBeUndefined();
  });

  it("uses the app's instance when an override builds one per binding", async () => {
    const module = await compile(
      {
        imports: [CachingModule.forRoot()],
        providers: [Reader, { provide: TimeProvider, useClass: SystemTimeProvider }],
      },
      (builder) => builder.overrideProvider(TimeProvider).useFactory({ factory: () => new FakeTimeProvider(0) }),
    );
    module.get(Reader).time.advance('1h');
    expect((await entryOf(module)).expiresAt).toBe(2 * HOUR);
  });

  it('accepts one instance bound twice, and refuses two', async () => {
    const host = (useValue) => moduleOf({ providers: [{ provide: TimeProvider, useValue }] });
    const time = new Epoch();
    expect(
      (await entryOf(await compile({ imports: [CachingModule.forRoot(), host(time), host(time)] }))).expiresAt,
    ).toBe(HOUR);
    await expect(compile({ imports: [CachingModule.forRoot(), host(time), host(new Epoch())] })).rejects.toThrow(
      /different instances/,
    );
  });

  it('refuses a binding without now()', async () => {
    await expect(startApp({ time: {} })).rejects.toThrow(/needs a now\(\)/);
  });
});
