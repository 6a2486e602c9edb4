// Usage: node scripts/run.js <entry.ts> [arguments]
// Compiles a program with tsc, since Nest needs decorator metadata, and runs it in this process. The output holds the
// entry's folder and its own copy of the library, so a build of dist/ cannot disturb a program that is running.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const writeJson = (path, value) => writeFileSync(path, JSON.stringify(value, null, 2));
const packageOf = (folder) =>
  folder === dirname(folder) || existsSync(join(folder, 'package.json')) ? folder : packageOf(dirname(folder));

function compile(entry) {
  const folder = dirname(entry);
  // Inside the entry's own package, so that its node_modules are found.
  const output = join(packageOf(folder), '.cache/programs', relative(root, folder).replaceAll(/\W/g, '-'));
  mkdirSync(output, { recursive: true });
  writeJson(join(output, 'tsconfig.json'), {
    extends: join(root, 'tsconfig.json'),
    compilerOptions: {
      outDir: '.',
      noCheck: true,
      declaration: false,
      incremental: true,
      sourceMap: true,
      tsBuildInfoFile: 'build.tsbuildinfo',
    },
    files: [entry],
    include: [folder],
    exclude: [join(folder, '**/*.spec.ts')],
  });
  writeJson(join(output, 'package.json'), {
    name: JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).name,
    type: 'module',
    exports: { '.': './libs/caching/src/index.js', './*': './libs/caching/src/*/index.js' },
  });
  execFileSync(process.execPath, [join(root, 'node_modules/typescript/bin/tsc'), '-p', output], { stdio: 'inherit' });
  return join(output, relative(root, entry).replace(/\.ts$/, '.js'));
}

const entry = process.argv[2];
if (!entry || !existsSync(entry)) {
  console.error(`Usage: node scripts/run.js <entry.ts> [arguments]${entry ? `\nThere is no file ${entry}.` : ''}`);
  process.exit(2);
}
const program = compile(resolve(entry));
process.argv.splice(1, 2, program);
process.setSourceMapsEnabled(true);
await import(pathToFileURL(program).href);
