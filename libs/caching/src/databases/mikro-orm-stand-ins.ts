import type { LoaderWatch } from '../coherence/loader-watch.js';
import { copyManagers, hasUnflushedChanges } from '../values/adapters/mikro-orm.js';
import type { FollowedTransaction } from './followed-transaction.js';
import type { Entity, ForkOptions, Manager, WatchedMethod } from './mikro-orm-managers.js';

const WRITES: readonly WatchedMethod[] = ['create', 'persist', 'remove', 'flush'];

/** What one loader has of one ORM. */
interface Load {
  /** The managers that were forked inside it, and so remember nothing from before it. */
  readonly own: WeakSet<Manager>;
  readonly standIns: Map<Manager, Manager>;
  /** It needs the managers of its caller themselves, and is not cached. */
  isRefused: boolean;
}

/**
 * Keeps identity maps out of loaders. Each call on an entity manager begins by asking `getContext` for the manager to
 * use. Inside a loader the answer is a stand-in: a fork with the same filters and schema, which remembers nothing.
 */
export class StandIns {
  private readonly loads: WeakMap<object, Load> = new WeakMap();
  /** The stand-ins of a request's manager, whose entities the request may go on to change. */
  private readonly lent: WeakMap<Manager, Set<Manager>> = new WeakMap();
  private isPassingThrough: boolean = false;

  constructor(
    private readonly loaders: LoaderWatch,
    private readonly openTransactionOf: (context: object) => FollowedTransaction | undefined,
  ) {}

  intercept(manager: Manager, name: WatchedMethod, args: unknown[], call: () => unknown): unknown {
    if (this.isPassingThrough) return call();
    const load = this.currentLoad();
    if (name === 'getContext') return load ? this.managerFor(load, manager, call() as Manager) : call();
    if (name === 'fork') return this.fork(load, manager, args[0] as ForkOptions | undefined);
    if (load && !load.isRefused) this.refuseUnlessStandInWillDo(load, manager, name, args);
    if (name === 'flush') this.takeOverChanges(load, manager.getContext(false));
    if (name === 'clear') this.lent.delete(manager.getContext(false));
    return call();
  }

  private currentLoad(): Load | undefined {
    const loader = this.loaders.current;
    if (loader && !this.loads.has(loader))
      this.loads.set(loader, { own: new WeakSet(), standIns: new Map(), isRefused: false });
    return loader && this.loads.get(loader);
  }

  private managerFor(load: Load, called: Manager, manager: Manager): Manager {
    if (load.isRefused || !isForeign(load, manager)) return manager;
    const context = this.passingThrough(() => manager.getTransactionContext());
    if (context) {
      const transaction = this.openTransactionOf(context);
      if (transaction) transaction.enter();
      else this.refuse(load, 'used a transaction that has ended, or is not followed');
      // What the loader reads is then private to the transaction, so its identity map does no harm.
      if (!transaction?.mayStoreLoads) return manager;
    }
    const options = { disableContextResolution: true, keepTransactionContext: true };
    const standIn = load.standIns.get(manager) ?? this.fork(load, manager, options);
    load.standIns.set(manager, standIn);
    // One that no context has led to may live as long as the app, and would gather stand-ins without end.
    if (manager !== called || context) this.lent.set(manager, (this.lent.get(manager) ?? new Set()).add(standIn));
    return standIn;
  }

  private fork(load: Load | undefined, manager: Manager, options: ForkOptions = {}): Manager {
    const source = options.disableContextResolution ? manager : manager.getContext(false);
    const fork = this.passingThrough(() => source.fork({ ...options, disableContextResolution: true }));
    load?.own.add(fork);
    if (options.clear !== false) return fork;
    if (load && options.disableContextResolution && isForeign(load, source))
      this.refuse(load, "copied its caller's identity map");
    const lent = this.lent.get(source);
    if (lent) this.lent.set(fork, new Set(lent));
    return fork;
  }

  private refuseUnlessStandInWillDo(load: Load, called: Manager, name: WatchedMethod, args: unknown[]): void {
    const [manager, context] = this.passingThrough(
      () => [called.getContext(false), called.getTransactionContext()] as const,
    );
    if ((context && !this.openTransactionOf(context)?.mayStoreLoads) || !isForeign(load, manager)) return;
    if (WRITES.includes(name)) this.refuse(load, "wrote through its caller's entity manager");
    else if (isBatch(called, manager, name, args) || args.flat().some((arg) => isEntityOfCaller(load, arg)))
      this.refuse(load, 'used an entity that was loaded outside it');
  }

  private refuse(load: Load, deed: string): void {
    load.isRefused = true;
    this.loaders.refuse(
      `It ${deed}, so MikroORM may have answered from memory. Give the loader an em.fork() of its own, and IDs in place of entities.`,
    );
  }

  /** A flush writes the changes to entities that its manager would have had, but for its stand-ins. */
  private takeOverChanges(load: Load | undefined, manager: Manager): void {
    for (const standIn of [...(this.lent.get(manager) ?? []), load?.standIns.get(manager)]) {
      for (const entity of standIn?.getUnitOfWork(false).getIdentityMap() ?? []) {
        if (hasUnflushedChanges(entity)) manager.getUnitOfWork(false).persist(entity);
      }
    }
  }

  private passingThrough<T>(work: () => T): T {
    this.isPassingThrough = true;
    try {
      return work();
    } finally {
      this.isPassingThrough = false;
    }
  }
}

function isForeign(load: Load, manager: Manager): boolean {
  return !load.own.has(manager) && !copyManagers.has(manager);
}

function isEntityOfCaller(load: Load, value: unknown): boolean {
  const manager = (value as Entity | null | undefined)?.__helper?.__em;
  return manager !== undefined && isForeign(load, manager);
}

/** MikroORM's dataloaders fill in references and collections through the identity map of the manager that has them. */
function isBatch(called: Manager, manager: Manager, name: WatchedMethod, args: unknown[]): boolean {
  if (name !== 'find') return name === 'getDataLoader';
  const { dataloader = manager.config.get('dataloader') } = (args[2] ?? {}) as { dataloader?: unknown };
  return Boolean(dataloader) && called === manager && !manager.global;
}
