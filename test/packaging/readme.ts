// Does what the README tells a new user to do. Its code, table and install lines are read from the page itself.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import pg from 'pg';
import { query } from '../formats/tracker.js';
import { eventually, onCleanup, scratchFolder, startProcess, startRedis } from '../rig/index.js';
import { manifest, ownRanges, root, run } from './consumer.js';

const readme = await readFile(join(root, 'README.md'), 'utf8');

function find(pattern: RegExp, text = readme): string {
  const found = pattern.exec(text)?.[1];
  if (found === undefined) throw new Error(`The README has nothing that matches ${pattern}.`);
  return found;
}

const example = find(/^```ts\n([^]*?)^```/m);

/** The arguments of each `npm install`, with `source` for the tarball's path. */
function installLines(nest: number, source: string): string[][] {
  const tarball = find(new RegExp(`(\\S+/${manifest.name}-${manifest.version}\\.tgz)`));
  const pinned = nest === 11 ? find(/On Nest 11, write `([^`]+)`/).split(' ') : [];
  const lines = [...find(/^```sh\n([^]*?)^```/m).matchAll(/^npm (install [^#\n]+)/gm)];
  return lines.map(([, line]) =>
    line!
      .trim()
      .split(/ +/)
      .map((word) => (word === tarball ? source : (pinned.find((it) => it.startsWith(`${word}@`)) ?? word))),
  );
}

const MAIN = `import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

async function bootstrap() {
  const app = await NestFactory.create(AppModule);
  await app.listen(0, '127.0.0.1');
  console.log(\`Listening at \${await app.getUrl()} now\`);
}
void bootstrap();`;

/** A new app has what `nest new` gives it to build and run with: CommonJS on Nest 11, and ES modules on Nest 12. */
export async function installReadmeApp(nest: 11 | 12, source: string): Promise<string> {
  const folder = await scratchFolder();
  const framework = ['common', 'core', 'platform-express'].map((name) => [`@nestjs/${name}`, `^${nest}`]);
  const files = {
    'package.json': JSON.stringify({
      private: true,
      type: nest === 11 ? 'commonjs' : 'module',
      dependencies: { ...Object.fromEntries(framework), ...ownRanges('reflect-metadata', 'rxjs') },
      devDependencies: { ...ownRanges('typescript', '@types/node'), ...(nest === 11 && { typescript: '^5.7' }) },
    }),
    'tsconfig.json': JSON.stringify({
      extends: join(root, 'test/packaging/app/tsconfig.json'),
      compilerOptions: { skipLibCheck: true, rootDir: '.', outDir: 'dist' },
      files: ['main.ts'],
    }),
    'app.module.ts': example,
    'main.ts': MAIN,
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
  for (const line of installLines(nest, source))
    await run(folder, 'npm', [...line, '--prefer-offline', '--no-audit', '--no-fund']);
  return folder;
}

/** Builds the app, and runs two processes of it on a new database of this server. */
export async function expectReadmeAppToWork(folder: string, server: string): Promise<void> {
  await run(folder, process.execPath, ['node_modules/typescript/bin/tsc']);
  const name = `readme_${Date.now()}`;
  await query(server, `CREATE DATABASE ${name}`);
  const redis = await startRedis();
  const env = { DATABASE_URL: new URL(name, server).href, REDIS_URL: redis.url };
  const outsider = new pg.Client(env.DATABASE_URL);
  await outsider.connect();
  onCleanup(() => outsider.end());
  await outsider.query(find(/^\/\/ (CREATE TABLE .*)/m, example));
  await outsider.query(`INSERT INTO tasks (project, title) VALUES (2, 'Other')`);

  const start = async () => {
    const { ready } = await startProcess(process.execPath, [join(folder, 'dist/main.js')], {
      ready: /Listening at (\S+) now/,
      env,
    });
    const url = (project: number) => `${ready[1]}/projects/${project}/tasks`;
    return {
      titles: async (project: number) =>
        ((await (await fetch(url(project), { signal: AbortSignal.timeout(30_000) })).json()) as any[]).map(
          (it) => it.title,
        ),
      add: (project: number, title: string) =>
        fetch(url(project), { method: 'POST', body: new URLSearchParams({ title }) }),
    };
  };
  const [a, b] = [await start(), await start()];

  /** While the table is locked, only the cache can answer. */
  async function expectCached(project: number, titles: string[]) {
    await outsider.query('BEGIN; LOCK TABLE tasks');
    expect([await a.titles(project), await b.titles(project)]).toEqual([titles, titles]);
    await outsider.query('ROLLBACK');
  }

  expect([await a.titles(1), await a.titles(2)]).toEqual([[], ['Other']]);
  await eventually(async () => (await redis.client.keys('*:e:[12]')).length === 2);
  await expectCached(1, []);

  expect((await a.add(1, 'Posted')).status).toBe(201);
  expect(await a.titles(1)).toEqual(['Posted']);
  await eventually(async () => expect(await b.titles(1)).toEqual(['Posted']));

  await outsider.query(`INSERT INTO tasks (project, title) VALUES (1, 'Outside')`);
  for (const app of [a, b]) await eventually(async () => expect(await app.titles(1)).toEqual(['Posted', 'Outside']));
  await expectCached(2, ['Other']);
}
