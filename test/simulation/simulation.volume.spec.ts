// The simulator takes over its process's timers, so it runs as a child.
import { execFile } from 'node:child_process';
import { writeFile, mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { closeAll } from '../rig/cleanup.js';
import { scratchFolder } from '../rig/scratch.js';

const COMPILED = resolve('.cache/programs/test-simulation');
const TIMEOUT = 180_000;

function run(...args: string[]): Promise<{ code: unknown; output: string }> {
  return new Promise((done) =>
    execFile(process.execPath, args, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, output: stdout + stderr }),
    ),
  );
}

const simulate = (...args: string[]) => run(join(COMPILED, 'test/simulation/main.js'), ...args);

/** A build whose caches have been tampered with. */
async function buildWith(tampering: string, options: object = {}): Promise<string> {
  const folder = await scratchFolder();
  await mkdir(join(folder, 'standalone'));
  await writeFile(join(folder, 'package.json'), '{ "type": "module" }');
  await writeFile(
    join(folder, 'standalone/index.js'),
    `import * as real from '${pathToFileURL(join(COMPILED, 'libs/caching/src/standalone/index.js')).href}';
    export function createCaching(options, services) {
      const caching = real.createCaching({ ...options, ...${JSON.stringify(options)} }, services);
      const get = caching.get.bind(caching);
      caching.get = (definition) => {
        const cache = get(definition);
        const getOrAdd = cache.getOrAdd?.bind(cache);
        ${tampering};
        return cache;
      };
      return caching;
    }`,
  );
  return folder;
}

beforeAll(async () => {
  expect(await run('scripts/run.js', 'test/simulation/main.ts', '--histories', '0')).toMatchObject({ code: 0 });
}, TIMEOUT);
afterAll(closeAll);

it(
  'finds no wrong answer in fixed seeds',
  async () => {
    const { code, output } = await simulate('--seed', '1', '--histories', '60');
    expect(output).toMatch(/^60 histories .* \d{4,} answers, 0 failures/);
    expect(code).toBe(0);
  },
  TIMEOUT,
);

it(
  'finds no false mismatch in fixed seeds, and sees forgotten invalidations reported',
  async () => {
    const { code, output } = await simulate('--seed', '1', '--histories', '100', '--audit', 'only');
    expect(output).toMatch(/^100 histories with the audit: \d{3,} checks, \d+ true mismatches, [1-9]\d* of them/m);
    expect(code).toBe(0);
  },
  TIMEOUT,
);

it(
  'tells of an audit that does not wait for the bound',
  async () => {
    const library = await buildWith('', { streams: { notifiedPollInterval: 1000 } });
    const { code, output } = await simulate(
      '--seed',
      '1',
      '--histories',
      '300',
      '--audit',
      'only',
      '--library',
      library,
    );
    expect(output).toMatch(/^False mismatch/m);
    expect(code).toBe(1);
  },
  TIMEOUT,
);

it(
  'sends Redis the same from a seed, whatever ran before it',
  async () => {
    const fingerprintOf = async (seed: number, histories: number) =>
      /last fingerprint (\w+)/.exec((await simulate('--seed', `${seed}`, '--histories', `${histories}`)).output)![1];
    const alone = await fingerprintOf(5, 1);
    expect(await fingerprintOf(3, 3)).toBe(alone);
    expect(await fingerprintOf(4, 1)).not.toBe(alone);
  },
  TIMEOUT,
);

it.each([
  [
    'forgets sources',
    'cache.getOrAdd = (key, load, options) => getOrAdd(key, () => caching.untracked(load), options)',
    'Promise 8',
  ],
  ['follows no transactions', 'caching.transaction = async (work) => work()', 'Promise 9'],
  ['never answers', 'cache.getOrAdd = () => new Promise(() => {})', 'Hang'],
])(
  'tells a short story of a cache that %s',
  async (_, tampering, rule) => {
    const library = await buildWith(tampering);
    const { code, output } = await simulate(
      '--seed',
      '1',
      '--histories',
      '100',
      '--audit',
      'never',
      '--library',
      library,
    );
    expect(output).toMatch(new RegExp(`^${rule}`, 'm'));
    expect(output.match(/^ +\d+\. /gm)!.length).toBeLessThan(6);
    expect(code).toBe(1);
  },
  TIMEOUT,
);
