// A fault that silently did nothing would let every test built on it pass.
import { once } from 'node:events';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { closeAll, onCleanup } from './rig/cleanup.js';
import { eventually } from './rig/eventually.js';
import { startProxy } from './rig/proxy.js';
import { startRedis } from './rig/redis.js';

afterEach(closeAll);

async function connect(url, options = {}) {
  const client = new Redis(url, { retryStrategy: () => null, lazyConnect: true, disconnectTimeout: 0, ...options });
  client.on('error', () => {});
  onCleanup(() => client.disconnect());
  await client.connect();
  return client;
}

async function proxied() {
  const redis = await startRedis();
  const proxy = await startProxy(redis.port);
  return { redis, proxy, client: await connect(proxy.url) };
}

describe('a throw-away Redis', () => {
  it('restarts from its last snapshot, or empty', async () => {
    const redis = await startRedis();
    await redis.client.set('key', 'old');
    await redis.client.save();
    await redis.client.set('key', 'new');
    await redis.restart({ keepData: true });
    expect(await redis.client.get('key')).toBe('old');
    await redis.restart();
    expect(await redis.client.get('key')).toBeNull();
  });

  it('serves TLS with a password', async () => {
    const redis = await startRedis({ tls: true, password: 'p@ss word' });
    const client = await connect(redis.url, { tls: { ca: redis.ca } });
    expect(await client.ping()).toBe('PONG');
    await expect(connect(redis.url)).rejects.toThrow('closed');
  });
});

describe('the proxy', () => {
  it.each([2, 3])('drops rings and keeps the subscription, on RESP%i', async (protocol) => {
    const { redis, proxy } = await proxied();
    const listener = await connect(proxy.url, { protocol });
    await listener.subscribe('bell');
    const heard = once(listener, 'message');
    proxy.dropRings();
    expect(await redis.client.publish('bell', 'lost\r\n'.repeat(50_000))).toBe(1);
    await listener.ping();
    proxy.dropRings(false);
    await redis.client.publish('bell', 'heard');
    expect(await heard).toEqual(['bell', 'heard']);
  });

  it('cuts one kind of connection', async () => {
    const { proxy, client } = await proxied();
    proxy.cut('doorbell');
    await expect((await connect(proxy.url)).subscribe('bell')).rejects.toThrow('closed');
    expect(await client.incr('n')).toBe(1);
    proxy.restore();
    proxy.cut('command');
    expect(await (await connect(proxy.url)).subscribe('bell')).toBe(1);
    await expect(client.incr('n')).rejects.toThrow('closed');
  });

  it('passes nothing while stalled', async () => {
    const { redis, proxy, client } = await proxied();
    proxy.stall();
    const reply = client.incr('n');
    await redis.client.blpop('nothing', 0.05);
    expect(await redis.client.get('n')).toBeNull();
    proxy.restore();
    expect(await reply).toBe(1);
  });

  it('holds a reply until its release', async () => {
    const { redis, proxy, client } = await proxied();
    const hold = proxy.holdReplies('command', 'counter');
    let reply;
    void client.incr('counter').then((value) => (reply = value));
    await hold.reached;
    expect([await redis.client.get('counter'), reply]).toEqual(['1', undefined]);
    await hold.release();
    await eventually(() => expect(reply).toBe(1));
  });

  it('delivers a stranded request after a newer one', async () => {
    const { redis, proxy, client } = await proxied();
    const hold = proxy.holdRequests('command', 'key');
    const late = client.set('key', 'late');
    await hold.reached;
    hold.strand();
    await expect(late).rejects.toThrow('closed');
    await (await connect(proxy.url)).set('key', 'newer');
    expect(await redis.client.get('key')).toBe('newer');
    await hold.release();
    expect(await redis.client.get('key')).toBe('late');
  });

  it('runs a request and loses its reply', async () => {
    const { redis, proxy, client } = await proxied();
    const dropped = proxy.dropNextReply();
    await expect(client.incr('n')).rejects.toThrow('closed');
    await dropped;
    expect(await redis.client.get('n')).toBe('1');
  });
});
