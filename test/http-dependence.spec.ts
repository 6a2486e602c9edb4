import 'reflect-metadata';
import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  Body,
  Controller,
  Cookies,
  Get,
  Inject,
  Injectable,
  Ip,
  Logger,
  Param,
  Req,
  Res,
  Scope,
  UnauthorizedException,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { APP_GUARD, REQUEST } from '@nestjs/core';
import { CacheResponse, getCacheToken } from 'nestjs-coherent-cache';
import { map } from 'rxjs';
import { bodies, PLATFORMS, Public, startServer } from './http-server.js';
import { closeAll, eventually, gate, startRedis } from './rig/index.js';

afterEach(closeAll);

const requestOf = (context) => context.switchToHttp().getRequest();
const guard = (work) => ({ canActivate: async (context) => (await work(requestOf(context)), true) });
const storage = new AsyncLocalStorage();
const redactByRole = {
  intercept: (context, next) =>
    next.handle().pipe(map((row) => (requestOf(context).role === 'admin' ? row : { name: row.name }))),
};

/** Asks for each value twice, and expects its own answer each time, and hits the second time round. */
async function expectVariants({ get }, path, header = 'x-value') {
  const responses = [];
  for (const [id, value] of [undefined, 'de', 'fr', undefined, 'de', 'fr'].entries())
    responses.push(await get(path, { ...(value && { [header]: value }), 'user-agent': id, 'x-request-id': id }));
  expect(bodies(responses)).toEqual(['undefined', 'de', 'fr', 'undefined', 'de', 'fr'].map((value) => `in ${value}`));
  expect(responses.slice(3).map(({ status }) => status)).toEqual(['hit', 'hit', 'hit']);
}

/** What middleware, a guard and an interceptor may each do for a handler. */
function prepare(request) {
  const value = request.headers['x-value'];
  if (value) request.language = value;
  request.user = { name: request.headers['user-agent'], language: value };
  request.role = request.headers['x-role'];
  request.actingAs = value ? { language: value } : request.user;
  request.settings = Object.freeze({ locale: { value } });
  request[Symbol.for('language')] = value;
  request.translate = () => `in ${value}`;
  request.log = { debug() {}, warn() {}, error() {} };
}

class Sealed {
  #value;
  constructor(value) {
    this.#value = value;
  }
  get value() {
    return this.#value;
  }
}

@Controller()
class Pages {
  constructor(@Inject('state') readonly state) {}

  @Get('above') @UseInterceptors(redactByRole) @Public() above() {
    return { name: 'Ada', salary: ++this.state.runs };
  }

  @Get('below') @Public() @UseInterceptors(redactByRole) below() {
    return { name: 'Ada', salary: ++this.state.runs };
  }

  @Get('body') @Public() body(@Body() body) {
    return `for ${body?.name}`;
  }

  @Get('property') @Public() property(@Req() request) {
    request.log.debug(request.id);
    return `in ${request.language}`;
  }

  @Get('user') @Public() user(@Req() request) {
    return `in ${request.user.language}`;
  }

  @Get('acting') @Public() acting(@Req() { user, actingAs }) {
    return user && `in ${actingAs.language}`;
  }

  @Get('logged') @Public() logged() {
    this.state.logged = storage.getStore();
    return 'same';
  }

  @Get('whole-user') @Public() wholeUser(@Req() request) {
    return [request.user];
  }

  @Get('frozen') @Public() frozen(@Req() request) {
    return `in ${request.settings.locale.value}`;
  }

  @Get('symbol') @Public() symbol(@Req() request) {
    return `in ${request[Symbol.for('language')]}`;
  }

  @Get('consumed') @Public() consumed(@Req() { user }) {
    const { language } = user;
    delete user.language;
    return `in ${language}`;
  }

  @Get('closure') @Public() closure(@Req() request) {
    return request.translate();
  }

  @Get('locals') @Public() locals(@Res({ passthrough: true }) response) {
    return `in ${response.locals.language}`;
  }

  @Get('context') @Public() async context() {
    await Promise.resolve();
    storage.getStore()?.logger?.debug(storage.getStore().requestId);
    return `in ${storage.getStore()?.value}`;
  }

