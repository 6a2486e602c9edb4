import type { LoaderWatch, Recording } from '../coherence/loader-watch.js';
import { hasMethods } from './follower.js';
import { expectInsides, intercept, type Undo } from './interception.js';
import { loadedModules } from './loaded-modules.js';

const MAIN_FILE = /[\\/]node_modules[\\/]dataloader[\\/]index\.js$/;

interface DataLoader {
  readonly _batch: { readonly keys: unknown[] };
  readonly _cacheMap: { get(key: unknown): object | undefined } | null;
  _cacheKeyFn(key: unknown): unknown;
  _batchLoadFn(keys: unknown[]): Promise<unknown>;
  load(key: unknown): Promise<unknown>;
}

type DataLoaderClass = { new (load: () => void): object; readonly prototype: DataLoader };

/** Apps make their DataLoaders for each request, so the class is followed: each copy that the process has loaded. */
export function loadedDataLoaders(): DataLoaderClass[] {
  return loadedModules(MAIN_FILE);
}

export function isDataLoaderClass(client: unknown): client is DataLoaderClass {
  return typeof client === 'function' && hasMethods(client.prototype, 'load', 'loadMany', 'prime', 'clearAll');
}

/** A batch runs in the context of its first caller, and is remembered. So it is recorded, for each loader that it answers. */
export function followDataLoader(type: DataLoaderClass, loaders: LoaderWatch): Undo {
  expectInsides(new type(() => {}), '_batchLoadFn', '_cacheKeyFn', '_batch', '_cacheMap');

  /** By a batch's list of keys, and by each promise that it answers. */
  const recordings = new WeakMap<object, Recording>();
  const watched = new WeakSet<DataLoader>();

  const recordBatches = (instance: DataLoader): void => {
    loaders.remember();
    watched.add(instance);
    intercept(instance, '_batchLoadFn', (fetch, keys) => {
      const recording = recordings.get(keys);
      if (!recording) return fetch(keys);
      const end = (): void => recording.end();
      try {
        // A query builder starts only when it is awaited, which has to happen inside too.
        const rows = recording.run(() => startNow(fetch(keys)));
        void Promise.resolve(rows).then(end, end);
        return rows;
      } catch (error) {
        end();
        throw error;
      }
    });
  };

  return intercept(type.prototype, 'load', function (load, key) {
    if (key === null || key === undefined) return load(key);
    if (!watched.has(this)) recordBatches(this);
    const remembered = this._cacheMap?.get(this._cacheKeyFn(key));
    const answer = load(key);
    const { keys } = this._batch;
    const recording = remembered ? recordings.get(remembered) : (recordings.get(keys) ?? loaders.record(true));
    if (recording && !remembered) recordings.set(keys, recording).set(answer, recording);
    if (!recording) loaders.refuse('DataLoader answered it with a primed value, and nothing says how old that is.');
    return recording && loaders.isRecording ? answer.finally(recording.useInLoader()) : answer;
  });
}

/** What is no promise stays as it is, for DataLoader to complain of. */
function startNow(rows: Promise<unknown>): Promise<unknown> {
  return hasMethods(rows, 'then') ? Promise.resolve(rows) : rows;
}
