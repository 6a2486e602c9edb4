import 'reflect-metadata';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  Controller,
  createParamDecorator,
  Get,
  Header,
  Headers,
  Inject,
  Query,
  Req,
  Res,
  StreamableFile,
} from '@nestjs/common';
import { CacheResponse } from 'nestjs-coherent-cache';
import { bodies, PLATFORMS, Public, startServer } from './http-server.js';
import { closeAll, eventually } from './rig/index.js';

afterEach(closeAll);

const Language = createParamDecorator((_, context) => context.switchToHttp().getRequest().headers['accept-language']);
const Personal = () => CacheResponse({ cache: 'pages', scope: (request) => request.headers['x-user'] });

@Controller()
class Pages {
  constructor(@Inject('state') readonly state) {}

  async answer(body) {
    this.state.runs++;
    await this.state.hold;
    return body;
  }

  @Get('named') @Public() named(@Headers('Accept-Language') language) {
    return this.answer(`in ${language}`);
  }

  @Get('object') @Public() object(@Headers() headers) {
    return this.answer(`in ${headers['accept-language']}`);
  }

  @Get('custom') @Public() custom(@Language() language) {
    return this.answer(`in ${language}`);
  }

  @Get('late') @Public() async late(@Req() request) {
    await this.answer();
    return `in ${request.get?.('Accept-Language') ?? request.raw?.headers['accept-language']}`;
  }

  @Get('spread') @Public() spread(@Headers() headers) {
    const copy = { ...headers };
    return this.answer(`in ${copy['accept-language']}`);
  }

  @Get('raw') @Public() raw(@Req() request) {
    const { rawHeaders } = request.raw ?? request;
    return this.answer(`in ${rawHeaders.find((_, index) => rawHeaders[index - 1] === 'accept-language')}`);
  }

  @Get('consuming') @Public() consuming(@Req() { headers }) {
    const language = headers['accept-language'];
    delete headers['accept-language'];
    return this.answer(`in ${language}`);
  }

  @Get('echo') @Public() echo(@Headers() headers) {
    return { headers };
  }

  @Get('branching') @Public() branching(@Headers() headers) {
    return this.answer(headers['x-mode'] === 'local' ? `in ${headers['accept-language']}` : 'plain');
  }

  @Get('cookie') @Public() cookie(@Req() request) {
    return this.answer(`in ${request.cookies.language}`);
  }

  @Get('traced') @Public() traced(@Headers('x-request-id') id, @Headers('traceparent') trace) {
    return this.answer(Boolean(id && trace));
  }

  @Get('declared') @Header('Vary', 'Accept-Language') @Public() declared() {
    return this.answer('same');
  }

  @Get('query') @Public() query(@Query() query) {
    return this.answer(query);
  }

  @Get('mine') @Personal() mine() {
    return 'mine';
  }

  @Get('mine-declared') @Header('Cache-Control', 'max-age=5') @Personal() mineDeclared() {
    return 'mine';
  }

  @Get('mine-set') @Personal() mineSet(@Res({ passthrough: true }) response) {
    response.header('Cache-Control', 'max-age=5');
    return 'mine';
  }

  @Get('file') @Public() file(@Query('text') text) {
    return this.answer(new StreamableFile(Buffer.from(text), { type: 'text/csv', disposition: 'attachment' }));
  }

  @Get('refused') @Public() refused() {
    return this.answer({ id: 1, run() {} });
  }
}

