import type { TransactionHandle } from '../coherence/transaction-manager.js';

const ROLLBACK = /^\s*(?:rollback|abort)\b/i;
const ROLLBACK_TO_SAVEPOINT = /^\s*rollback\s+(?:work\s+|transaction\s+)?to\b/i;

/**
 * One transaction of a client. Its statements are watched because the client's word on the outcome is not enough: once
 * a statement has failed, PostgreSQL answers COMMIT by rolling back, and clients report that as a success.
 */
export class FollowedTransaction {
  private canCommit: boolean = true;
  private ending: Promise<void> | undefined;

  constructor(private readonly handle: TransactionHandle) {}

  /** Whether the calling code is inside it. */
  get isAround(): boolean {
    return this.handle.isAround();
  }

  get mayStoreLoads(): boolean {
    return this.handle.mayStoreLoads();
  }

  get isOpen(): boolean {
    return this.ending === undefined;
  }

  /** For code that uses the transaction and did not begin it, such as the caller of a helper that did. */
  enter(): void {
    this.handle.enter();
  }

  watchStatement<T>(sql: unknown, result: Promise<T>): Promise<T> {
    this.sent(sql);
    return onFailure(result, () => this.failed());
  }

  /** For a client that makes savepoints without a statement that can be watched. */
  watchSavepoint<T>(result: Promise<T>): Promise<T> {
    return onFailure(result, () => this.savepointRolledBack());
  }

  sent(sql: unknown): void {
    if (typeof sql !== 'string' || !ROLLBACK.test(sql)) return;
    // Going back to a savepoint is how a transaction recovers from a failed statement.
    this.canCommit = ROLLBACK_TO_SAVEPOINT.test(sql);
    this.handle.doubtWrites();
  }

  savepointRolledBack(): void {
    this.handle.doubtWrites();
  }

  /** The database may roll back, whatever the client says. */
  failed(): void {
    this.canCommit = false;
  }

  /** The first call decides. */
  end(committed: boolean): Promise<void> {
    return (this.ending ??= this.handle.end(committed && this.canCommit));
  }

  endOnFailure<T>(step: Promise<T>): Promise<T> {
    return onFailure(step, () => this.end(false));
  }

  /** Ends the transaction as `commit` settles. The result waits for that, so its reader finds the caches up to date. */
  async endWith<T>(commit: Promise<T>): Promise<T> {
    const result = await this.endOnFailure(commit);
    await this.end(true);
    return result;
  }
}

async function onFailure<T>(result: Promise<T>, react: () => unknown): Promise<T> {
  try {
    return await result;
  } catch (error) {
    await react();
    throw error;
  }
}
