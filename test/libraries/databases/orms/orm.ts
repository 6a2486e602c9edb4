import type { AppOptions, TestApp } from '../../../rig/index.js';

export type Isolation = 'READ COMMITTED' | 'REPEATABLE READ';

/** What a test does inside a transaction, through the ORM's own calls. */
export interface Transaction {
  price(id: number): Promise<number>;
  setPrice(id: number, price: number): Promise<unknown>;
  execute(sql: string): Promise<unknown>;
  savepoint(work: (savepoint: Transaction) => Promise<unknown>): Promise<unknown>;
}

/** One way to write a transaction. It commits if `work` resolves. */
export type Form = (
  client: any,
  work: (transaction: Transaction) => Promise<unknown>,
  isolation: Isolation,
  app: TestApp,
) => PromiseLike<unknown>;

export interface Orm {
  /** `module` makes the client a part of the app. Without it, the app calls `followTransactions`. */
  connect(url: string, poolSize: number): Promise<{ client: any; module?: AppOptions; close?(): unknown }>;
  readonly forms: Record<string, Form>;
}

/** The usual shape of code that has begun a transaction itself. */
export async function finish(work: () => Promise<unknown>, commit: () => unknown, rollBack: () => unknown) {
  let result;
  try {
    result = await work();
  } catch (error) {
    await rollBack();
    throw error;
  }
  await commit();
  return result;
}

export async function savepointAsSql(transaction: Transaction, work: (savepoint: Transaction) => Promise<unknown>) {
  await transaction.execute('savepoint mine');
  return finish(
    () => work(transaction),
    () => transaction.execute('release savepoint mine'),
    () => transaction.execute('rollback to savepoint mine'),
  );
}
