import { execFile } from 'node:child_process';
import { symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { closeAll, scratchFolder } from './rig/index.js';

jest.setTimeout(120_000);
afterAll(closeAll);

const node = async (cwd, ...args) => (await promisify(execFile)(process.execPath, args, { cwd })).stdout;

const PROGRAM = `
import 'reflect-metadata';
import { createRequire } from 'node:module';
import { Inject } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import * as esm from './esm/index.js';
const cjs = createRequire(import.meta.url)('./cjs/index.js');

function injecting(token) {
  class Consumer {}
  Inject(token)(Consumer, undefined, 0);
  return { providers: [Consumer] };
}
function decoratedBy({ Cached }) {
  class Consumer { async find() {} }
  Cached({ cache: 'users', key: () => 1 })(Consumer.prototype, 'find', { value: Consumer.prototype.find });
  return { providers: [Consumer] };
}
const uses = {
  forRoot: (copy) => ({ imports: [copy.CachingModule.forRoot()] }),
  forFeature: (copy) => ({ imports: [copy.CachingModule.forFeature('orders')] }),
  CacheFactory: (copy) => injecting(copy.CacheFactory),
  TopicFactory: (copy) => injecting(copy.TopicFactory),
  Cached: decoratedBy,
};
async function start({ CachingModule }, { imports = [], providers }) {
  imports.push(CachingModule.forRoot(), CachingModule.forFeature('users'));
  const module = { module: class App {}, imports, providers };
  await (await NestFactory.createApplicationContext(module, { logger: false, abortOnError: false })).close();
  return 'started';
}
const outcomes = {};
for (const [name, use] of Object.entries(uses)) {
  const attempt = (root, user) => start(root, use(user)).catch((error) => error.message);
  outcomes[name] = { mixed: [await attempt(esm, cjs), await attempt(cjs, esm)], apart: [await attempt(esm, esm), await attempt(cjs, cjs)] };
}
console.log(JSON.stringify(outcomes));
`;

describe('the ESM and the CommonJS build in one process', () => {
  let outcomes;

  beforeAll(async () => {
    const folder = await scratchFolder();
    const build = async (project, name, type) => {
      const options = ['--noCheck', '--declaration', 'false', '--outDir', join(folder, name)];
      await node('.', 'node_modules/typescript/bin/tsc', '-p', `libs/caching/tsconfig.${project}.json`, ...options);
      await writeFile(join(folder, name, 'package.json'), JSON.stringify({ type }));
    };
    await Promise.all([build('lib', 'esm', 'module'), build('cjs', 'cjs', 'commonjs')]);
    await symlink(resolve('node_modules'), join(folder, 'node_modules'));
    await writeFile(join(folder, 'main.mjs'), PROGRAM);
    outcomes = JSON.parse(await node(folder, 'main.mjs'));
  });

  it.each(['forRoot', 'forFeature', 'CacheFactory', 'TopicFactory', 'Cached'])(
    'name the cause when an app takes %s from the other',
    (use) => {
      const cause = expect.stringMatching(/two copies of nestjs-coherent-cache.*ESM.*CommonJS/);
      expect(outcomes[use].mixed).toEqual([cause, cause]);
    },
  );

  it('each serve an app that keeps to one of them', () => {
    const { forRoot: _twice, ...others } = outcomes;
    expect(Object.values(others).flatMap(({ apart }) => apart)).toEqual(Array(8).fill('started'));
  });
});
