import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { startProcess, startProxy } from '../rig/index.js';
import { compilePrograms } from './compile-programs.js';
import { useFleet } from './fleet.js';

const fleet = useFleet();
const HEAP = 128;
let program: string;

jest.setTimeout(180_000);
beforeAll(async () => void (program = await compilePrograms()));

async function run(...args: string[]) {
  const flags = ['--expose-gc', `--max-old-space-size=${HEAP}`];
  const { ready } = await startProcess(process.execPath, [...flags, program, ...args], { ready: /figures (.+)\n/ });
  return JSON.parse(ready[1]!);
}

function expectLevel(heap: number[]) {
  expect(heap.at(-1)! - heap[1]!).toBeLessThan(8 * 2 ** 20);
}

describe(`under a heap of ${HEAP} MB, memory levels off`, () => {
  it.each([
    ['three default caches are filled with rows', 'caches'],
    ['loaders never settle', 'loaders'],
    ['each load depends on another key', 'derived'],
  ])('when %s', async (_, flood) => {
    expectLevel(await run('flood', flood));
  });

  it('when writes are made faster than Redis takes them', async () => {
    const proxy = await startProxy(fleet.redis.port);
    proxy.holdRequests('command', 'put ');
    expectLevel(await run('flood', 'writes', proxy.url));
  });
});

describe('localMaxBytes', () => {
  it('counts within a factor of two of the real heap', async () => {
    const ratios = Object.entries<number>(await run('estimates'));
    expect(ratios).toHaveLength(6);
    expect(ratios.filter(([, ratio]) => !(ratio > 0.5 && ratio < 2))).toEqual([]);
  });
});
