import { hasMethods, type Library } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { intercept } from './interception.js';

type Work = (transaction: Transaction) => unknown;

interface Options {
  readonly transaction?: Transaction | null;
}

interface Sequelize {
  transaction(options?: Options | Work, work?: Work): Promise<unknown>;
  query(sql: unknown, options?: Options): Promise<unknown>;
}

interface Transaction {
  /** Of a savepoint. */
  readonly parent?: Transaction;
  commit(): Promise<void>;
  rollback(): Promise<void>;
}

export const sequelize: Library<Sequelize> = {
  sourceOf: (client) =>
    hasMethods(client, 'transaction', 'query', 'getQueryInterface') ? (client as Sequelize) : undefined,
  follow(client, follower) {
    const watched = new WeakMap<Transaction, FollowedTransaction>();

    const runManaged = (start: (work: Work) => Promise<unknown>, work: Work): Promise<unknown> =>
      follower.run((followed) =>
        start((transaction) => {
          watched.set(transaction, followed);
          return work(transaction);
        }),
      );

    const beginUnmanaged = (start: () => Promise<unknown>): Promise<Transaction> =>
      follower.begin(async (followed) => {
        const transaction = (await followed.endOnFailure(start())) as Transaction;
        watched.set(transaction, followed);
        intercept(transaction, 'commit', (commit) => followed.endWith(commit()));
        intercept(transaction, 'rollback', (rollBack) => rollBack().finally(() => followed.end(false)));
        return transaction;
      });

    follower.intercept(client, 'transaction', (start, options, work) => {
      if (typeof options === 'function') return runManaged(start, options);
      // A savepoint, whose statements say what becomes of it.
      if (options?.transaction) return start(options, work);
      return work ? runManaged((inner) => start(options, inner), work) : beginUnmanaged(() => start(options));
    });

    follower.intercept(client, 'query', (query, sql, options) => {
      const transaction = options?.transaction === undefined ? ambientTransactionOf(client) : options.transaction;
      const followed = transaction && watched.get(outermost(transaction));
      return followed?.watchStatement(sql, query(sql, options)) ?? query(sql, options);
    });
  },
};

/** After `Sequelize.useCLS`, a query that names no transaction runs in this one. */
function ambientTransactionOf(client: Sequelize): Transaction | undefined {
  return (client.constructor as { _cls?: { get(name: string): Transaction | undefined } })._cls?.get('transaction');
}

function outermost(transaction: Transaction): Transaction {
  return transaction.parent ? outermost(transaction.parent) : transaction;
}
