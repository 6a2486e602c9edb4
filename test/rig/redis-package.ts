import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);
const PACKAGES = ['redis-server', 'redis-tools', 'libjemalloc2', 'liblzf1', 'libatomic1'];
const FOLDER = '.cache/redis';

export function isRedisUnpacked(): boolean {
  return existsSync(FOLDER);
}

/** Unpacks the distribution's Redis into `.cache/redis`, once. Needs no root, and installs nothing. */
export async function unpackRedis(): Promise<{ binary: string; env: NodeJS.ProcessEnv }> {
  const root = resolve(FOLDER);
  if (!existsSync(root)) await download(root);
  const libraries = join(root, 'usr/lib');
  const folders = (await readdir(libraries)).map((name) => join(libraries, name));
  return { binary: join(root, 'usr/bin/redis-server'), env: { LD_LIBRARY_PATH: folders.join(':') } };
}

async function download(root: string): Promise<void> {
  await mkdir(dirname(root), { recursive: true });
  const cwd = await mkdtemp(`${root}-`);
  try {
    await mkdir(join(cwd, 'lists/partial'), { recursive: true });
    const apt = ['-o', `Dir::State::Lists=${cwd}/lists`, '-o', `Dir::Cache=${cwd}`];
    await run('apt-get', [...apt, 'update'], { cwd });
    await run('apt-get', [...apt, 'download', ...PACKAGES], { cwd });
    for (const file of await readdir(cwd)) {
      if (file.endsWith('.deb')) await run('dpkg', ['-x', file, 'root'], { cwd });
    }
    // Parallel workers each unpack their own copy. The rename is atomic, and the first one wins.
    await rename(join(cwd, 'root'), root);
  } catch (error) {
    if (!existsSync(root)) throw error;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