  @Get('rewritten/:value')
  @UseGuards(guard((request) => (request.params.value = request.headers['x-value'])))
  @Public()
  rewritten(@Param('value') value) {
    return `in ${value}`;
  }

  @Get('cookie')
  @Public()
  cookie(@Cookies('language') language) {
    return `in ${language}`;
  }

  @Get('ip') @Public() ip(@Ip() ip) {
    return ip;
  }

  @Get('peer') @Public() peer(@Req() request) {
    return `from ${request.socket.remotePort}`;
  }

  @Get('members') @Public() async members(@Req() request) {
    const { language } = request.user;
    this.state.runs++;
    await this.state.hold;
    if (!language) throw new UnauthorizedException();
    return `in ${language}`;
  }

  @Get('aborting/:how') @Public() async aborting(@Req() request, @Param('how') how) {
    if (++this.state.runs > 1) return 'whole';
    await once(request.socket, 'close');
    if (how === 'throw') throw new Error('aborted');
    return 'partial';
  }
}

describe.each(PLATFORMS)('what a response depends on, on %s', (platform, Adapter) => {
  const serve = (setup = {}) =>
    startServer(Adapter, Pages, { configure: (app) => app.useGlobalGuards(guard(prepare)), ...setup });
  const inContext = (storeOf) => (app) =>
    app.use((request, _, next) => storage.run(storeOf(request.headers['x-value'], request), next));

  it.each(['/above', '/below'])('runs an interceptor that is written %s the decorator on a hit', async (path) => {
    const { get } = await serve();
    const responses = [];
    for (const role of ['admin', 'guest', 'admin']) responses.push(await get(path, { 'x-role': role }));
    expect(bodies(responses)).toEqual(['{"name":"Ada","salary":1}', '{"name":"Ada"}', '{"name":"Ada","salary":1}']);
  });

  it('gives each body its own result', async () => {
    const { get } = await serve({
      configure: (app) =>
        platform === 'Fastify' &&
        app.getHttpAdapter().getInstance().addHttpMethod('GET', { hasBody: true, overrideExisting: true }),
    });
    await get('/body');
    for (const name of ['ann', 'bob']) {
      const headers = { 'content-type': 'application/json', 'transfer-encoding': 'chunked' };
      expect((await get('/body', headers, 'GET', JSON.stringify({ name }))).body).toBe(`for ${name}`);
    }
    expect(await get('/body')).toMatchObject({ body: 'for undefined', status: 'hit' });
  });

  it.each(['/property', '/user', '/frozen', '/symbol', '/consumed', '/acting', '/rewritten/mine'])(
    'varies %s by what a guard has left on the request, and by no more',
    async (path) => expectVariants(await serve(), path),
  );

  it('varies by all of an object that is in the result', async () => {
    const { get } = await serve();
    for (const name of ['ann', 'bob', 'ann'])
      expect((await get('/whole-user', { 'user-agent': name })).body).toBe(`[{"name":"${name}"}]`);
  });

  it("varies by the response's locals", async () => {
    const locals = {
      intercept(context, next) {
        context.switchToHttp().getResponse().locals = { language: requestOf(context).headers['x-value'] };
        return next.handle();
      },
    };
    await expectVariants(await serve({ configure: (app) => app.useGlobalInterceptors(locals) }), '/locals');
  });

  it('varies by a cookie', async () => {
    const { get } = await serve();
    for (const name of ['de', 'fr', 'de'])
      expect((await get('/cookie', { cookie: `language=${name}` })).body).toBe(`in ${name}`);
  });

  it("varies by the client's address", async () => {
    class Trusting extends Adapter {
      constructor() {
        super(platform === 'Fastify' ? { trustProxy: true } : undefined);
        if (platform === 'Express') this.set('trust proxy', true);
      }
    }
    const { get } = await startServer(Trusting, Pages);
    for (const ip of ['10.0.0.1', '10.0.0.2']) expect((await get('/ip', { 'x-forwarded-for': ip })).body).toBe(ip);
    expect((await get('/ip', { 'x-forwarded-for': '10.0.0.1' })).status).toBe('hit');
    expect((await get('/peer')).body).not.toBe((await get('/peer')).body);
  });

  it.each([
    ['a field', (value) => ({ value, startedAt: Math.random(), requestId: Math.random(), logger: new Logger() })],
    ['a store that may be missing', (value) => value && { value }],
    [
      'the request',
      (_, request) => ({
        get value() {
          return request.headers['x-value'];
        },
      }),
    ],
  ])('varies by %s in async context', async (_, storeOf) => {
    await expectVariants(await serve({ configure: inContext(storeOf) }), '/context');
  });

  it("does not vary by a store that is the request's ID", async () => {
    const { get } = await serve({ configure: inContext((_, request) => request.headers['x-request-id']) });
    await get('/logged', { 'x-request-id': 'a' });
    expect((await get('/logged', { 'x-request-id': 'b' })).status).toBe('hit');
  });

  it('leaves async context as it found it', async () => {
    const { getStore } = Object.getOwnPropertyDescriptors(AsyncLocalStorage.prototype);
    const { get } = await serve();
    expect([(await get('/context')).code, (await get('/members')).code]).toEqual([200, 401]);
    expect(Object.getOwnPropertyDescriptor(AsyncLocalStorage.prototype, 'getStore')).toEqual(getStore);
  });

  it('shares variants by async context through Redis', async () => {
    const options = { appName: 'shop', redis: (await startRedis()).url };
    const configure = inContext((value) => value && { value });
    const [a, b] = [await serve({ options, configure }), await serve({ options, configure })];
    await expectVariants(a, '/context');
    expect((await b.get('/context', { 'x-value': 'sv' })).body).toBe('in sv');
    expect(await b.get('/context', { 'x-value': 'fr' })).toMatchObject({ body: 'in fr', status: 'hit' });
  });

  it.each([
    ['/closure', {}, 'request.translate'],
    ['/context', { configure: inContext((value) => new Sealed(value)) }, 'async context'],
  ])('does not cache %s, whose input it cannot compare, and says so once', async (path, setup, input) => {
    const { get, warnings } = await serve(setup);
    for (const value of ['de', 'fr', 'de']) {
      const expected = { body: `in ${value}`, status: 'fwd=uri-miss; stored=?0; detail=request' };
      expect(await get(path, { 'x-value': value })).toMatchObject(expected);
    }
    expect(warnings).toEqual([expect.stringContaining(input)]);
  });

  describe('with request scope', () => {
    @Injectable({ scope: Scope.REQUEST })
    class Language {
      constructor(@Inject(REQUEST) request) {
        this.value = request.headers['x-value'];
      }
    }

    @Injectable({ scope: Scope.REQUEST })
    class Holder {}

    @Injectable()
    class Filling {
      constructor(@Inject(Holder) readonly holder) {}
      canActivate(context) {
        this.user = requestOf(context).headers['user-agent'];
        this.holder.value = requestOf(context).headers['x-value'];
        return true;
      }
    }

    @Injectable()
    class Translating {
      constructor(@Inject(Language) readonly language) {}
      transform() {
        return this.language.value;
      }
    }

    @Controller()
    class ByConstructor {
      logger = new Logger();
      constructor(
        @Inject(REQUEST) readonly request,
        @Inject('state') readonly state,
      ) {
        this.value = request.headers['x-value'];
      }
      @Get(':id') @Public() page() {
        this.state.runs++;
        return `in ${this.value}`;
      }
    }

    @Controller()
    class ByProvider {
      constructor(@Inject(Language) readonly language) {}
      @Get(':id') @Public() page() {
        return `in ${this.language.value}`;
      }
    }

    @Controller()
    class ByGuard {
      constructor(@Inject(Holder) readonly holder) {}
      @Get(':id') @UseGuards(Filling) @Public() page() {
        return `in ${this.holder.value}`;
      }
    }

    @Controller()
    class ByPipe {
      @Get(':id') @Public() page(@Param('id', Translating) value) {
        return `in ${value}`;
      }
    }

    it.each([ByConstructor, ByProvider, ByGuard, ByPipe])('varies %p', async (controller) => {
      await expectVariants(await startServer(Adapter, controller, { providers: [Language, Holder] }), '/1');
    });
  });

  describe('with a guard that reads a cache', () => {
    // Where no watch on the request can see it.
    const roles = new WeakMap();

    @Injectable()
    class Roles {
      constructor(
        @Inject(getCacheToken('pages')) readonly cache,
        @Inject('state') readonly state,
      ) {}
      async canActivate(context) {
        roles.set(requestOf(context), await this.cache.getOrAdd('role', () => this.state.role));
        await this.state.afterGuard?.();
        return true;
      }
    }

    const reports = (...guards) => {
      @Controller()
      @UseGuards(...guards)
      class Reports {
        @Get('mine') @CacheResponse({ cache: 'pages', scope: () => 'ann' }) mine(@Req() request) {
          return `for ${roles.get(request)}`;
        }
        @Get('public') @Public() everyone() {
          return 'same';
        }
      }
      return Reports;
    };

    it.each([
      ['controller', [Roles], []],
      ['global', [], [{ provide: APP_GUARD, useClass: Roles }]],
      ['request-scoped global', [], [{ provide: APP_GUARD, useClass: Roles, scope: Scope.REQUEST }]],
    ])("drops a demoted admin's response, and no public one (%s guard)", async (_, guards, providers) => {
      const { get, state, cache } = await startServer(Adapter, reports(...guards), { providers });
      state.role = 'admin';
      for (const path of ['/mine', '/public']) await get(path);
      expect(await get('/mine')).toMatchObject({ body: 'for admin', status: 'hit' });
      state.role = 'viewer';
      await cache.remove('role');
      expect((await get('/mine')).body).toBe('for viewer');
      expect([(await get('/mine')).status, (await get('/public')).status]).toEqual(['hit', 'hit']);
    });

    it('stores nothing for an admin who is demoted between the guard and the handler', async () => {
      const { get, state, cache } = await startServer(Adapter, reports(Roles));
      state.role = 'admin';
      state.afterGuard = () => ((state.afterGuard = undefined), (state.reached = true), (state.hold = gate()));
      const first = get('/mine');
      await eventually(() => state.reached === true);
      state.role = 'viewer';
      await cache.remove('role');
      state.hold.open();
      expect([(await first).body, (await get('/mine')).body]).toEqual(['for admin', 'for viewer']);
    });
  });

  it('does not vary by what a logger reads while the handler outlasts its response', async () => {
    const { get, time, state } = await serve({
      definition: { policy: { ttl: '10s', staleIfError: '1m', softTimeout: '1s' } },
      configure(app) {
        app.useGlobalGuards(guard(prepare));
        app.use((request, response, next) => {
          request.startedAt = Math.random();
          response.on('finish', () => (state.logged = [request.startedAt, request.headers['user-agent']]));
          next();
        });
      },
    });
    const ask = (agent) => get('/members', { 'x-value': 'de', 'user-agent': agent });
    await ask('a');
    time.advance('11s');
    state.hold = gate();
    const stale = ask('b');
    await eventually(() => state.runs === 2);
    time.advance('1s');
    await stale;
    await eventually(() => state.logged[1] === 'b');
    state.hold.open();
    expect([(await ask('c')).status, state.runs]).toEqual(['hit', 2]);
  });

  it("does not hand one variant's error to another", async () => {
    const { get, state } = await serve();
    state.hold = gate();
    const guest = get('/members');
    await eventually(() => state.arrived === 1);
    const member = get('/members', { 'x-value': 'de' });
    await eventually(() => state.arrived === 2);
    state.hold.open();
    expect([(await guest).code, (await member).body]).toEqual([401, 'in de']);
  });

  it.each(['throw', 'return'])('answers a client whose forerunner left, and made the handler %s', async (how) => {
    const { get, state, port } = await serve();
    const path = `/aborting/${how}`;
    const first = httpRequest({ host: '127.0.0.1', port, path, headers: { host: 'shop.test' }, agent: false });
    first.on('error', () => {}).end();
    await eventually(() => state.runs === 1);
    const second = get(path);
    await eventually(() => state.arrived === 2);
    first.destroy();
    expect(await second).toMatchObject({ code: 200, body: 'whole' });
    expect((await get(path)).body).toBe('whole');
  });
});
