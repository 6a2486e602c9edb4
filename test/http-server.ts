import { request as httpRequest } from 'node:http';
import { text } from 'node:stream/consumers';
import fastifyCookie from '@fastify/cookie';
import { VersioningType } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { CacheResponse, CachingModule, getCacheToken, TimeProvider } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { eventually, gate, onCleanup } from './rig/index.js';

export const PLATFORMS = [
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
];

export const Public = (options = {}) => CacheResponse({ cache: 'pages', scope: 'public', ...options });

export async function startServer(
  Adapter,
  controller,
  { options = {}, definition = {}, imports = [], providers = [], configure = (_app) => {} } = {},
) {
  const state = { runs: 0, arrived: 0, hold: undefined };
  const warnings = [];
  const time = new FakeTimeProvider();
  const module = await Test.createTestingModule({
    imports: [CachingModule.forRoot(options), CachingModule.forFeature({ name: 'pages', ...definition }), ...imports],
    controllers: [controller],
    providers: [
      { provide: 'state', useValue: state },
      ...providers,
      ...(options.redis ? [] : [{ provide: TimeProvider, useValue: time }]),
    ],
  })
    .setLogger({ log() {}, warn() {}, error() {} })
    .compile();
  const app = module.createNestApplication(new Adapter(), {
    logger: { log() {}, warn: (line) => warnings.push(line), error() {} },
  });
  onCleanup(() => app.close());
  if (Adapter === FastifyAdapter) await app.register(fastifyCookie);
  app.useGlobalInterceptors({
    intercept(context, next) {
      const response = context.switchToHttp().getResponse();
      if (context.getType() === 'http') {
        response.header('x-request-id', String(++state.arrived));
        response.header('x-frame-options', 'DENY');
      }
      return next.handle();
    },
  });
  app.enableVersioning({ type: VersioningType.HEADER, header: 'x-version' });
  await configure(app);
  await app.listen(0, '127.0.0.1');

  const { port } = app.getHttpServer().address();
  const get = (path, headers = {}, method = 'GET', payload?) =>
    new Promise((resolve, reject) => {
      httpRequest(
        { host: '127.0.0.1', port, path, method, headers: { host: 'shop.test', ...headers }, agent: false },
        (response) => {
          const [, status, key] =
            /^nestjs-coherent-cache; (.*?)(?:; key="(.*)")?$/.exec(response.headers['cache-status']) ?? [];
          text(response).then(
            (body) => resolve({ code: response.statusCode, headers: response.headers, status, key, body }),
            reject,
          );
        },
      )
        .on('error', reject)
        .end(payload);
    });
  /** Sends them all, and lets handlers go on only once every one has arrived. */
  const atOnce = async (requests) => {
    const hold = (state.hold = gate());
    const expected = state.arrived + requests.length;
    const responses = Promise.all(requests.map((request) => get(...request)));
    await eventually(() => state.arrived === expected);
    hold.open();
    return responses;
  };
  return { app, port, warnings, state, time, get, atOnce, cache: module.get(getCacheToken('pages')) };
}
export const times = (count, request) => Array.from({ length: count }, () => request);
export const bodies = (responses) => responses.map(({ body }) => body);
