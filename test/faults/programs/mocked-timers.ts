// A program apart from main.ts, since it chooses when the library is loaded.
import { mock } from 'node:test';

const [redis, when] = process.argv.slice(2);

function fakeAt(moment: string): void {
  if (moment === when) mock.timers.enable();
}

async function useCache(): Promise<string> {
  fakeAt('before the import');
  const { createCaching } = await import('nestjs-coherent-cache/standalone');
  fakeAt('before start-up');
  const caching = createCaching({ appName: 'shop', redis });
  const rows = caching.get<number>('rows');
  await rows.set('first', 0);
  fakeAt('after start-up');
  const keys = Array.from({ length: 3000 }, (_, key) => key);
  await Promise.all(keys.map((key) => rows.getOrAdd(key, () => key)));
  const isRight = (await rows.get(2999)) === 2999 && (await rows.remove(1));
  await caching.close();
  return isRight ? 'works' : 'is wrong';
}

console.log(`outcome ${await useCache().catch(String)}`);
