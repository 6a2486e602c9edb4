import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { hash } from 'node:crypto';
import { isListening } from './property-reads.js';

export type Storage = AsyncLocalStorage<unknown>;
type Listener = (storage: Storage, store: unknown) => void;

/** How many callers of `getStore` it takes to tell apart two storages behind one wrapper. */
const FRAMES = 4;

const listeners = new AsyncLocalStorage<Listener>();
let getStore: (this: Storage) => unknown;
let watches = 0;

/** Reports each store that a handler takes from the async context that it began in, where middleware may have put it. */
export class ContextWatch {
  private readonly beginning: AsyncResource = new AsyncResource('CachedRoute');
  private isOver: boolean = false;
  private readonly report: Listener = (storage, store) => {
    if (!this.isOver && Object.is(store, this.beginning.runInAsyncScope(getStore, storage)))
      this.listener(storage, store);
  };

  constructor(private readonly listener: Listener) {
    if (watches++ > 0) return;
    getStore = Reflect.get(AsyncLocalStorage.prototype, 'getStore');
    AsyncLocalStorage.prototype.getStore = reportingGetStore;
  }

  run<T>(work: () => T): T {
    return listeners.run(this.report, work);
  }

  /** Whether the caller is part of the work that `run` was given. */
  get isInside(): boolean {
    return getStore.call(listeners) === this.report;
  }

  /** Before Node 24, a storage that is enabled slows every promise in the process. */
  end(): void {
    this.isOver = true;
    if (--watches > 0) return;
    AsyncLocalStorage.prototype.getStore = getStore;
    listeners.disable();
  }
}

/** A storage has no name that replicas could agree on, so one route's are named after the code that first read them. */
export class StorageNames {
  private readonly storages: Map<string, Storage> = new Map();
  private readonly names: WeakMap<Storage, string> = new WeakMap();

  find(name: string): Storage | undefined {
    return this.storages.get(name);
  }

  /** For a listener to call. `undefined` if another storage has the name. */
  nameOf(storage: Storage): string | undefined {
    if (this.names.has(storage)) return this.names.get(storage);
    const trace = { stack: '' };
    Error.captureStackTrace(trace, reportingGetStore);
    const name = hash('sha256', trace.stack.split('\n', FRAMES + 1).join(), 'base64url').slice(0, 12);
    if (this.storages.has(name)) return undefined;
    this.storages.set(name, storage);
    this.names.set(storage, name);
    return name;
  }
}

function reportingGetStore(this: Storage): unknown {
  const store = getStore.call(this);
  if (this !== listeners && isListening()) (getStore.call(listeners) as Listener | undefined)?.(this, store);
  return store;
}
