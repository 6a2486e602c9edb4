import { type CallContext, type Frame, openTransactionsOf } from './call-context.js';
import type { SourceMarks } from './source-marks.js';
import type { Transaction } from './transaction.js';
import type { TransactionHandle, TransactionManager } from './transaction-manager.js';

/** A transaction as a source sees it, on one connection. It is also the app's transaction, or begins one. */
export class SourceTransaction {
  private transaction: Transaction | undefined;
  private handle: TransactionHandle | undefined;
  private trust: (() => void)[] | undefined;

  constructor(
    private readonly manager: TransactionManager,
    private readonly context: CallContext,
  ) {}

  /** Around the statement that begins it. Unless a followed client has done so, it puts the caller inside. */
  begin<T extends object>(send: () => T): T {
    const claimAndSend = (): T => {
      this.transaction = openTransactionsOf(this.context.current).at(-1) as Transaction;
      this.transaction.sourceSees = 'only reads';
      return send();
    };
    if (openTransactionsOf(this.context.current).at(-1)?.sourceSees === 'nothing yet') return claimAndSend();
    return (this.handle = this.manager.begin(true)).start(claimAndSend);
  }

  /**
   * Hides the entries of these sources from the writer. If the statement came from outside the transaction's context,
   * nothing tells the writer from other callers, so they are hidden from all, and it gives `false`.
   */
  wrote(writer: Frame | undefined, sources: readonly SourceMarks[]): boolean {
    const { transaction } = this;
    if (transaction) transaction.sourceSees = 'writes';
    const isInside = transaction !== undefined && openTransactionsOf(writer).includes(transaction);
    if (isInside) for (const { whole } of sources) transaction.touch(whole);
    else this.trust ??= sources.map((source) => source.distrust());
    return isInside;
  }

  /** A savepoint has been rolled back. */
  doubtWrites(): void {
    this.transaction?.doubtWrites();
  }

  async end(committed: boolean): Promise<void> {
    for (const trust of this.trust?.splice(0) ?? []) trust();
    await this.handle?.end(committed);
  }
}
