import type { LoaderWatch } from '../coherence/loader-watch.js';
import type { Follower } from './follower.js';
import { intercept, type Undo } from './interception.js';
import { loadedModules } from './loaded-modules.js';

const CLASS_FILE = /[\\/]@mikro-orm[\\/]core[\\/]EntityManager\.js$/;

export interface Entity {
  readonly __helper?: { readonly __em?: Manager };
}

export interface ForkOptions {
  readonly clear?: boolean;
  readonly disableContextResolution?: boolean;
  readonly keepTransactionContext?: boolean;
}

export interface Manager {
  readonly driver: object;
  readonly config: { get(option: 'dataloader'): unknown };
  readonly global: boolean;
  getContext(validate?: boolean): Manager;
  getTransactionContext(): object | undefined;
  getUnitOfWork(useContext: false): { getIdentityMap(): Iterable<object>; persist(entity: object): void };
  fork(options?: ForkOptions): Manager;
}

export const WATCHED_METHODS = [
  'getContext',
  'fork',
  'flush',
  'clear',
  'create',
  'persist',
  'remove',
  'find',
  'findOne',
  'populate',
  'refresh',
  'assign',
  'merge',
  'lock',
] as const;

/** Only version 7 has `getDataLoader`. */
export type WatchedMethod = (typeof WATCHED_METHODS)[number] | 'getDataLoader';
export type ManagerInterceptor = (
  manager: Manager,
  name: WatchedMethod,
  args: unknown[],
  call: () => unknown,
) => unknown;

type ManagerClass = Record<WatchedMethod, (...args: unknown[]) => unknown> & Manager;

interface Watched {
  readonly byDriver: Map<object, ManagerInterceptor[]>;
  readonly undos: Undo[];
}

const classes: WeakMap<ManagerClass, Watched> = new WeakMap();

/**
 * Intercepts every entity manager of the ORM that `sample` is of. Only their class leads to forks that exist already. It
 * gets one layer however many ORMs share it, and those that are not followed pass through.
 */
export function interceptManagers(sample: Manager, follower: Follower, interceptor: ManagerInterceptor): void {
  const { driver } = sample;
  const prototype = Object.getPrototypeOf(sample) as ManagerClass;
  const { byDriver, undos } = classes.get(prototype) ?? watch(prototype);
  byDriver.set(driver, [...(byDriver.get(driver) ?? []), interceptor]);
  follower.onStop(() => {
    const others = byDriver.get(driver)!.filter((other) => other !== interceptor);
    if (others.length > 0) byDriver.set(driver, others);
    else byDriver.delete(driver);
    if (byDriver.size > 0) return;
    classes.delete(prototype);
    for (const undo of undos) undo();
  });
}

/** An ORM that is not followed may answer a loader from its identity map, with no query for a source to see. */
export function refuseOtherManagers(loaders: LoaderWatch, isFollowed: (driver: object) => boolean): Undo[] {
  return loadedModules<{ EntityManager: { prototype: Manager } }>(CLASS_FILE).map(({ EntityManager }) =>
    intercept(EntityManager.prototype, 'getContext', function (getContext, validate) {
      if (!isFollowed(this.driver))
        loaders.refuse('It used a MikroORM client that is not followed. Name it in the root option "clients".');
      return getContext(validate);
    }),
  );
}

function watch(prototype: ManagerClass): Watched {
  const byDriver = new Map<object, ManagerInterceptor[]>();
  const names = [...WATCHED_METHODS, 'getDataLoader' as const].filter((name) => name in prototype);
  const undos = names.map((name) =>
    intercept(prototype, name, function (original, ...args) {
      const interceptors = byDriver.get(this.driver);
      const callFrom = (index: number): unknown =>
        interceptors?.[index] ? interceptors[index](this, name, args, () => callFrom(index + 1)) : original(...args);
      return callFrom(0);
    }),
  );
  classes.set(prototype, { byDriver, undos });
  return { byDriver, undos };
}
