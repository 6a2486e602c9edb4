import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { onCleanup } from './cleanup.js';

export const HOST = '127.0.0.1';
const CLUSTER_BUS_OFFSET = 10_000;

/**
 * A loopback port that stays the caller's until cleanup, even while its server is down.
 *
 * It lies below the ephemeral range, so no outgoing connection takes it. Parallel workers keep off it because the
 * UDP port of the same number is held as a lock, which the system frees if this process dies.
 */
export async function reservePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(11_000, 20_000);
    const lock = createSocket('udp4').unref();
    try {
      await once(lock.bind(port, HOST), 'listening');
      await assertFree(port);
      await assertFree(port + CLUSTER_BUS_OFFSET);
      onCleanup(() => lock.close());
      return port;
    } catch (error) {
      lock.close();
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
  throw new Error('Found no free loopback port between 11000 and 20000.');
}

async function assertFree(port: number): Promise<void> {
  const server = createServer();
  await once(server.listen(port, HOST), 'listening');
  await once(server.close(), 'close');
}
