// Compiles every `ts` block of the Markdown pages as a module of its own, and follows their relative links.
// A block marked `ts methods` goes on with the last class before it on its page.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import GithubSlugger from 'github-slugger';
import MarkdownIt from 'markdown-it';
import ts from 'typescript';

const markdown = new MarkdownIt({ html: true });
const parse = (page) => markdown.parse(readFileSync(page, 'utf8'), {});
const pagesIn = (folder) => readdirSync(folder).flatMap((name) => (name.endsWith('.md') ? join(folder, name) : []));

/** The methods come first, to keep their line numbers, and the block that they continue comes last. */
function asMethodsOf([whole, ...earlier], methods) {
  const [, name] = [...whole.matchAll(/\bclass (\w+)/g)].at(-1);
  const mixins = [methods, ...earlier].map((body, index) => {
    const base = index < earlier.length ? `step${index + 1}()` : name;
    return `function step${index}() { class Step extends ${base} { ${body} } return Step; }`;
  });
  return [...mixins, whole].join('\n');
}

function examplesOf(page) {
  let blocks = [];
  return (
    parse(page)
      .filter(({ type, info }) => type === 'fence' && /^(ts|typescript)\b/i.test(info.trim()))
      // Blank lines in front give the code the line numbers that it has in the page.
      .map(({ info, content, map: [fence] }) => {
        const goesOn = /\bmethods\b/.test(info);
        const code = goesOn ? asMethodsOf(blocks, content) : content;
        blocks = goesOn ? blocks.toSpliced(1, 0, content) : [content];
        return [resolve(`${page}.${fence}.ts`), { page, code: '\n'.repeat(fence + 1) + code }];
      })
  );
}

function compile(examples) {
  const { config } = ts.readConfigFile('tsconfig.json', (path) => ts.sys.readFile(path));
  const options = {
    ...ts.parseJsonConfigFileContent(config, ts.sys, process.cwd()).options,
    moduleDetection: ts.ModuleDetectionKind.Force,
    // The guide imports the tracker's files.
    rootDirs: ['docs', 'apps/tracker/src'].map((folder) => resolve(folder)),
    noEmit: true,
    noImplicitOverride: false,
    declaration: false,
    noUnusedLocals: false,
    noUnusedParameters: false,
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => examples.get(resolve(path))?.code ?? ts.sys.readFile(path);
  const program = ts.createProgram([...examples.keys()], options, host);
  return [...examples].flatMap(([path, { page }]) => {
    const file = program.getSourceFile(path);
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map((error) => {
      const { line } = file.getLineAndCharacterOfPosition(error.start);
      return `${page}:${line + 1}: TS${error.code}: ${ts.flattenDiagnosticMessageText(error.messageText, '\n')}`;
    });
  });
}

function anchorsOf(page) {
  const slugger = new GithubSlugger();
  return parse(page)
    .filter((_, index, tokens) => tokens[index - 1]?.type === 'heading_open')
    .map(({ children }) => slugger.slug(children.map(({ content }) => content).join('')));
}

function targetsOf(token) {
  if (token.type.startsWith('html_'))
    return [...token.content.matchAll(/\b(?:href|src)="([^"]*)"/g)].map(([, url]) => url);
  return token.attrGet('href') ?? token.attrGet('src') ?? token.children?.flatMap(targetsOf) ?? [];
}

/** The line of a link is where its paragraph or table row starts. */
function relativeLinksOf(page) {
  let line = 1;
  return parse(page).flatMap((token) => {
    if (token.map) line = token.map[0] + 1;
    return [targetsOf(token)].flat().flatMap((target) => (URL.canParse(target) ? [] : { page, line, target }));
  });
}

function follow({ page, line, target }) {
  const [path, anchor] = target.split('#').map(decodeURIComponent);
  const file = path ? join(dirname(page), path) : page;
  if (!existsSync(file)) return `${page}:${line}: there is no file ${file}`;
  if (anchor && file.endsWith('.md') && !anchorsOf(file).includes(anchor)) {
    return `${page}:${line}: ${file} has no heading #${anchor}`;
  }
  return [];
}

const pages = ['.', 'docs'].flatMap(pagesIn);
const examples = new Map(pages.flatMap(examplesOf));
const links = pages.flatMap(relativeLinksOf);
const problems = [...compile(examples), ...links.flatMap(follow)];

for (const problem of problems) console.error(problem);
console.log(`${pages.length} pages, ${examples.size} examples, ${links.length} links, ${problems.length} problems.`);
if (problems.length > 0) process.exitCode = 1;
