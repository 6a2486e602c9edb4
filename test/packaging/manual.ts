// Runs the examples of an earlier release's manual against the tarball. Their runners are in manual/.
import { existsSync } from 'node:fs';
import { chmod, mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { scratchFolder } from '../rig/index.js';
import { manifest, root, run } from './consumer.js';
import { EXAMPLES, NOT_RUN } from './manual/examples.js';

const LIBRARIES = ['knex', 'dataloader', '@prisma'];
const NEEDED = [...LIBRARIES.map((name) => `node_modules/${name}`), '.cache/prisma-postgres'];

/** An app with the unpacked tarball. To spare an install, it borrows the other packages from this checkout. */
async function createApp(tarball: string): Promise<string> {
  if (!NEEDED.every((path) => existsSync(join(root, 'test/libraries', path))))
    await run(root, 'npm', ['run', 'install:libraries']);
  const outer = await scratchFolder();
  const [app, modules] = [join(outer, 'app'), join(outer, 'app/node_modules')];
  for (const path of ['examples', 'node_modules/.bin', `node_modules/${manifest.name}`])
    await mkdir(join(app, path), { recursive: true });
  await symlink(join(root, 'node_modules'), join(outer, 'node_modules'));
  for (const name of LIBRARIES) await symlink(join(root, 'test/libraries/node_modules', name), join(modules, name));
  await run(join(modules, manifest.name), 'tar', ['-xzf', tarball, '--strip-components=1']);
  const command = join(modules, manifest.name, manifest.bin['coherent-cache']);
  await chmod(command, 0o755);
  await symlink(command, join(modules, '.bin/coherent-cache'));
  await writeFile(join(app, 'package.json'), '{ "type": "module" }');
  for (const [id, { language, code }] of EXAMPLES)
    if (['ts', 'js'].includes(language)) await writeFile(join(app, `examples/${id}.${language}`), code);
  return app;
}

export function describeManual(tarball: () => string): void {
  describe("the examples of release 0.2.0's manual", () => {
    let app: string;

    async function compile(name: string, compilerOptions: object, sources: object): Promise<string> {
      const base = join(root, 'test/packaging/app/tsconfig.json');
      const options = { skipLibCheck: true, declaration: false, ...compilerOptions };
      await writeFile(join(app, name), JSON.stringify({ extends: base, compilerOptions: options, ...sources }));
      return run(app, process.execPath, [join(root, 'node_modules/typescript/bin/tsc'), '-p', name]);
    }

    beforeAll(async () => {
      app = await createApp(tarball());
      const files = ['main.ts', 'quickstart-main.ts'].map((name) => join(root, 'test/packaging/manual', name));
      await Promise.all([
        compile('examples.json', { rootDir: '.', outDir: '.' }, { files: [], include: ['examples/*.ts'], exclude: [] }),
        compile('runners.json', { rootDir: root, outDir: '.', noCheck: true }, { files }),
      ]);
    });

    test('compile, and do what their pages say', async () => {
      const report = await run(root, process.execPath, [
        '--test-reporter=tap',
        join(app, 'test/packaging/manual/main.js'),
      ]);
      const passed = [...report.matchAll(/^ok \d+ - (\S+)$/gm)].map(([, id]) => id);
      expect(passed.sort()).toEqual([...EXAMPLES.keys()].filter((id) => !(id in NOT_RUN)).sort());
    });
  });
}
