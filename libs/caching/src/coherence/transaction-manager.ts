import type { Mark } from '../local/marks.js';
import type { PendingChanges } from '../store/entry-store.js';
import type { Intent } from '../store/intents.js';
import { type CallContext, type Frame, openTransactionsOf, OUTSIDE, transactionOf } from './call-context.js';
import type { Changes } from './changes.js';
import { Transaction } from './transaction.js';

/** A transaction that was begun by one call, and is ended by another. */
export interface TransactionHandle {
  /** Runs `work` inside it, and leaves the caller outside. */
  run<T>(work: () => T): T;
  /** Puts the function that awaits what `start` gives inside it, with those that await that function. */
  start<T extends object>(start: () => T): T;
  /** Puts the code that is using it inside. */
  enter(): void;
  /** Whether the calling code is inside it. */
  isAround(): boolean;
  /** Whether a source has seen it do nothing but read. */
  mayStoreLoads(): boolean;
  /** Turns the cache writes that wait for the commit into removals. */
  doubtWrites(): void;
  end(committed: boolean): Promise<void>;
}

/** Begins and ends an app's transactions, and puts calls inside them. */
export class TransactionManager implements PendingChanges {
  private readonly context: CallContext;
  private readonly opened: Set<Transaction> = new Set();

  constructor(
    private readonly changes: Changes,
    private readonly openIntent: () => Intent | undefined,
  ) {
    this.context = changes.context;
  }

  /** It counts as committed if `work` resolves. A nested call ends with the outermost. */
  async run<T>(work: () => T | PromiseLike<T>): Promise<T> {
    const outer = transactionOf(this.context.current);
    if (!outer) return this.runOutermost(work);
    try {
      return await work();
    } catch (error) {
      outer.doubtWrites();
      throw error;
    }
  }

  /** Code that gets inside it stays inside those that it is in already. */
  begin(isSql: boolean): TransactionHandle {
    const { context } = this;
    const transaction = this.open();
    if (isSql) transaction.sourceSees = 'nothing yet';
    return {
      run: (work) => context.run(this.frameFor(transaction), work),
      start: (start) => context.enterWhileAwaiting(this.frameFor(transaction), start),
      enter: () => {
        const { current } = context;
        if (!transaction.isOpen) return;
        if (current?.run?.isComplete === false) current.run.sources.keepPrivate(transaction);
        if (!current?.transactions.includes(transaction)) context.enter(this.frameFor(transaction));
      },
      isAround: () => openTransactionsOf(context.current).includes(transaction),
      mayStoreLoads: () => transaction.mayStoreLoads,
      doubtWrites: () => transaction.doubtWrites(),
      end: async (committed) => (transaction.isOpen ? this.end(transaction, committed) : undefined),
    };
  }

  /**
   * Call it ahead of `begin`, and undo it after the last. Before Node 24, all the awaits that start while the storage
   * is off resume in one context, so `begin` would put other callers inside too.
   */
  keepCallersApart(): () => void {
    const { context } = this;
    context.retain();
    context.run(OUTSIDE, () => {});
    return () => context.release();
  }

  /**
   * For a method that changes the source of some entries. The invalidations that `intend` makes are recorded before it
   * runs, and act once it has ended. `conclude` may write to those keys instead. The method itself is not put inside.
   */
  async around<T>(
    intend: () => Promise<unknown>,
    method: () => T | PromiseLike<T>,
    conclude?: (result: T) => Promise<unknown>,
  ): Promise<T> {
    const outers = openTransactionsOf(this.context.current);
    const own = outers.length === 0 ? this.open() : undefined;
    const inside = (work: () => Promise<unknown>): Promise<unknown> =>
      own ? this.context.run(this.frameFor(own), work) : work();
    const deferring = own ? [own] : outers;
    let isConcluded = false;
    try {
      for (const transaction of deferring) transaction.defers = true;
      const intended = inside(intend);
      for (const transaction of deferring) transaction.defers = false;
      await intended;
      const result = await method();
      if (conclude) isConcluded = (await inside(() => conclude(result))) === true;
      return result;
    } finally {
      // Even a method that failed may have committed. One that was handed a transaction may have entered it.
      const isEnclosed = !own || transactionOf(this.context.current) !== undefined;
      if (isEnclosed && !isConcluded) await intend().catch(() => undefined);
      if (own) await this.end(own, isConcluded);
    }
  }

  watchPending(): (marks: readonly Mark[]) => boolean {
    return (marks) => [...this.opened].some((transaction) => transaction.hasTouched(marks));
  }

  private async runOutermost<T>(work: () => T | PromiseLike<T>): Promise<T> {
    const transaction = this.open();
    let committed = false;
    try {
      // A query builder starts only when it is awaited, which has to happen inside too.
      const result = await this.context.run(this.frameFor(transaction), async () => work());
      committed = true;
      return result;
    } finally {
      await this.end(transaction, committed);
    }
  }

  private open(): Transaction {
    this.context.retain();
    const { log, joint } = this.changes;
    const transaction = new Transaction(log, joint.epoch, this.context.current?.run, this.openIntent);
    this.opened.add(transaction);
    return transaction;
  }

  private async end(transaction: Transaction, committed: boolean): Promise<void> {
    const ending = transaction.end(committed);
    this.context.release();
    await ending;
    this.opened.delete(transaction);
  }

  private frameFor(transaction: Transaction): Frame {
    const { current = OUTSIDE } = this.context;
    return { ...current, transactions: [...openTransactionsOf(current), transaction] };
  }
}
