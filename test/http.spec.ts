import 'reflect-metadata';
import { Readable } from 'node:stream';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  All,
  ClassSerializerInterceptor,
  Controller,
  Get,
  Header,
  Headers,
  Inject,
  NotFoundException,
  Redirect,
  Req,
  Res,
  Sse,
  StreamableFile,
  UseGuards,
  UseInterceptors,
  Version,
} from '@nestjs/common';
import { ExternalContextCreator, Reflector } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { Exclude } from 'class-transformer';
import { CacheResponse, CachingModule } from 'nestjs-coherent-cache';
import { map, of } from 'rxjs';
import { bodies, PLATFORMS, Public, startServer, times } from './http-server.js';
import { closeAll, eventually, gate, startRedis } from './rig/index.js';

afterEach(closeAll);

class Account {
  name = 'Ada';
  @Exclude() password = 'hunter2';
}

const tokenGuard = {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    request.user = request.headers['x-user'];
    return request.user !== 'banned';
  },
};

@Controller()
@UseGuards(tokenGuard)
class Pages {
  constructor(@Inject('state') readonly state) {}

  /** Counts the run, and waits if the test holds handlers. */
  async run() {
    const run = ++this.state.runs;
    await this.state.hold;
    return run;
  }

  @Get('page/:id')
  @Public({ ttl: '10s', tags: (request) => [`page:${request.params.id}`] })
  async page() {
    return { run: await this.run(), at: new Date(0) };
  }

  @Public({ ttl: (body, request) => body.run * Number(request.query.ms) })
  @All('any')
  async any() {
    return { run: await this.run() };
  }

  @Get('me')
  @CacheResponse({ cache: 'pages', scope: (request) => ['tenant', request.user] })
  async me(@Req() request) {
    await this.run();
    return `for ${request.user}`;
  }

  @Get('async-scope')
  @CacheResponse({ cache: 'pages', scope: async (request) => request.user })
  asyncScope() {
    return this.run();
  }

  @Get('missing')
  @Public()
  async missing() {
    await this.run();
    throw new NotFoundException();
  }

  @Get('account')
  @Public()
  async account() {
    await this.run();
    return [new Account()];
  }

  @Get('serialized')
  @UseInterceptors(ClassSerializerInterceptor)
  @Public()
  async serialized() {
    await this.run();
    return [new Account()];
  }

  @Get('serialized-outside')
  @Public()
  @UseInterceptors(ClassSerializerInterceptor)
  async serializedOutside() {
    await this.run();
    return [new Account()];
  }

  @Get('headers')
  @Public()
  async headers(@Res({ passthrough: true }) response) {
    const run = await this.run();
    response.status(203);
    response.header('content-type', 'text/csv; charset=utf-8');
    response.header('x-run', String(run));
    response.header('link', ['<a>', '<b>']);
    response.removeHeader('x-frame-options');
    return `run,${run}`;
  }

  @Get('declared-vary')
  @Header('Vary', 'Accept-Language')
  @Public()
  async declaredVary(@Headers('accept-language') language) {
    await this.run();
    return `in ${language}`;
  }

  @Get('late-vary')
  @Public()
  async lateVary(@Headers('accept-language') language, @Res({ passthrough: true }) response) {
    await this.run();
    response.header('Vary', 'Accept-Language');
    return `in ${language}`;
  }

  @Get('versioned')
  @Version('1')
  @Public()
  one() {
    return 'one';
  }

  @Get('versioned')
  @Version('2')
  @Public()
  two() {
    return 'two';
  }

  @Get('observable')
  @Public()
  observable() {
    return of('first', `run ${++this.state.runs}`);
  }

  @Get('file')
  @Public()
  async file() {
    return new StreamableFile(Readable.from([`run ${await this.run()}`]));
  }

  @Get('redirect')
  @Public()
  @Redirect('/page/0')
  async redirect() {
    return { url: `/page/${await this.run()}` };
  }

  @Get('res')
  @Public()
  async res(@Res() response) {
    response.send(`run ${await this.run()}`);
  }

  @Public()
  @Sse('sse')
  sse() {
    return of({ data: 'hello' }, { data: `run ${++this.state.runs}` });
  }

