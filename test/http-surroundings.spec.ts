import 'reflect-metadata';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Controller, createParamDecorator, Get, Inject, Req, Res, UseInterceptors } from '@nestjs/common';
import { finalize, map } from 'rxjs';
import { PLATFORMS, Public, startServer } from './http-server.js';
import { closeAll, eventually, gate } from './rig/index.js';

afterEach(closeAll);

const Locale = createParamDecorator((_, context) => context.switchToHttp().getResponse().locale);

const prepare = {
  intercept(context, next) {
    const [request, response] = context.getArgs();
    const value = request.headers['x-value'];
    // Express has a method of this name.
    response.format = value;
    if (value) {
      response.locale = request.domain = value;
      response.header('content-language', value);
      (response.raw ?? response).region = value;
      response.translate = () => `in ${value}`;
    }
    if (request.headers['x-status']) response.status(Number(request.headers['x-status']));
    // Jest loads node:domain, whose `emit` throws on a domain that is text.
    return next.handle().pipe(finalize(() => (request.domain = null)));
  },
};

const editInPlace = {
  intercept: (context, next) =>
    next.handle().pipe(
      map((page) => {
        if (!context.getArgs()[0].headers['x-value']) delete page[0].salary;
        return page;
      }),
    ),
};

@Controller()
@UseInterceptors(prepare)
class Pages {
  constructor(@Inject('state') readonly state) {}

  @Get('property') @Public() property(@Locale() locale) {
    return `in ${locale}`;
  }

  @Get('header') @Public() header(@Res({ passthrough: true }) response) {
    return `in ${response.getHeader('content-language')}`;
  }

  @Get('raw') @Public() raw(@Res({ passthrough: true }) response) {
    return `in ${(response.raw ?? response).region}`;
  }

  @Get('headers') @Public() headers(@Res({ passthrough: true }) response) {
    response.header('x-page', '1');
    return `in ${response.getHeaders()['content-language']}`;
  }

  @Get('replaced') @Public() replaced(@Res({ passthrough: true }) response) {
    const language = response.getHeader('Content-Language');
    response.header('content-language', 'en');
    return `in ${language}`;
  }

  @Get('closure') @Public() closure(@Res({ passthrough: true }) response) {
    return response.translate();
  }

  @Get('german') @Public() german(@Res({ passthrough: true }) response) {
    response.status(200).header('content-language', 'de');
    return 'same';
  }

  @Get('unmarked') @Public() unmarked(@Res({ passthrough: true }) response) {
    response.removeHeader('content-language');
    return 'same';
  }

  @Get('slow') @Public() async slow() {
    const run = ++this.state.runs;
    await this.state.hold;
    return `run ${run}`;
  }

  @Get('format') @Public() format(@Res({ passthrough: true }) response) {
    return `in ${response.format}`;
  }

  @Get('domain') @Public() domain(@Req() request) {
    return `in ${request.domain ?? undefined}`;
  }

  @Get('same') @Public() same() {
    return 'same';
  }

  @Get('edited') @UseInterceptors(editInPlace) @Public() edited() {
    return [{ name: 'Ada', salary: 1 }];
  }
}

