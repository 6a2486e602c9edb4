import type { Redis } from 'ioredis';
import { parseInfo } from '../rig/redis.js';

type Fields = Record<string, string>;

type Content =
  | { type: 'string'; value: string }
  | { type: 'hash' | 'zset'; value: Fields }
  | { type: 'set'; value: string[] }
  | { type: 'stream'; value: Record<string, Fields>; groups: Fields };

/** All that a Redis holds. `minutes` is a key's TTL, rounded up. */
export interface Dump {
  capturedAt: number;
  keys: Record<string, Content & { minutes: number | 'unbounded' }>;
}

const MINUTE = 60_000;
const TIME = /^\d{13}(?=-\d|\n|$)|(?<=^2)\d{13}(?=[^,]*,)/;

export async function dump(client: Redis): Promise<Dump> {
  const keys: Dump['keys'] = {};
  for (const key of (await client.keys('*')).sort()) {
    const ttl = await client.pttl(key);
    keys[key] = { minutes: ttl < 0 ? 'unbounded' : Math.ceil(ttl / MINUTE), ...(await contentOf(client, key)) };
  }
  return { capturedAt: Date.now(), keys };
}

/** Stream IDs, tag scores, the deadlines of intents and the time of writing in a header of format 2 are times of the server's clock. They are moved on, as if the dump had been made just now. */
export async function plant(client: Redis, { capturedAt, keys }: Dump): Promise<void> {
  const age = Date.now() - capturedAt;
  const moved = (text: string): string => text.replace(TIME, (time) => String(Number(time) + age));
  for (const [key, content] of Object.entries(keys)) {
    if (content.type === 'string') await client.set(key, moved(content.value));
    else if (content.type === 'set') await client.sadd(key, content.value);
    else if (content.type === 'stream') {
      for (const [id, fields] of Object.entries(content.value))
        await client.xadd(key, moved(id), ...Object.entries(fields).flat());
      for (const [group, id] of Object.entries(content.groups)) await client.xgroup('CREATE', key, group, moved(id));
    } else {
      for (const [name, value] of Object.entries(content.value))
        await (content.type === 'hash' ? client.hset(key, name, moved(value)) : client.zadd(key, moved(value), name));
    }
    // Data that names another server counts as a restored snapshot, and loses what loaders made.
    if (key.endsWith(':@head')) await client.hset(key, 'server', parseInfo(await client.info('server')).run_id!);
    if (content.minutes !== 'unbounded') await client.pexpire(key, content.minutes * MINUTE);
  }
}

async function contentOf(client: Redis, key: string): Promise<Content> {
  const type = await client.type(key);
  if (type === 'string') return { type, value: (await client.get(key))! };
  if (type === 'hash') return { type, value: await client.hgetall(key) };
  if (type === 'set') return { type, value: (await client.smembers(key)).sort() };
  if (type === 'zset') return { type, value: paired(await client.zrange(key, '0', '-1', 'WITHSCORES')) };
  const entries = await client.xrange(key, '-', '+');
  const groups = ((await client.xinfo('GROUPS', key)) as string[][]).map(paired);
  return {
    type: 'stream',
    value: Object.fromEntries(entries.map(([id, fields]) => [id, paired(fields)])),
    groups: Object.fromEntries(groups.map((group) => [group.name, group['last-delivered-id']])),
  };
}

function paired(items: string[]): Fields {
  return Object.fromEntries(items.flatMap((item, index) => (index % 2 === 0 ? [[item, items[index + 1]]] : [])));
}
