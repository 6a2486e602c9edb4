import { AsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import type { LoaderWatch } from '../coherence/loader-watch.js';
import type { TransactionManager } from '../coherence/transaction-manager.js';
import { FollowedTransaction } from './followed-transaction.js';
import { intercept, type Interceptor, type Undo, type WithMethod } from './interception.js';

/** How to follow the clients of one database library. */
export interface Library<Source extends object = object> {
  /** The object that opens the transactions of `client`, if `client` is of this library. Clients may share one. */
  sourceOf(client: object): Source | undefined;
  /** Whether each of its transactions is one call with a callback, so that it needs only `Follower.run`. */
  readonly hasOnlyCallbacks?: boolean;
  /** For a library that speaks SQL: its name, and how to send a query that reads nothing. */
  readonly sql?: { readonly name: string; ping(source: Source): PromiseLike<unknown> };
  follow(source: Source, follower: Follower): void;
  /** For replicas that only `client` knows of, and its source does not. */
  followReplicas?(client: object, follower: Follower): void;
}

/** Reports the transactions of one client to one manager, until it is stopped. */
export class Follower {
  private readonly undos: Undo[] = [];
  private readonly seen: WeakSet<object> = new WeakSet();
  private isStopped: boolean = false;

  constructor(
    private readonly manager: TransactionManager,
    readonly loaders: LoaderWatch,
    readonly library: Library,
  ) {
    if (!library.hasOnlyCallbacks) this.undos.push(manager.keepCallersApart());
  }

  intercept<Target extends WithMethod<Name>, Name extends string>(
    target: Target,
    name: Name,
    interceptor: Interceptor<Target, Name>,
  ): void {
    this.undos.push(intercept(target, name, interceptor));
  }

  /** For objects that a client makes without end. Nothing here holds on to them, so each undoes itself on its next call. */
  interceptWeakly<Target extends WithMethod<Name>, Name extends string>(
    target: Target,
    name: Name,
    interceptor: Interceptor<Target, Name>,
  ): void {
    const undo = intercept(target, name, (original, ...args) => {
      if (!this.isStopped) return interceptor.call(target, original, ...args);
      undo();
      return original(...args) as ReturnType<Target[Name]>;
    });
  }

  /** Whether this is the first time that it is asked about `part`. */
  isNew(part: object): boolean {
    if (this.seen.has(part)) return false;
    this.seen.add(part);
    return true;
  }

  /** For a read that cannot be sent to the primary. An interceptor. */
  readonly readingReplica = <Args extends unknown[], Result>(
    read: (...args: Args) => Result,
    ...args: Args
  ): Result => {
    this.loaders.refuse('It read from a replica, which may be behind. Read from the primary in a loader.');
    return read(...args);
  };

  /** `work` is a client's whole call, from BEGIN to COMMIT. */
  run<T>(work: (transaction: FollowedTransaction) => Promise<T>): Promise<T> {
    return this.within((transaction) => transaction.endWith(new Promise<T>((resolve) => resolve(work(transaction)))));
  }

  /** Runs `work` inside a new transaction, which it has to end. The caller stays outside. */
  within<T>(work: (transaction: FollowedTransaction) => T): T {
    const handle = this.manager.begin(this.library.sql !== undefined);
    return handle.run(() => work(new FollowedTransaction(handle)));
  }

  /** For a transaction without a callback. The caller that awaits its start is inside from then on. */
  begin<T>(start: (transaction: FollowedTransaction) => Promise<T>): Promise<T> {
    const handle = this.manager.begin(this.library.sql !== undefined);
    return handle.start(() => start(new FollowedTransaction(handle)));
  }

  onStop(undo: Undo): void {
    this.undos.push(undo);
  }

  stop(): void {
    this.isStopped = true;
    for (const undo of this.undos.splice(0)) undo();
  }
}

/** Keeps the caller outside a transaction that `work` begins. */
export function inOwnContext<T>(work: () => T): T {
  return new AsyncResource('CacheTransaction').runInAsyncScope(work);
}

/** What an object keeps under this name, found with no getter or trap run. */
export function ownValue(holder: unknown, name: string): unknown {
  if (Object(holder) !== holder || types.isProxy(holder)) return undefined;
  return Object.getOwnPropertyDescriptor(holder, name)?.value;
}

export function hasOwnValues(holder: unknown, ...names: string[]): boolean {
  return names.every((name) => ownValue(holder, name) !== undefined);
}

export function hasMethods(value: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof (value as Record<string, unknown> | undefined)?.[name] === 'function');
}
