import { type Cache, getCacheToken } from 'nestjs-coherent-cache';
import { cachingImports, openApp } from '../app.js';
import type { Servers } from '../contestants/contestant.js';

/** Starts an app with three topics, each of which guards an L1 entry, and leaves it alone. */
export async function startIdleApp(servers: Servers): Promise<void> {
  const names = ['products', 'prices', 'users'];
  const app = await openApp({
    imports: cachingImports(servers, ...names.map((name) => ({ name, policy: { topic: name } }))),
  });
  for (const name of names) {
    if (!(await app.get<Cache>(getCacheToken(name)).set('key', 1))) throw new Error('Redis did not confirm a write.');
  }
}
