// Builds the published package twice: Nest 12 apps need ES modules, and Nest 11 apps under jest need CommonJS.
import { spawnSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';

function build(project, folder) {
  rmSync(folder, { recursive: true, force: true });
  const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', project], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exit(status ?? 1);
}

build('libs/caching/tsconfig.lib.json', 'dist/esm');
build('libs/caching/tsconfig.cjs.json', 'dist/cjs');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
