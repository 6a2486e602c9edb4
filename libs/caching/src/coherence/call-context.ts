import { AsyncLocalStorage, executionAsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import { promiseHooks } from 'node:v8';
import type { Caller, Check } from './flight.js';
import { type Enclosing, Overlap } from './overlap.js';
import type { Sources } from './sources.js';
import type { Transaction } from './transaction.js';

/** Where a call on a cache comes from. */
export interface Frame extends Caller {
  /** Some may have ended since. */
  readonly transactions: readonly Transaction[];
}

export const OUTSIDE: Frame = { run: undefined, tracks: false, transactions: [] };

/** Follows loaders and transactions through async calls. One serves the whole app. */
export class CallContext {
  private readonly storage: AsyncLocalStorage<Frame> = new AsyncLocalStorage();
  private users: number = 0;
  private scrutinies: number = 0;
  /** What `enter` has left to do once the code that is running now has returned, newest first. */
  private readonly cleanups: (() => void)[] = [];
  /** Set while the code that is running now is to leave a frame before it does anything new. */
  private leave: (() => void) | undefined;

  get current(): Frame | undefined {
    if (this.users === 0) return undefined;
    this.leave?.();
    return this.storage.getStore() ?? (this.scrutinies === 0 ? undefined : OUTSIDE);
  }

  /** Each must be followed by one `release`. */
  retain(): void {
    this.users++;
  }

  /** Before Node 24, a storage that is enabled slows every promise in the process. */
  release(): void {
    if (--this.users === 0) this.storage.disable();
  }

  run<T>(frame: Frame, work: () => T): T {
    return this.storage.run(frame, work);
  }

  outside<T>(work: () => T): T {
    return this.current ? this.run(OUTSIDE, work) : work();
  }

  /** Until it is undone, every caller has a frame. Only the hits of such callers are examined. */
  scrutinise(): () => void {
    this.retain();
    this.scrutinies++;
    return () => (this.scrutinies--, this.release());
  }

  untracked<T>(work: () => T): T {
    const { current } = this;
    return current ? this.run({ ...current, tracks: false }, work) : work();
  }

  /** Puts the code that is running now inside the frame, with all that it starts or awaits. */
  enter(frame: Frame): void {
    const [outer, resource] = [this.storage.getStore(), executionAsyncResource() as Record<symbol, unknown>];
    this.storage.enterWith(frame);
    // Before Node 24 the frame stays on what has called this code, such as a socket, whose next request would be inside.
    this.afterReturn(() => {
      if (types.isPromise(resource)) return;
      for (const key of Object.getOwnPropertySymbols(resource)) if (resource[key] === frame) resource[key] = outer;
    });
  }

  /**
   * `enter`, for only the function that awaits what `start` gives, and for those that await that function.
   * In `Promise.all([a(), b()])`, b runs on in the context that a has entered. It shows by making a promise of its own,
   * or by calling a cache, after a has begun to wait.
   */
  enterWhileAwaiting<T extends object>(frame: Frame, start: () => T): T {
    const outer = this.storage.getStore() ?? OUTSIDE;
    this.enter(frame);
    const started = start();
    const leave = (): void => {
      if (this.storage.getStore() === frame) this.storage.enterWith(outer);
    };
    const stopWatching = promiseHooks.onInit((_, parent?: object) => {
      if (parent === started) this.leave = leave;
      else if (!parent && this.leave === leave) leave();
    });
    this.afterReturn(() => {
      stopWatching();
      this.leave = undefined;
    });
    return started;
  }

  private afterReturn(cleanup: () => void): void {
    if (this.cleanups.unshift(cleanup) > 1) return;
    void Promise.resolve().then(() => this.cleanups.splice(0).forEach((each) => each()));
  }
}

/** Where a read in this frame is recorded. */
export function sourcesOf(frame: Frame | undefined): Sources | undefined {
  return frame?.tracks && !frame.run?.isComplete ? frame.run?.sources : undefined;
}

export function checkAround(frame: Frame | undefined): Check | undefined {
  return frame?.run?.isComplete ? undefined : frame?.run?.check;
}

/** Work that a transaction has not awaited is outside it once it has ended. */
export function openTransactionsOf(frame: Frame | undefined): Transaction[] {
  return frame?.transactions.filter(({ isOpen }) => isOpen) ?? [];
}

export function transactionOf(frame: Frame | undefined): Enclosing | undefined {
  if (!frame?.transactions.length) return undefined;
  const open = openTransactionsOf(frame);
  return open.length > 1 ? new Overlap(open) : open[0];
}
