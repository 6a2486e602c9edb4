import type { FollowedTransaction } from './followed-transaction.js';
import { type Follower, inOwnContext, type Library } from './follower.js';
import { intercept, onRead } from './interception.js';

interface DataSource {
  readonly manager: EntityManager;
  /** SQLite's drivers have one runner, which every caller shares. */
  readonly driver: { readonly queryRunner?: QueryRunner };
  createQueryRunner(...args: unknown[]): QueryRunner;
}

interface EntityManager {
  readonly queryRunner?: QueryRunner;
  transaction(...args: unknown[]): Promise<unknown>;
}

interface QueryRunner {
  readonly manager: EntityManager;
  readonly isTransactionActive: boolean;
  readonly isReleased: boolean;
  startTransaction(...args: unknown[]): Promise<void>;
  commitTransaction(): Promise<void>;
  rollbackTransaction(): Promise<void>;
  release(): Promise<void>;
  query(sql: string, ...args: unknown[]): Promise<unknown>;
}

/** Every transaction of TypeORM goes through a `QueryRunner`, those that `save` and `remove` open included. */
export const typeOrm: Library<DataSource> = {
  sourceOf: (client) => (isDataSource(client) ? (client as DataSource) : undefined),
  follow(dataSource, follower) {
    let shared: QueryRunner | undefined;
    follower.intercept(dataSource.manager, 'transaction', (transaction, ...args) =>
      inOwnContext(() => transaction(...args)),
    );
    follower.intercept(dataSource, 'createQueryRunner', (create, ...args) => {
      const runner = create(...args);
      if (runner === shared) return runner;
      if (runner === dataSource.driver.queryRunner) shared = runner;
      followRunner(runner, follower, runner === shared);
      return runner;
    });
  },
};

export function isDataSource(client: object): boolean {
  return Object.getOwnPropertyDescriptor(client, '@instanceof')?.value === Symbol.for('DataSource');
}

function followRunner(runner: QueryRunner, follower: Follower, isShared: boolean): void {
  // A start inside a transaction makes a savepoint, whose statements say what becomes of it.
  follower[isShared ? 'intercept' : 'interceptWeakly'](runner, 'startTransaction', (start, ...args) =>
    runner.isTransactionActive
      ? start(...args)
      : follower.begin((transaction) => followTransaction(runner, transaction, () => start(...args))),
  );
}

async function followTransaction(
  runner: QueryRunner,
  transaction: FollowedTransaction,
  start: () => Promise<void>,
): Promise<void> {
  const enter = (): void => transaction.enter();
  const end = (committed: boolean): Promise<void> => {
    for (const undo of undos) undo();
    return transaction.end(committed);
  };
  // Only the runner knows whether a call ended the transaction: it may have ended a savepoint, or a subscriber vetoed it.
  const endIfOver = async (call: Promise<void>, commits: boolean): Promise<void> => {
    let committed = false;
    try {
      await call;
      committed = commits;
    } finally {
      if (runner.isReleased || !runner.isTransactionActive) await end(committed);
    }
  };
  const undos = [
    intercept(runner, 'commitTransaction', (commit) => endIfOver(commit(), true)),
    intercept(runner, 'rollbackTransaction', (rollBack) => endIfOver(rollBack(), false)),
    intercept(runner, 'release', (release) => endIfOver(release(), false)),
    intercept(runner, 'query', (query, sql, ...args) => {
      enter();
      return transaction.watchStatement(sql, query(sql, ...args));
    }),
    // A manager reads its runner at the start of each call, while it is still in its caller's context.
    onRead(runner.manager, 'queryRunner', enter),
    onRead(runner, 'manager', enter),
  ];
  return endIfOver(start(), false);
}
