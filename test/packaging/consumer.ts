import { execFile } from 'node:child_process';
import { cp, readFile, symlink, writeFile } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { scratchFolder } from '../rig/index.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const manifest = JSON.parse(await readFile(join(root, 'package.json'), 'utf8'));

/** Gives all that the program printed, and fails with it unless the program exits with 0 by itself. */
export function run(cwd: string, command: string, args: string[], env: NodeJS.ProcessEnv = {}) {
  return new Promise<string>((resolve, reject) => {
    const options = { cwd, env: { ...process.env, FORCE_COLOR: '0', ...env }, timeout: 540_000 };
    execFile(command, args, options, (error, stdout, stderr) => {
      if (error) reject(new Error(`${command} ${args.join(' ')} failed:\n${stdout}${stderr}`));
      else resolve(stdout + stderr);
    });
  });
}

/** Packs a copy of the work tree, so that no build lands in the checkout and no old one gets into the tarball. */
export async function packTarball() {
  const copy = await scratchFolder();
  const listing = await run(root, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  const files = listing.split('\0').filter((file) => file && existsSync(join(root, file)));
  for (const file of files) await cp(join(root, file), join(copy, file));
  await symlink(join(root, 'node_modules'), join(copy, 'node_modules'));
  await run(copy, 'npm', ['pack']);
  return join(copy, `${manifest.name}-${manifest.version}.tgz`);
}

export async function cloneHead() {
  const clone = await scratchFolder();
  await run(root, 'git', ['clone', '--quiet', root, clone]);
  return `git+${pathToFileURL(clone).href}`;
}

/** The ranges that this repository develops against. */
export function ownRanges(...names: string[]) {
  return Object.fromEntries(names.map((name) => [name, manifest.devDependencies[name] as string]));
}

/** Copies the app outside the checkout, and installs the package there from `source`, as a user would. */
export async function installApp(source: string, appManifest: object) {
  const folder = await scratchFolder();
  await cp(join(root, 'test/packaging/app'), folder, { recursive: true });
  await writeFile(join(folder, 'package.json'), JSON.stringify({ private: true, ...appManifest }));
  await run(folder, 'npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', source]);
  return folder;
}
