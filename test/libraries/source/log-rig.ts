import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { onCleanup } from '../../rig/index.js';

export const TITLES = 'SELECT title FROM tasks WHERE project_id = $1 ORDER BY id';
export const RETITLE = `UPDATE tasks SET title = 'new' WHERE id = 1`;

export const titlesIn = async (node, project = 1) =>
  (await node.cached(TITLES, [project])).map(({ title }) => title).join();
export const sees = (node, titles: string) => node.until(async () => (await titlesIn(node)) === titles);
export const healthOf = (node): any => Object.values(node.factory.health().sources)[0];
export const asRole = (url: string, role: string) => url.replace('postgres@', `${role}@`);

/** A connection that no app in this process sees at the driver. */
export async function openSession(pool) {
  const client = (await pool.connect()).on('error', () => {});
  onCleanup(() => client.release(true));
  return (text: string) => client.query({ text, [Symbol.for('nestjs-coherent-cache:own-query')]: true });
}

/** A proxy for the cache's own connections, which counts its reads of the log. */
export async function startLine(target: string) {
  const url = new URL(target);
  const port = Number(url.port);
  const sockets = new Set<Socket>();
  let state: 'open' | 'cut' | 'stalled' = 'open';
  const server = createServer((near) => {
    if (state === 'cut') return void near.destroy();
    const far = connect(port, '127.0.0.1');
    near.on('data', (data) => (line.reads += Number(data.includes('coherent_cache.changes('))));
    far.on('data', (data) => data.includes('"unloggedBelow"') && line.onPage());
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on('data', (data) => void line.held.then(() => to.write(data))).on('error', () => {});
      from.on('close', () => (sockets.delete(from), to.destroy()));
      if (state === 'stalled') from.pause();
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  url.port = `${(server.address() as { port: number }).port}`;
  const become = (next: typeof state, act: 'destroy' | 'pause' | 'resume') => () => {
    state = next;
    for (const socket of sockets) socket[act]();
  };
  const line = {
    url: url.href,
    reads: 0,
    /** Called as the answer to a read arrives. Nothing passes until `held` resolves. */
    onPage: () => {},
    held: Promise.resolve() as Promise<unknown>,
    cut: become('cut', 'destroy'),
    stall: become('stalled', 'pause'),
    restore: become('open', 'resume'),
  };
  onCleanup(() => (line.cut(), server.close()));
  return line;
}