  @Get('cookie')
  @Public()
  async cookie(@Res({ passthrough: true }) response) {
    const run = await this.run();
    response.cookie('session', String(run));
    return `run ${run}`;
  }

  @Get('header/:name/:value')
  @Public()
  async header(@Req() request, @Res({ passthrough: true }) response) {
    const { name, value } = request.params;
    if (name === 'status') response.status(Number(value));
    else response.header(name, value);
    return `run ${await this.run()}`;
  }
}

describe.each(PLATFORMS)('@CacheResponse on %s', (_, Adapter) => {
  const serve = (setup = {}) => startServer(Adapter, Pages, setup);

  it('serves a stored response until it expires or its tag is invalidated', async () => {
    const { get, time, cache } = await serve();
    const [miss, hit] = [await get('/page/1'), await get('/page/1')];
    expect(miss).toMatchObject({ code: 200, body: '{"run":1,"at":"1970-01-01T00:00:00.000Z"}' });
    expect(miss.headers['cache-status']).toMatch(/^nestjs-coherent-cache; fwd=uri-miss; key="result:[\w-]{43}"$/);
    expect(hit).toMatchObject({
      code: 200,
      status: 'hit',
      body: miss.body,
      headers: { 'content-type': miss.headers['content-type'] },
    });
    time.advance('10s');
    expect((await get('/page/1')).body).toContain('"run":2');
    await cache.invalidateTag('page:1');
    expect((await get('/page/1')).body).toContain('"run":3');
  });

  it('takes a lifetime from the body and the request', async () => {
    const { get, time } = await serve();
    await get('/any?ms=500');
    time.advance(499);
    expect((await get('/any?ms=500')).status).toBe('hit');
    time.advance(1);
    expect((await get('/any?ms=500')).status).toBe('fwd=uri-miss');
  });

  it('keys on host, path and query, however long', async () => {
    const { get, state } = await serve();
    const long = `/page/1?q=${'x'.repeat(8000)}`;
    const requests = [
      ['/page/1'],
      ['/page/2'],
      ['/page/1?a=1'],
      ['/page/1?a=2'],
      ['/page/1', { host: 'other.test' }],
      [long],
      [`${long}y`],
    ];
    for (const status of ['fwd=uri-miss', 'hit']) {
      for (const request of requests) expect((await get(...request)).status).toBe(status);
    }
    expect(state.runs).toBe(requests.length);
  });

  it('keeps apart two versions of one URL', async () => {
    const { get } = await serve();
    const results = [];
    for (const version of ['1', '2', '1', '2']) results.push(await get('/versioned', { 'x-version': version }));
    expect(bodies(results)).toEqual(['one', 'two', 'one', 'two']);
    expect(results[3].status).toBe('hit');
  });

  it('caches HEAD, and no other method', async () => {
    const { get } = await serve();
    const statuses = [];
    for (const method of ['HEAD', 'HEAD', 'POST', 'POST', 'DELETE'])
      statuses.push((await get('/any?ms=1000', {}, method)).status);
    expect(statuses).toEqual(['fwd=uri-miss', 'hit', 'fwd=method', 'fwd=method', 'fwd=method']);
  });

  it('runs guards on a hit', async () => {
    const { get } = await serve();
    await get('/page/1');
    expect((await get('/page/1', { 'x-user': 'banned' })).code).toBe(403);
  });

  it("shows nobody another's body, in turn or at once", async () => {
    const { get, atOnce, state, cache } = await serve();
    const requests = ['ann', 'bob', undefined, 'ann', 'bob', undefined].map((user) => [
      '/me',
      user ? { 'x-user': user } : {},
    ]);
    const expected = ['for ann', 'for bob', 'for undefined', 'for ann', 'for bob', 'for undefined'];
    const inTurn = [];
    for (const request of requests) inTurn.push(await get(...request));
    expect(bodies(inTurn)).toEqual(expected);
    expect(inTurn.slice(3).map(({ status }) => status)).toEqual(['hit', 'hit', 'fwd=bypass; detail=scope']);
    await cache.clear();
    expect(bodies(await atOnce(requests))).toEqual(expected);
    expect(state.runs).toBe(8);
  });

  it('fails a request whose scope is no ID, since all users would share it', async () => {
    const { get, state } = await serve();
    expect([(await get('/async-scope', { 'x-user': 'ann' })).code, state.runs]).toEqual([500, 0]);
  });

  it('runs the handler once for concurrent misses', async () => {
    const { atOnce, state } = await serve();
    expect(new Set(bodies(await atOnce(times(10, ['/page/1'])))).size).toBe(1);
    expect(state.runs).toBe(1);
  });

  it('answers ten concurrent requests for a missing row with one run and ten 404s, and caches nothing', async () => {
    const { get, atOnce, state } = await serve();
    const responses = await atOnce(times(10, ['/missing']));
    expect(responses.map(({ code }) => code)).toEqual(times(10, 404));
    expect(responses.filter(({ status }) => status === 'fwd=uri-miss; collapsed')).toHaveLength(9);
    expect(state.runs).toBe(1);
    await get('/missing');
    expect(state.runs).toBe(2);
  });

  it.each([
    ['/account', [], 1],
    ['/account', [Account], 1],
    ['/serialized', [], 1],
    ['/serialized-outside', [], 1],
    ['/serialized-outside', [Account], 1],
    ['/serialized', [Account], 1],
  ])('never sends an @Exclude() field from %s (classes: %p)', async (path, classes, runs) => {
    const { get, atOnce, state } = await serve({
      definition: { classes },
      configure: (app) =>
        path === '/account' && app.useGlobalInterceptors(new ClassSerializerInterceptor(app.get(Reflector))),
    });
    const responses = [...(await atOnce(times(3, [path]))), await get(path), await get(path)];
    expect(bodies(responses)).toEqual(times(5, '[{"name":"Ada"}]'));
    expect(state.runs).toBe(runs);
  });

  it('runs outer interceptors on every hit', async () => {
    const envelope = {
      intercept: (context, next) =>
        next.handle().pipe(map((data) => ({ data, user: context.switchToHttp().getRequest().user }))),
    };
    const { get } = await serve({ configure: (app) => app.useGlobalInterceptors(envelope) });
    await get('/page/1', { 'x-user': 'ann' });
    expect(JSON.parse((await get('/page/1', { 'x-user': 'bob' })).body)).toMatchObject({
      data: { run: 1 },
      user: 'bob',
    });
  });

  it("replays the handler's status and headers, and nobody else's", async () => {
    const { get } = await serve();
    await get('/headers');
    const hit = await get('/headers');
    expect(hit).toMatchObject({ code: 203, status: 'hit', body: 'run,1' });
    expect(hit.headers).toMatchObject({
      'content-type': 'text/csv; charset=utf-8',
      'x-run': '1',
      link: '<a>, <b>',
      'x-request-id': '2',
    });
    expect(hit.headers['x-frame-options']).toBeUndefined();
  });

  it.each([['/declared-vary'], ['/late-vary']])('keys on what %s varies on', async (path) => {
    const { get, atOnce, state } = await serve();
    const languages = ['en', 'fr', 'de', 'en', 'fr', 'de'];
    const requests = languages.map((language) => [path, { 'accept-language': language }]);
    expect(bodies(await atOnce(requests))).toEqual(languages.map((language) => `in ${language}`));
    for (const [index, request] of requests.entries()) {
      expect(await get(...request)).toMatchObject({
        status: 'hit',
        body: `in ${languages[index]}`,
        headers: { vary: 'Accept-Language' },
      });
    }
    expect(state.runs).toBe(3);
    expect((await get(path)).body).toBe('in undefined');
  });

  it("stores an Observable's last value, which is what Nest sends", async () => {
    const { get } = await serve();
    expect(bodies([await get('/observable'), await get('/observable')])).toEqual(['run 1', 'run 1']);
  });

  it.each([
    ['/file', 'stream'],
    ['/res', 'route'],
    ['/sse', 'route'],
    ['/cookie', 'cookie'],
    ['/header/set-cookie/a=1', 'cookie'],
    ['/header/cache-control/no-store', 'no-store'],
    ['/header/cache-control/private', 'private'],
    ['/header/vary/*', 'vary'],
    ['/header/status/404', 'status'],
    ['/header/status/206', 'status'],
  ])('runs %s for every request', async (path, detail) => {
    const { get, atOnce } = await serve();
    const responses = [await get(path), await get(path), ...(await atOnce(times(3, [path])))];
    expect(responses.map(({ body }) => /run (\d)/.exec(body)[1]).sort()).toEqual(['1', '2', '3', '4', '5']);
    expect(responses[1].status).toContain(`detail=${detail}`);
  });

  it('gives each request its own cookie and its own redirect', async () => {
    const { get, atOnce } = await serve();
    for (const { headers, body } of await atOnce(times(3, ['/cookie']))) {
      expect(headers['set-cookie']).toEqual([expect.stringContaining(`session=${body.at(-1)}`)]);
    }
    expect(await get('/redirect')).toMatchObject({ code: 302, headers: { location: '/page/4' } });
    expect(await get('/redirect')).toMatchObject({ code: 302, headers: { location: '/page/5' } });
  });

  it.each([['graphql'], ['rpc']])('leaves a %s context alone', async (type) => {
    const { app } = await serve();
    const pages = app.get(Pages);
    const call = app
      .get(ExternalContextCreator)
      .create(pages, pages.page, 'page', undefined, undefined, undefined, undefined, { interceptors: true }, type);
    expect([(await call()).run, (await call()).run]).toEqual([1, 2]);
  });

  it('rehydrates a plain route, and never pairs a new body with old headers', async () => {
    const { get, time } = await serve({ definition: { policy: { ttl: '10s', rehydrate: true } } });
    await get('/headers');
    await get('/page/1');
    time.advance('9s');
    expect(await get('/page/1')).toMatchObject({ status: 'hit', body: expect.stringContaining('"run":2') });
    await eventually(async () =>
      expect(await get('/page/1')).toMatchObject({ status: 'hit', body: expect.stringContaining('"run":3') }),
    );
    for (let request = 0; request < 2; request++)
      expect(await get('/headers')).toMatchObject({ body: 'run,1', headers: { 'x-run': '1' } });
  });

  it('says when it answers with an expired response', async () => {
    const { get, time, state } = await serve({ definition: { policy: { staleIfError: '1m' } } });
    const first = await get('/page/1');
    time.advance('11s');
    state.hold = gate();
    state.hold.fail(new Error('The database is down.'));
    expect(await get('/page/1')).toMatchObject({ code: 200, status: 'fwd=stale', body: first.body });
  });

  it('shares responses and invalidations through Redis, and keeps the URL and the user out of it', async () => {
    const redis = await startRedis();
    const options = { appName: 'shop', redis: redis.url };
    const [a, b] = [await serve({ options }), await serve({ options })];
    await a.get('/me?token=hunter2', { 'x-user': 'annabel' });
    expect(await b.get('/me?token=hunter2', { 'x-user': 'annabel' })).toMatchObject({
      status: 'hit',
      body: 'for annabel',
    });
    expect((await redis.client.keys('*')).join()).not.toMatch(/hunter2|annabel/);

    await a.get('/page/1');
    await b.cache.invalidateTag('page:1');
    await eventually(async () => expect((await a.get('/page/1')).body).toContain('"run":3'));
  });
});

describe('@CacheResponse', () => {
  function controller(options) {
    @Controller()
    class Shop {
      @Get()
      @CacheResponse(options)
      list() {}
    }
    return Shop;
  }

  it.each([[undefined], ['private']])('refuses the scope %p', (scope) => {
    expect(() => controller({ cache: 'pages', scope })).toThrow(/@CacheResponse on Shop.list: scope is required/);
  });

  it('stops start-up on an unknown cache', async () => {
    const builder = Test.createTestingModule({
      imports: [CachingModule.forRoot()],
      controllers: [controller({ cache: 'pages', scope: 'public' })],
    });
    await expect(builder.compile()).rejects.toThrow(/Shop.list names the cache "pages"/);
  });
});
