import { once } from 'node:events';
import { type Cache, getCacheToken } from 'nestjs-coherent-cache';
import { start } from './start.js';

/** Uses a cache, waits for its test to set up a fault, and ends in the given way. It never calls `process.exit`. */
export async function lifecycle(redis: string, ending: string): Promise<void> {
  const useFactory = async (items: Cache): Promise<object> => {
    await items.getOrAdd('k', () => 1);
    const alive = setInterval(() => {}, 1000);
    const signalled = once(process, 'SIGUSR2');
    console.log('waiting');
    await signalled;
    clearInterval(alive);
    void items.set('k', 2);
    if (ending === 'provider') throw new Error('a provider failed');
    return { onModuleInit: () => (ending === 'hook' ? Promise.reject(new Error('a hook failed')) : undefined) };
  };
  try {
    const app = await start({ redis }, [{ provide: 'user', inject: [getCacheToken('items')], useFactory }]);
    await app.close();
    console.log('closed');
  } catch (error) {
    console.log((error as Error).message);
  }
}
