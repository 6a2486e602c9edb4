import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { cp, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { closeAll, closeScope, openScope, type RedisServer, startRedis } from '../rig/index.js';
import { startPostgres } from '../rig/postgres.js';
import { cloneHead, installApp, manifest, ownRanges, packTarball, root, run } from './consumer.js';
import { describeManual } from './manual.js';
import { expectReadmeAppToWork, installReadmeApp } from './readme.js';
import { describeStoredSource } from './stored-source.js';

jest.setTimeout(600_000);

const TSC = 'node_modules/typescript/bin/tsc';
const JEST = 'node_modules/jest/bin/jest.js';
const optionalPeers = Object.keys(manifest.peerDependenciesMeta);
const requiredPeers = Object.keys(manifest.peerDependencies).filter((name) => !optionalPeers.includes(name));
const nest12 = ownRanges(...requiredPeers, 'typescript', '@types/node');
const nest12InFull = { ...nest12, ...ownRanges(...optionalPeers, '@types/pg', 'jest', 'ts-jest', '@jest/globals') };
const moduleNameMapper = { '^(\\.{1,2}/.+)\\.js$': '$1' };

const apps = [
  {
    name: 'a Nest 12 ESM app with Keyv 6',
    nest: /^12\./,
    jestFlags: ['--experimental-vm-modules'],
    manifest: {
      type: 'module',
      dependencies: { ...nest12InFull, keyv: '^6' },
      jest: {
        extensionsToTreatAsEsm: ['.ts'],
        transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
        moduleNameMapper,
      },
    },
  },
  {
    name: 'a Nest 11 CommonJS app',
    nest: /^11\./,
    jestFlags: [],
    manifest: {
      type: 'commonjs',
      dependencies: {
        ...nest12InFull,
        '@nestjs/common': '^11',
        '@nestjs/config': '^4',
        '@nestjs/core': '^11',
        '@nestjs/terminus': '^11',
        typescript: '^5.7',
      },
      jest: { transform: { '\\.ts$': 'ts-jest' }, moduleNameMapper },
    },
  },
];

let redis: RedisServer;
let databaseUrl: string;
let tarball: string;

beforeAll(async () => {
  redis = await startRedis();
  databaseUrl = await startPostgres();
  tarball = await packTarball();
});
afterAll(closeAll);

const node = (folder: string, ...args: string[]) =>
  run(folder, process.execPath, args, {
    CACHING__REDIS: redis.url,
    CACHING__APP_NAME: `app-${randomUUID()}`,
    DATABASE_URL: databaseUrl,
  });

/** The app runs its installed command and a worker as programs of their own. */
async function expectOutsidersToInvalidate(folder: string) {
  expect(await node(folder, 'dist/run-outsiders.js')).toContain('The command and the worker invalidate.');
}

describe('the tarball', () => {
  test('holds the two builds and the docs, and nothing else', async () => {
    const files = (await run(root, 'tar', ['-tzf', tarball])).trim().split('\n');
    const expected =
      /^package\/(dist\/(esm|cjs)\/.+\.(c?js|d\.c?ts)|(dist\/cjs\/)?package\.json|docs\/.+|LICENSE|(README|CHANGELOG)\.md)$/;
    expect(files).toContain('package/LICENSE');
    expect(files.filter((file) => !expected.test(file))).toEqual([]);
  });

  test('satisfies publint', async () => {
    const output = await run(root, 'node_modules/.bin/publint', ['run', tarball, '--strict', '--level', 'warning']);
    expect(output).toContain('All good');
  });

  test('has the right types under every module resolution', async () => {
    expect(await run(root, 'node_modules/.bin/attw', [tarball, '--no-definitely-typed'])).toContain(
      'No problems found',
    );
  });
});

describe.each(apps)('the tarball in $name', (app) => {
  let folder: string;

  beforeAll(async () => {
    folder = await installApp(tarball, app.manifest);
    const { version } = JSON.parse(await readFile(join(folder, 'node_modules/@nestjs/core/package.json'), 'utf8'));
    expect(version).toMatch(app.nest);
  });

  test('compiles, with the declarations of the package checked too, and runs under node', async () => {
    await node(folder, TSC);
    expect(await node(folder, 'dist/run-main-job.js')).toContain('The main job is done.');
    expect(await node(folder, 'dist/run-subpaths.js')).toContain('The subpaths work.');
    expect(await node(folder, 'dist/run-postgres.js')).toContain('PostgreSQL is a source.');
    await expectOutsidersToInvalidate(folder);
  });

  test('loads nothing for PostgreSQL without a source, though the peers are there', async () => {
    expect(await node(folder, 'run-without-postgres.cjs')).toMatch(/valid +yes[^]*Loaded for PostgreSQL: \[\]/);
  });

  test("runs under the app's own jest", async () => {
    expect(await node(folder, ...app.jestFlags, JEST, '--no-cache')).toMatch(/Tests:\s+2 passed, 2 total/);
  });

  test('names the parser when only that is missing', async () => {
    await rm(join(folder, 'node_modules/libpg-query'), { recursive: true });
    await expect(node(folder, 'dist/run-postgres.js')).rejects.toThrow('needs the package libpg-query');
  });
});

test.each(['^5.5', '^6'])('a Nest 11 ESM app with Keyv %s uses any @nestjs/cache-manager 3', async (keyv) => {
  const versions = ['3.0.1', '3.1.0', '3.1.3'];
  const managers = Object.fromEntries(versions.map((it) => [`manager-${it}`, `npm:@nestjs/cache-manager@${it}`]));
  const nest11 = { '@nestjs/common': '^11', '@nestjs/config': '^4', '@nestjs/core': '^11' };
  const dependencies = { ...nest11, ...managers, ...ownRanges('cache-manager'), keyv };
  const folder = await installApp(tarball, { type: 'module', dependencies });
  expect(await node(folder, 'run-cache-manager.mjs', ...Object.keys(managers))).toContain('takes the Keyv as it is');
});

describeManual(() => tarball);
describeStoredSource('0.3.0');

/** An install from git builds the package, which takes a minute. So each app is installed once, beside the others. */
const readmeApps = new Map<string, Promise<string>>();

function readmeApp(source: string, nest: 11 | 12): Promise<string> {
  const install = async () => installReadmeApp(nest, source === 'the tarball' ? tarball : await cloneHead());
  if (!readmeApps.has(source + nest)) readmeApps.set(source + nest, install());
  return readmeApps.get(source + nest)!;
}

describe("the README's example", () => {
  const ways = ['the tarball', 'a git URL'].flatMap((source) =>
    ([11, 12] as const).map((nest) => [source, nest] as const),
  );

  beforeAll(() => Promise.allSettled(ways.map(([source, nest]) => readmeApp(source, nest))));
  beforeEach(openScope);
  afterEach(closeScope);

  test.each(ways)('works when installed from %s, on Nest %i', async (source, nest) => {
    await expectReadmeAppToWork(await readmeApp(source, nest), databaseUrl);
  });
});

describe('a git URL, in an app with none of the optional peers', () => {
  let folder: string;

  beforeAll(async () => {
    folder = await readmeApp('a git URL', 12);
    await cp(join(root, 'test/packaging/app'), folder, { recursive: true });
    for (const name of ['pg', 'libpg-query', '@types/pg'])
      await rm(join(folder, 'node_modules', name), { recursive: true });
    expect(optionalPeers.filter((name) => existsSync(join(folder, 'node_modules', name)))).toEqual([]);
  });

  test('compiles and runs the main job', async () => {
    const project = { extends: './tsconfig.json', files: ['run-main-job.ts', 'run-outsiders.ts', 'worker.ts'] };
    await writeFile(join(folder, 'tsconfig.main.json'), JSON.stringify(project));
    await node(folder, TSC, '-p', 'tsconfig.main.json');
    expect(await node(folder, 'dist/run-main-job.js')).toContain('The main job is done.');
    await expectOutsidersToInvalidate(folder);
  });

  test.each([
    ['nestjs-coherent-cache', 'CachingModule'],
    ['nestjs-coherent-cache/testing', 'createTestCache'],
    ['nestjs-coherent-cache/standalone', 'createCaching'],
    ['nestjs-coherent-cache/postgres', 'postgres'],
  ])('loads %s by import and by require', async (entry, name) => {
    const script = `import('${entry}').then((esm) => console.log(typeof esm.${name}, typeof require('${entry}').${name}))`;
    expect(await node(folder, '--input-type=commonjs', '--eval', script)).toContain('function function');
  });

  test('says what to install for PostgreSQL', async () => {
    const script = `import { postgres } from 'nestjs-coherent-cache/postgres';
      import { createCaching } from 'nestjs-coherent-cache/standalone';
      await createCaching({ sources: [postgres({ url: process.env.DATABASE_URL })] }).ready();`;
    const advice = 'Run: npm install pg libpg-query';
    await expect(node(folder, '--input-type=module', '--eval', script)).rejects.toThrow(advice);
    await expect(node(folder, 'node_modules/.bin/coherent-cache', 'postgres', 'status')).rejects.toThrow(advice);
  });

  test('runs the worker and the command once Nest is gone', async () => {
    for (const name of ['@nestjs', 'reflect-metadata'])
      await rm(join(folder, 'node_modules', name), { recursive: true });
    expect(await node(folder, 'dist/worker.js')).toContain('true');
    expect(await node(folder, 'node_modules/.bin/coherent-cache', 'doctor')).toContain('all that the library needs');
    await expect(node(folder, 'node_modules/.bin/coherent-cache', 'list')).rejects.toThrow('Redis has no app');
  });
});
