import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { closeAll, eventually, type RedisServer, startRedis } from '../rig/index.js';
import { range, startNode, uniqueName } from './support.js';

let server: RedisServer;
beforeEach(async () => void (server = await startRedis()));
afterEach(closeAll);

const join = (appName: string, caches: string[] = ['rows']) =>
  startNode(server.url, { options: { appName }, caches, time: new FakeTimeProvider() });

describe('a tag for the whole app', () => {
  it.each([1, 64, 65, 200])('reaches %i caches that another process has defined since', async (count) => {
    const appName = uniqueName();
    const [a, b] = [await join(appName), await join(appName)];
    const caches = range(count).map((index) => b.factory.get(`c${index}`));
    await Promise.all(caches.map((cache) => cache.set('k', 1, { tags: ['tag'] })));
    expect(await a.factory.invalidateTag('tag')).toBe(true);
    await eventually(async () => {
      expect(new Set(await Promise.all(caches.map((cache) => cache.get('k'))))).toEqual(new Set([undefined]));
    });
  });
});
