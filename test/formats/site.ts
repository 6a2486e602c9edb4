// The routes whose responses the fixtures hold. The names of the class and its methods are part of their keys.
import 'reflect-metadata';
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { Controller, Get, Headers, Param, Res, StreamableFile } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CacheResponse, CachingModule } from 'nestjs-coherent-cache';
import { onCleanup } from '../rig/cleanup.js';

type Fields = Record<string, string>;

export const REQUESTS: [path: string, headers: Fields, response: object][] = [
  [
    '/products/7?b=2&a=1',
    {},
    { status: 203, headers: { 'x-origin': 'handler' }, body: '{"id":"7","at":"1970-01-01T00:00:00.005Z"}' },
  ],
  ['/greeting', { 'accept-language': 'en' }, { body: 'Hello in en' }],
  ['/greeting', { 'accept-language': 'fr' }, { body: 'Hello in fr' }],
  ['/orders', { 'x-user': 'ada' }, { headers: { 'cache-control': 'private' }, body: '[1]' }],
  ['/file', {}, { headers: { 'content-type': 'text/csv' }, body: 'a,b' }],
];

export async function startSite(redis: string) {
  const handled: string[] = [];

  @Controller()
  class SiteController {
    @Get('products/:id')
    @CacheResponse({ cache: 'responses', scope: 'public', tags: (request) => [`product:${request.params.id}`] })
    product(@Param('id') id: string, @Res({ passthrough: true }) response: any) {
      handled.push('product');
      response.status(203).setHeader('x-origin', 'handler');
      return { id, at: new Date(5) };
    }

    @Get('greeting')
    @CacheResponse({ cache: 'responses', scope: 'public' })
    greeting(@Headers('accept-language') language: string) {
      handled.push('greeting');
      return `Hello in ${language}`;
    }

    @Get('orders')
    @CacheResponse({ cache: 'responses', scope: (request: { headers: Fields }) => request.headers['x-user'] })
    orders() {
      handled.push('orders');
      return [1];
    }

    @Get('file')
    @CacheResponse({ cache: 'responses', scope: 'public' })
    file() {
      handled.push('file');
      return new StreamableFile(Buffer.from('a,b'), { type: 'text/csv' });
    }
  }

  const caching = CachingModule.forRoot({ appName: 'shop', redis: { url: redis, keyPrefix: 'prod:' }, timeout: '5s' });
  const imports = [caching, CachingModule.forFeature('responses')];
  const app = (
    await Test.createTestingModule({ imports, controllers: [SiteController] }).compile()
  ).createNestApplication();
  const close = onCleanup(() => app.close());
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();

  return {
    handled,
    close,
    /** The host is part of a key too, and `fetch` cannot set it. */
    async get(path: string, sent: Fields = {}) {
      const request = get(url + path, { agent: false, headers: { ...sent, host: 'shop.test' } });
      const [response] = (await once(request, 'response')) as [IncomingMessage];
      const { statusCode: status, headers } = response;
      return { status, headers, body: await text(response), isHit: /; hit\b/.test(String(headers['cache-status'])) };
    },
  };
}