describe.each(PLATFORMS)('@CacheResponse on %s', (_, Adapter) => {
  const serve = (setup = {}) => startServer(Adapter, Pages, setup);
  const speaking = (language) => (language ? { 'accept-language': language } : {});

  it.each(['/named', '/object', '/custom', '/late', '/spread', '/raw', '/consuming'])(
    'varies %s by the header that it reads, in turn and at once',
    async (path) => {
      const { get, atOnce, state, cache } = await serve();
      const languages = [undefined, 'fr', 'de', undefined, 'fr', 'de'];
      const requests = languages.map((language, id) => [path, { ...speaking(language), 'x-request-id': id }]);
      const expected = languages.map((language) => `in ${language}`);
      for (const [index, request] of requests.entries()) expect((await get(...request)).body).toBe(expected[index]);
      expect(state.runs).toBe(3);
      await cache.clear();
      expect(bodies(await atOnce(requests))).toEqual(expected);
      expect(state.runs).toBe(6);
    },
  );

  it('varies by headers that are in the result', async () => {
    const { get } = await serve();
    for (const language of ['fr', 'de', 'fr'])
      expect((await get('/echo', speaking(language))).body).toContain(`"${language}"`);
  });

  it('varies by a header that is read only for some values of another', async () => {
    const { get, state } = await serve();
    const ask = async (mode, language) => (await get('/branching', { 'x-mode': mode, ...speaking(language) })).body;
    for (let pass = 0; pass < 2; pass++) {
      const answers = [await ask('a', 'fr'), await ask('a', 'de'), await ask('local', 'fr'), await ask('local', 'de')];
      expect(answers).toEqual(['plain', 'plain', 'in fr', 'in de']);
    }
    expect(state.runs).toBe(3);
  });

  it('varies by cookies that were parsed before the handler', async () => {
    const parse = (request, _, next) => {
      request.cookies = Object.fromEntries(new URLSearchParams(request.headers.cookie));
      next();
    };
    const { get, state } = await serve({ configure: (app) => app.use(parse) });
    for (const name of ['fr', 'de', 'fr'])
      expect((await get('/cookie', { cookie: `language=${name}` })).body).toBe(`in ${name}`);
    expect(state.runs).toBe(2);
  });

  it('does not vary by request and trace IDs, or by headers that nobody read', async () => {
    const { get, state } = await serve();
    for (const id of ['1', '2']) {
      expect((await get('/traced', { 'x-request-id': id, traceparent: id, 'user-agent': id })).body).toBe('true');
      await get('/object', { 'user-agent': id });
    }
    expect(state.runs).toBe(2);
  });

  it('rehydrates each variant as itself', async () => {
    const { get, time, state } = await serve({ definition: { policy: { ttl: '10s', rehydrate: true } } });
    const ask = async () => bodies([await get('/named', speaking('fr')), await get('/named', speaking('de'))]);
    await ask();
    time.advance('9s');
    await eventually(async () => (await ask()) && state.runs === 4);
    time.advance('2s');
    expect([await ask(), state.runs]).toEqual([['in fr', 'in de'], 4]);
  });

  it.each(['/named', '/declared'])(
    'keeps a bounded number of variants of %s, and still answers the rest',
    async (path) => {
      const { get, cache, warnings } = await serve();
      let last;
      for (let index = 0; index < 300; index++) {
        last = await get(path, speaking(`l${index}`));
        expect(last.body).toBe(path === '/named' ? `in l${index}` : 'same');
      }
      expect(cache.stats().entries).toBeLessThanOrEqual(129);
      expect(last.status).toBe('fwd=vary-miss; stored=?0; detail=variants');
      expect(warnings).toEqual([expect.stringContaining('the header accept-language')]);
      for (let index = 0; index < 30; index++) expect((await get(path, speaking(`l${index}`))).status).toBe('hit');
    },
  );

  it.each([
    ['a=1&b=2', 'b=2&a=1', 1],
    ['a=1&b=2&a=3', 'b=2&a=1&a=3', 1],
    ['a=1&a=2', 'a=2&a=1', 2],
    ['a=1&%61=2', '%61=2&a=1', 2],
    ['a[]=1&a=2', 'a=2&a[]=1', 2],
    ['b=1#&a=2', 'a=2&b=1#', 2],
  ])('answers ?%s and ?%s with %d runs', async (first, second, runs) => {
    const { get, state } = await serve();
    for (const query of [first, second]) await get(`/query?${query}`);
    expect(state.runs).toBe(runs);
  });

  it("marks a user's response private, unless the handler says otherwise", async () => {
    const { get } = await serve();
    const expected = {
      '/mine': 'private',
      '/mine-declared': 'max-age=5',
      '/mine-set': 'max-age=5',
      '/named': undefined,
    };
    for (const status of ['fwd=uri-miss', 'hit']) {
      for (const [path, control] of Object.entries(expected)) {
        const response = await get(path, { 'x-user': 'ann' });
        expect([response.status, response.headers['cache-control']]).toEqual([status, control]);
      }
    }
  });

  it("does not let an app-wide header make a user's response public", async () => {
    const everywhere = {
      intercept(context, next) {
        context.switchToHttp().getResponse().header('Cache-Control', 'public, max-age=60');
        return next.handle();
      },
    };
    const { get } = await serve({ configure: (app) => app.useGlobalInterceptors(everywhere) });
    expect((await get('/mine', { 'x-user': 'ann' })).headers['cache-control']).toBe('private, max-age=60');
  });

  it.each(['a,b', ''])('caches a file made from the bytes %p', async (text) => {
    const { get, state } = await serve();
    for (const status of ['fwd=uri-miss', 'hit', 'hit']) {
      expect(await get(`/file?text=${text}`)).toMatchObject({
        status,
        body: text,
        headers: { 'content-type': expect.stringContaining('text/csv'), 'content-disposition': 'attachment' },
      });
    }
    expect(state.runs).toBe(1);
  });

  it('sends a file that a disabled cache has not kept', async () => {
    const { get } = await serve({ options: { enabled: false } });
    expect(await get('/file?text=a')).toMatchObject({ body: 'a', status: expect.stringContaining('stored=?0') });
  });

  it('says when the result could not be stored', async () => {
    const { get } = await serve();
    expect(await get('/refused')).toMatchObject({ body: '{"id":1}', status: 'fwd=uri-miss; stored=?0; detail=value' });
  });
});
