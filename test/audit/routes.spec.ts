import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Headers, Inject, NotFoundException, Param, Req, Res, Scope, Logger } from '@nestjs/common';
import { CacheFactory } from 'nestjs-coherent-cache';
import { record } from '../faults/fleet.js';
import { PLATFORMS, Public, startServer } from '../http-server.js';
import { closeAll, onCleanup } from '../rig/index.js';
import { finishChecks, reported } from './support.js';

afterEach(closeAll);

@Controller()
class Tasks {
  constructor(@Inject('state') private readonly state) {}

  @Get('tasks/:id')
  @Public()
  find(@Param('id') id, @Headers('accept-language') language) {
    this.state.runs++;
    if (this.state.isGone) throw new NotFoundException();
    return { id, language, title: this.state.title };
  }

  @Get('response')
  @Public()
  withResponse(@Res({ passthrough: true }) _response) {
    return { runs: ++this.state.runs };
  }

  @Get('impatient')
  @Public()
  impatient(@Req() request) {
    return { isCutShort: request.socket.destroyed, title: this.state.title };
  }
}

@Controller({ scope: Scope.REQUEST })
class Scoped {
  constructor(@Inject('state') private readonly state) {}

  @Get('scoped')
  @Public()
  find() {
    this.state.runs++;
    return { title: this.state.title };
  }
}

describe.each(PLATFORMS)('an audit of routes on %s', (_, Adapter) => {
  async function start(audit, controller = Tasks) {
    const server = await startServer(Adapter, controller, { options: { defaultPolicy: { audit } } });
    const events = record(server.app.get(CacheFactory).events$);
    server.state.title = 'Old';
    return { ...server, eventsOf: (type) => events.filter((event) => event.type === type) };
  }

  it('reports a stale response under the key that Cache-Status gives, and heals it', async () => {
    const server = await start(1);
    const { key } = await server.get('/tasks/1');
    server.state.title = 'New';
    expect(await server.get('/tasks/1')).toMatchObject({ status: 'hit', key, body: '{"id":"1","title":"Old"}' });
    expect(await reported(server)).toMatchObject([{ cache: 'pages', key, paths: ['body.title'] }]);
    expect(await server.get('/tasks/1')).toMatchObject({ status: 'fwd=uri-miss', body: '{"id":"1","title":"New"}' });
  });

  it('reports a response whose row is gone', async () => {
    const server = await start(1);
    await server.get('/tasks/1');
    server.state.isGone = true;
    expect((await server.get('/tasks/1')).code).toBe(200);
    expect(await reported(server)).toMatchObject([{ paths: [''] }]);
  });

  it.each([1, 'strict'])('holds no response against the variant of another request (%s)', async (audit) => {
    const server = await start(audit);
    const keys = new Set();
    for (const language of ['de', 'fr', 'fr', 'de']) {
      const { body, key } = await server.get('/tasks/1', { 'accept-language': language });
      expect(JSON.parse(body).language).toBe(language);
      keys.add(key);
      await finishChecks(server);
    }
    expect([keys.size, server.state.runs]).toEqual([2, 4]);
    expect(server.cache.stats()).toMatchObject({ audits: 2, mismatches: 0 });
  });

  it.each([
    ['takes the response', 1, Tasks, '/response'],
    ['takes the response, strictly', 'strict', Tasks, '/response'],
    ['is request-scoped', 1, Scoped, '/scoped'],
  ])('does not run a handler again that %s', async (_, audit, controller, path) => {
    const server = await start(audit, controller);
    await server.get(path);
    expect((await server.get(path)).status).toBe('hit');
    await finishChecks(server);
    expect([server.state.runs, server.cache.stats().audits]).toEqual([1, 0]);
  });

  it('does not believe a handler that can see that its client has gone', async () => {
    const server = await start(1);
    await server.get('/impatient');
    server.state.title = 'New';
    expect((await server.get('/impatient')).status).toBe('hit');
    await finishChecks(server);
    expect(server.cache.stats()).toMatchObject({ audits: 0, mismatches: 0 });
  });

  it('names the handler in the error of a strict check', async () => {
    const logged = jest.spyOn(Logger.prototype, 'error').mockImplementation(() => undefined);
    onCleanup(() => logged.mockRestore());
    const server = await start('strict', Tasks);
    await server.get('/tasks/1');
    server.state.title = 'New';
    await server.get('/tasks/1');
    expect(logged.mock.calls.join()).toMatch(/Tasks\.\w+.* is stale in body\.title/);
  });

  it('fails a stale request under strict, also where the controller is request-scoped', async () => {
    const codes = async ([controller, path]) => {
      const server = await start('strict', controller);
      const before = [await server.get(path), await server.get(path)];
      server.state.title = 'New';
      return [...before, await server.get(path), await server.get(path)].map(({ code }) => code);
    };
    const results = await Promise.all(
      [
        [Tasks, '/tasks/1'],
        [Scoped, '/scoped'],
      ].map(codes),
    );
    expect(results).toEqual([
      [200, 200, 500, 200],
      [200, 200, 500, 200],
    ]);
  });
});