describe.each(PLATFORMS)('what surrounds a cached handler, on %s', (_, Adapter) => {
  async function ask(path, values, header = 'x-value') {
    const { get } = await startServer(Adapter, Pages);
    const responses = [];
    for (const value of values) responses.push(await get(path, value && { [header]: value }));
    return responses;
  }

  it.each(['/property', '/raw', '/format', '/header', '/headers', '/replaced', '/domain'])(
    'varies %s by what was prepared for it',
    async (path) => {
      const values = [undefined, 'de', 'fr', undefined, 'de', 'fr'];
      const responses = await ask(path, values);
      expect(responses.map(({ body }) => body)).toEqual(values.map((value) => `in ${value}`));
      expect(responses.slice(3).map(({ status }) => status)).toEqual(['hit', 'hit', 'hit']);
    },
  );

  it('leaves a status that the handler did not set to its own request', async () => {
    const responses = await ask('/same', ['203', undefined, '404', '203', undefined], 'x-status');
    expect(responses.map(({ code }) => code)).toEqual([203, 200, 404, 203, 200]);
    expect(responses.slice(3).map(({ status }) => status)).toEqual(['hit', 'hit']);
  });

  it('sends the status that the handler sets, whichever it began with', async () => {
    const responses = await ask('/german', [undefined, '203', '203'], 'x-status');
    expect(responses.map(({ code }) => code)).toEqual([200, 200, 200]);
  });

  it.each([
    ['/german', ['de', 'fr', undefined], 'de'],
    ['/unmarked', [undefined, 'de', 'fr'], undefined],
  ])('repeats what %s does to a header, though it changed nothing at first', async (path, values, language) => {
    const responses = await ask(path, values);
    expect(responses.map(({ headers }) => headers['content-language'])).toEqual([language, language, language]);
    expect(responses.slice(1).map(({ status }) => status)).toEqual(['hit', 'hit']);
  });

  it.each(['/same', '/german'])('does not vary %s by what its handler has not read', async (path) => {
    const { get, cache } = await startServer(Adapter, Pages);
    const loads = jest.spyOn(cache, 'getOrAdd');
    await get(path, { 'x-value': 'de' });
    expect((await loads.mock.results[0].value).vary).toEqual([]);
  });

  it('does not cache what a function on the response gives, and says so once', async () => {
    const { get, warnings } = await startServer(Adapter, Pages);
    for (const value of ['de', 'fr']) {
      const expected = { body: `in ${value}`, status: 'fwd=uri-miss; stored=?0; detail=request' };
      expect(await get('/closure', { 'x-value': value })).toMatchObject(expected);
    }
    expect(warnings).toEqual([expect.stringContaining('response.translate')]);
  });

  it('keeps an edit in place from the shared result, and allows it in a copy', async () => {
    const shared = await startServer(Adapter, Pages);
    const copied = await startServer(Adapter, Pages, { definition: { policy: { values: 'copy' } } });
    for (const status of ['fwd=uri-miss', 'hit']) {
      expect(await shared.get('/edited')).toMatchObject({ code: 500, status });
      expect(await copied.get('/edited')).toMatchObject({ body: '[{"name":"Ada"}]', status });
      for (const { get } of [shared, copied])
        expect((await get('/edited', { 'x-value': 'admin' })).body).toBe('[{"name":"Ada","salary":1}]');
    }
  });

  it('does not vary by what is read of the response in sending a stale one', async () => {
    const { get, time, state, cache } = await startServer(Adapter, Pages, {
      definition: { policy: { ttl: '10s', staleIfError: '1m', softTimeout: '1s' } },
    });
    await get('/slow');
    time.advance('11s');
    state.hold = gate();
    const stale = get('/slow');
    await eventually(() => state.runs === 2);
    time.advance('1s');
    expect((await stale).body).toBe('run 1');
    state.hold.open();
    const loads = jest.spyOn(cache, 'getOrAdd');
    expect(await get('/slow')).toMatchObject({ body: 'run 2', status: 'hit' });
    expect((await loads.mock.results[0].value).vary.join()).not.toContain('response');
  });
});

describe.each(PLATFORMS)('a property that cannot be redefined, on %s', (_, Adapter) => {
  const fix = {
    intercept(context, next) {
      const value = context.getArgs()[0].headers['x-value'];
      for (const holder of context.getArgs().slice(0, 2)) Object.defineProperty(holder, 'tenant', { value });
      return next.handle();
    },
  };

  @Controller()
  @UseInterceptors(fix)
  class Tenants {
    @Get('request') @Public() request(@Req() request) {
      return request.tenant;
    }

    @Get('response') @Public() response(@Res({ passthrough: true }) response) {
      return response.tenant;
    }
  }

  it.each(['/request', '/response'])('is an input of %s', async (path) => {
    const { get } = await startServer(Adapter, Tenants);
    const answers = [];
    for (const value of ['a', 'b', 'a']) answers.push(await get(path, { 'x-value': value }));
    expect([...answers.map(({ body }) => body), answers[2].status]).toEqual(['a', 'b', 'a', 'hit']);
  });
});
