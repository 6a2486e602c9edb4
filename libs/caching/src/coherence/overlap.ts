import type { Invalidation, Mark } from '../local/marks.js';
import type { Tokens } from '../store/entry-store.js';
import type { Participant, WritableParticipant } from './effects.js';
import type { HeldWrite } from './held-writes.js';
import { Transaction } from './transaction.js';

/** What a call on a cache needs of the transaction, or transactions, that it is inside. */
export type Enclosing = Pick<
  Transaction,
  'hasEffects' | 'mayStoreLoads' | 'hasTouched' | 'invalidate' | 'hold' | 'holdsWriteOf' | 'doubtWrites'
>;

/**
 * Independent transactions that one caller has open, as on two connections. Nothing says which of them a change to a
 * cache belongs to, so it belongs to each.
 */
export class Overlap implements Enclosing {
  constructor(private readonly transactions: readonly Transaction[]) {}

  get hasEffects(): boolean {
    return this.transactions.some(({ hasEffects }) => hasEffects);
  }

  get mayStoreLoads(): boolean {
    return this.transactions.every(({ mayStoreLoads }) => mayStoreLoads);
  }

  hasTouched(marks: readonly Mark[]): boolean {
    return this.transactions.some((transaction) => transaction.hasTouched(marks));
  }

  invalidate(cache: Participant, type: Invalidation, subject: string): Promise<boolean> {
    return this.inEach((transaction) => transaction.invalidate(cache, type, subject));
  }

  /** The last to commit stores the write. Each one before it removes the old value. */
  hold(cache: WritableParticipant, id: string, write: HeldWrite): Promise<boolean> {
    let uncommitted = this.transactions.length;
    const removeOld =
      write.inPlace?.forgo ?? ((): Promise<unknown> => Transaction.applyFor(this.transactions, cache, 'key', id));
    const store = (tokens: Tokens): Promise<unknown> => (--uncommitted === 0 ? write.store(tokens) : removeOld());
    return this.inEach((transaction) => transaction.hold(cache, id, { ...write, store }));
  }

  holdsWriteOf(cache: Participant, id: string): boolean {
    return this.transactions.some((transaction) => transaction.holdsWriteOf(cache, id));
  }

  doubtWrites(): void {
    for (const transaction of this.transactions) transaction.doubtWrites();
  }

  private async inEach(change: (transaction: Transaction) => Promise<boolean>): Promise<boolean> {
    return (await Promise.all(this.transactions.map(change))).every(Boolean);
  }
}
