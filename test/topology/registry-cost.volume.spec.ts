import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { closeAll, eventually, parseInfo, type RedisServer, startRedis } from '../rig/index.js';
import { commandCounts, healthy, type Node, range, resetCounts, startNode, sum, uniqueName } from './support.js';

let server: RedisServer;
beforeEach(async () => void (server = await startRedis()));
afterEach(closeAll);

const join = (appName: string, caches: string[] = ['rows']) =>
  startNode(server.url, { options: { appName }, caches, time: new FakeTimeProvider() });

/** The bytes to and from Redis, for each of `size` steps of a new app. */
async function bytesPerStep(size: number, job: (appName: string, size: number) => Promise<void>): Promise<number> {
  await server.client.config('RESETSTAT');
  await job(uniqueName(), size);
  const stats = parseInfo(await server.client.info('stats'));
  return (Number(stats.total_net_input_bytes) + Number(stats.total_net_output_bytes)) / size;
}

describe('a new cache costs about the same however many there are', () => {
  it.each([1, 2])('when %i processes define them one at a time', async (processes) => {
    const job = async (appName: string, size: number) => {
      const nodes = await Promise.all(range(processes).map(() => join(appName)));
      for (const index of range(size)) for (const { factory } of nodes) await factory.get(`c${index}`).set('k', 1);
    };
    const [few, many] = [await bytesPerStep(50, job), await bytesPerStep(500, job)];
    expect(many).toBeLessThan(1.2 * few);
  });

  it('when each process defines its own, since the idle ones are left alone', async () => {
    const scriptsOfJoining = async (appName: string, index: number) => {
      const time = new FakeTimeProvider();
      await resetCounts(server);
      nodes.push({ time, ...(await startNode(server.url, { options: { appName }, caches: [`c${index}`], time })) });
      await healthy(...nodes);
      for (const node of nodes) node.time.advance('5s');
      await eventually(async () => (await commandCounts(server)).xread >= nodes.length);
      await healthy(...nodes);
      return (await commandCounts(server)).eval;
    };
    const [appName, nodes, scripts] = [uniqueName(), [] as (Node & { time: FakeTimeProvider })[], [] as number[]];
    for (const index of range(30)) scripts.push(await scriptsOfJoining(appName, index));
    expect(sum(scripts.slice(20))).toBeLessThan(1.2 * sum(scripts.slice(0, 10)));
  });
});
