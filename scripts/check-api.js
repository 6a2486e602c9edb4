// Usage: node scripts/check-api.js [--update]
// Lists the public API with API Extractor, and compares the listing with the committed one or replaces that.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import ts from 'typescript';

const { name, exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const work = resolve('.cache/api');
const entry = join(work, 'entry.d.ts');
const LISTING = 'api/public-api.md';
const INTRODUCTION = `# The public API

Every export of \`${name}\`, with its signature. Each namespace lists the exports of the subpath of that name.
Any other declaration without \`export\` is part of a signature, and cannot be imported.
\`npm run update:api\` writes this page from the source.`;

/** One entry for all of `exports`, with a namespace for each subpath, so that a shared type is listed once. */
function writeDeclarations() {
  rmSync(work, { recursive: true, force: true });
  mkdirSync(work, { recursive: true });
  const flags = ['-p', 'libs/caching/tsconfig.lib.json', '--emitDeclarationOnly', '--outDir', join(work, 'dist/esm')];
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags], { stdio: 'inherit' });
  const lines = Object.entries(exports)
    .filter(([, target]) => target.import)
    .map(([path, target]) => `export *${path === '.' ? '' : ` as ${path.slice(2)}`} from '${target.import.default}';`);
  writeFileSync(entry, lines.join('\n'));
}

function extract() {
  const config = ExtractorConfig.prepare({
    configObject: {
      projectFolder: process.cwd(),
      mainEntryPointFilePath: entry,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { extends: './tsconfig.json', files: [entry], include: [] } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: work,
        reportTempFolder: work,
        includeForgottenExports: true,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: { 'ae-forgotten-export': { logLevel: 'none' } },
      },
    },
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve('package.json'),
  });
  const messageCallback = (message) => (message.handled = message.category === 'console');
  if (!Extractor.invoke(config, { localBuild: true, messageCallback }).succeeded) process.exit(1);
  const [, code] = /```ts\n(.*)```/s.exec(readFileSync(join(work, `${name}.api.md`), 'utf8'));
  // The report's comments say only which release tags and doc comments there are.
  return code.replaceAll(/^ *\/\/ .*\n/gm, '').trim();
}

function linesWithAny(code) {
  const file = ts.createSourceFile('api.ts', code, ts.ScriptTarget.Latest);
  const lines = [];
  const visit = (node) => {
    if (node.kind === ts.SyntaxKind.AnyKeyword) {
      lines.push(code.split('\n')[file.getLineAndCharacterOfPosition(node.end).line].trim());
    }
    ts.forEachChild(node, visit);
  };
  visit(file);
  return lines;
}

writeDeclarations();
const code = extract();
const fresh = process.argv.includes('--update') ? LISTING : join(work, 'public-api.md');
writeFileSync(fresh, `${INTRODUCTION}\n\n\`\`\`ts\n${code}\n\`\`\`\n`);

const problems = linesWithAny(code).map((line) => `The public API has an \`any\`: ${line}`);
const { status } = spawnSync('git', ['--no-pager', 'diff', '--no-index', LISTING, fresh], { stdio: 'inherit' });
if (status !== 0) problems.push(`The API differs from ${LISTING}. If that is meant, run: npm run update:api`);

for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exitCode = 1;
