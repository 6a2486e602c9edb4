import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { eventually, startProcess, startProxy } from '../rig/index.js';
import { compilePrograms } from './compile-programs.js';
import { useFleet } from './fleet.js';
import type { Figures } from './programs/growth.js';

const fleet = useFleet({ serverPerTest: true });
let program: string;

// Starting Node several times over is slow on a busy machine.
jest.setTimeout(120_000);

beforeAll(async () => void (program = await compilePrograms()));

describe('the process exits by itself', () => {
  const ENDINGS = { close: 'closed', provider: 'a provider failed', hook: 'a hook failed' };

  it.each([
    ['up', 'restore'],
    ['down', 'cut'],
    ['stalled', 'stall'],
  ] as const)('after app.close() and after a failed bootstrap, with Redis %s', async (_, fault) => {
    const proxy = await startProxy(fleet.redis.port);
    const children = await Promise.all(
      Object.keys(ENDINGS).map((ending) =>
        startProcess(process.execPath, [program, 'lifecycle', proxy.url, ending], { ready: /waiting\n/ }),
      ),
    );
    proxy[fault]();
    const codes: unknown[] = children.map(() => 'running');
    children.forEach((child, index) => {
      void child.exited.then((code) => (codes[index] = code));
      child.signal('SIGUSR2');
    });

    await eventually(() => expect(codes).toEqual([0, 0, 0]), 20_000);
    expect(children.map((child) => child.output())).toEqual(Object.values(ENDINGS).map((end) => `waiting\n${end}\n`));
  });
});

describe('keys and tags that nobody reads, and restarts', () => {
  it('leave the heap and the bookkeeping in Redis level', async () => {
    const args = ['--expose-gc', program, 'growth', fleet.redis.url, '15000', '10'];
    const { ready } = await startProcess(process.execPath, args, { ready: /figures (.+)\n/ });
    const { writing, restarting } = JSON.parse(ready[1]!) as Record<'writing' | 'restarting', Figures[]>;

    for (const rounds of [writing, restarting]) {
      const [early, last] = [rounds[1]!, rounds.at(-1)!];
      expect(last.heap - early.heap).toBeLessThan(2 ** 20);
      expect(last.streamEntries).toBeLessThanOrEqual(200);
      expect(last.headFields).toBe(early.headFields);
    }
    const { client } = fleet.redis;
    await eventually(async () => {
      expect((await client.keys('*')).sort()).toEqual(
        ['@guard', '@head', 'absent', 'default:head', 'default:invalidations'].map((key) => `program:{0}:${key}`),
      );
    });
    expect(await client.xinfo('GROUPS', 'program:{0}:default:invalidations')).toEqual([]);
    for (const key of await client.keys('*')) expect(await client.pttl(key)).toBeGreaterThan(0);
  });
});
