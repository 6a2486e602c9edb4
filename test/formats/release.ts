import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import type * as Library from 'nestjs-coherent-cache';

const COMMITS = { '0.1.0': '2da621a', '0.2.0': '78823e3' };

/** The library as a release had it, from this repository's history. */
export function importRelease<Module = typeof Library>(
  release: keyof typeof COMMITS,
  entry = 'index.ts',
): Promise<Module> {
  const folder = resolve('.cache/releases', release);
  mkdirSync(folder, { recursive: true });
  const archive = execFileSync('git', ['archive', `${COMMITS[release]}:libs/caching/src`], { maxBuffer: 2 ** 26 });
  execFileSync('tar', ['-x', '-C', folder], { input: archive });
  return import(`${folder}/${entry}`);
}
