import { createRequire } from 'node:module';
import { join } from 'node:path';

/** The exports of each copy of a CommonJS module that the process has loaded. */
export function loadedModules<Exports>(file: RegExp): Exports[] {
  const { cache } = createRequire(join(process.cwd(), 'index.js'));
  return Object.keys(cache).flatMap((path) => (file.test(path) ? (cache[path]?.exports as Exports) : []));
}
