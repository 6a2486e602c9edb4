import type { Redis } from 'ioredis';

const US = '\x1f';

/** Makes a key older, as if the server's clock had moved on: its TTL, and the time at which an entry was written. */
export async function age(client: Redis, key: string, milliseconds: number): Promise<void> {
  const left = await client.pttl(key);
  if (left < 0) return;
  // The writer estimates that time, and is ahead after a slow request. A test at a threshold would then fall short of it.
  const [seconds, microseconds] = await client.time();
  const latest = Number(seconds) * 1000 + Math.floor(Number(microseconds) / 1000) - 1;
  const older = (text: string): string =>
    text.replace(/(?<=^2)\d{13}/, (time) => String(Math.min(Number(time), latest) - milliseconds));
  const type = await client.type(key);
  if (type === 'string') await client.set(key, older((await client.get(key)) ?? ''));
  if (type === 'hash') await client.hset(key, US, older((await client.hget(key, US)) ?? ''));
  await client.pexpire(key, left - milliseconds);
}
