import 'reflect-metadata';
import { createRequire } from 'node:module';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Session, UseInterceptors } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { map } from 'rxjs';
import { bodies, PLATFORMS, Public, startServer } from '../../http-server.js';
import { closeAll, onCleanup } from '../../rig/index.js';
import '../databases/require-nest.js';

afterEach(closeAll);

const require = createRequire(import.meta.url);
const { AcceptLanguageResolver, I18n, I18nLang, I18nLoader, I18nModule, I18nService } = require('nestjs-i18n');
const { ClsModule, ClsServiceManager } = require('nestjs-cls');
const { EntitySchema, MikroORM, RequestContext } = require('@mikro-orm/libsql');
const { TsRestHandler, tsRestHandler } = require('@ts-rest/nest');

class Greetings extends I18nLoader {
  languages = async () => ['en', 'sv'];
  load = async () => ({ en: { hello: 'Hello' }, sv: { hello: 'Hej' } });
}

const i18n = (options = {}) =>
  I18nModule.forRoot({
    fallbackLanguage: 'en',
    loader: Greetings,
    loaderOptions: {},
    resolvers: [AcceptLanguageResolver],
    ...options,
  });

@Controller()
class Pages {
  constructor(@Inject(I18nService) readonly translator) {}

  @Get('context') @Public() context(@I18n() context) {
    return context.t('hello');
  }

  @Get('language') @Public() language(@I18nLang() lang) {
    return this.translator.t('hello', { lang });
  }

  @Get('service') @Public() service() {
    return this.translator.t('hello');
  }

  @Get('plain') @Public() plain() {
    return 'plain';
  }

  @Get('login') login(@Session() session) {
    session.name = 'ann';
  }

  @Get('session') @Public() session(@Session() session) {
    return `for ${session.name}`;
  }
}

const route = (path) => ({ method: 'GET', path, responses: {} });
const contract = { above: route('/above'), below: route('/below'), router: { nested: route('/nested') } };
const redactByRole = {
  intercept: (context, next) =>
    next.handle().pipe(map((row) => (context.getArgs()[0].headers['x-role'] === 'admin' ? row : { run: row.run }))),
};

@Controller()
class Contracted {
  constructor(@Inject('state') readonly state) {}

  find = async () => ({ status: 200, body: { run: ++this.state.runs, salary: 9 } });

  @UseInterceptors(redactByRole) @TsRestHandler(contract.below) @Public() below() {
    return tsRestHandler(contract.below, this.find);
  }

  @Public() @TsRestHandler(contract.above) @UseInterceptors(redactByRole) above() {
    return tsRestHandler(contract.above, this.find);
  }

  @TsRestHandler(contract.router) @UseInterceptors(redactByRole) @Public() router() {
    return tsRestHandler(contract.router, { nested: this.find });
  }
}

@Controller()
class Contextual {
  constructor(@Inject('state') readonly state) {}

  @Get('tenant') @Public() tenant() {
    const cls = ClsServiceManager.getClsService();
    this.state.logged = cls.getId();
    return `for ${cls.get('tenant')}`;
  }

  @Get('rows') @Public() rows() {
    return this.state.orm.em.count('Row');
  }
}

describe.each(PLATFORMS)('on %s', (_, Adapter) => {
  it('varies by what the handler takes from nestjs-cls, and not by its request ID', async () => {
    const setup = (cls, request) => cls.set('tenant', request.headers['x-tenant']);
    const imports = [ClsModule.forRoot({ middleware: { mount: true, generateId: true, setup } })];
    const { get } = await startServer(Adapter, Contextual, { imports });
    const responses = [];
    for (const tenant of ['a', 'b', 'a']) responses.push(await get('/tenant', { 'x-tenant': tenant }));
    expect([...bodies(responses), responses[2].status]).toEqual(['for a', 'for b', 'for a', 'hit']);
  });

  it("caches a handler that queries through MikroORM's RequestContext", async () => {
    const entities = [new EntitySchema({ name: 'Row', properties: { id: { type: 'number', primary: true } } })];
    const orm = await MikroORM.init({ dbName: ':memory:', entities });
    onCleanup(() => orm.close());
    await orm.schema.createSchema();
    const configure = (app) => app.use((_request, _response, next) => RequestContext.create(orm.em, next));
    const { get, state } = await startServer(Adapter, Contextual, { configure });
    state.orm = orm;
    await get('/rows');
    expect(await get('/rows')).toMatchObject({ body: '0', status: 'hit' });
  });

  it.each([
    [{}, ['/context', '/language', '/service']],
    [{ disableMiddleware: true }, ['/context', '/language', '/service']],
    [{ disableMiddleware: true, skipAsyncHook: true }, ['/context', '/language']],
  ])('answers in the language that nestjs-i18n resolves (%j)', async (options, paths) => {
    const { get } = await startServer(Adapter, Pages, { imports: [i18n(options)] });
    for (const path of paths) {
      const responses = [];
      for (const language of ['sv', 'en', 'sv-SE,sv;q=0.9', 'en-GB'])
        responses.push(await get(path, { 'accept-language': language }));
      expect(bodies(responses)).toEqual(['Hej', 'Hello', 'Hej', 'Hello']);
      expect(responses.slice(2).map(({ status }) => status)).toEqual(['hit', 'hit']);
    }
    await get('/plain', { 'accept-language': 'sv' });
    expect((await get('/plain', { 'accept-language': 'en' })).status).toBe('hit');
  });

  it.each(['/below', '/above', '/nested'])('caches the ts-rest route %s, and redacts its hits', async (path) => {
    const { get } = await startServer(Adapter, Contracted);
    expect((await get(path, { 'x-role': 'admin' })).body).toBe('{"run":1,"salary":9}');
    expect(await get(path)).toMatchObject({ status: 'hit', body: '{"run":1}' });
  });
});

describe("behind Express's usual middleware", () => {
  const serve = () =>
    startServer(ExpressAdapter, Pages, {
      imports: [i18n()],
      configure(app) {
        app.enableCors();
        app.use(require('morgan')('combined', { stream: { write() {} } }));
        app.use(require('helmet')(), require('compression')(), require('cookie-parser')());
        app.use(require('express-session')({ secret: 'test', resave: false, saveUninitialized: false }));
      },
    });

  it('shares a public response among clients that have nothing in common', async () => {
    const { get } = await serve();
    const client = (id) => ({ 'user-agent': id, cookie: `a=${id}`, authorization: id, origin: `http://${id}.test` });
    for (const path of ['/plain', '/service']) {
      await get(path, client('ann'));
      expect((await get(path, client('bob'))).status).toBe('hit');
    }
  });

  it('varies by what the handler reads of a session', async () => {
    const { get } = await serve();
    const [cookie] = (await get('/login')).headers['set-cookie'][0].split(';');
    const responses = [];
    for (const headers of [{}, { cookie }, {}, { cookie }]) responses.push(await get('/session', headers));
    expect(bodies(responses)).toEqual(['for undefined', 'for ann', 'for undefined', 'for ann']);
    expect(responses[3].status).toBe('hit');
  });
});
