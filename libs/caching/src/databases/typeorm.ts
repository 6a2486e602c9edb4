import type { FollowedTransaction } from './followed-transaction.js';
import { type Follower, inOwnContext, type Library, ownValue } from './follower.js';
import { expectInsides, intercept, onRead } from './interception.js';
import { endingOf, opensTransaction } from './statements.js';

interface DataSource {
  readonly manager: EntityManager;
  readonly options: { readonly replication?: object };
  readonly isInitialized: boolean;
  readonly queryResultCache?: { isExpired(saved: unknown): boolean };
  /** SQLite's drivers have one runner, which every caller shares. */
  readonly driver: { readonly queryRunner?: QueryRunner; readonly isReplicated?: boolean };
  query(sql: string): Promise<unknown>;
  createQueryRunner(mode?: 'master' | 'slave', ...args: unknown[]): QueryRunner;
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
  stream(...args: unknown[]): Promise<unknown>;
}

/** Every transaction of TypeORM goes through a `QueryRunner`, those that `save` and `remove` open included. */
export const typeOrm: Library<DataSource> = {
  sourceOf: (client) => (isDataSource(client) ? (client as DataSource) : undefined),
  sql: { name: 'TypeORM', ping: (dataSource) => dataSource.query('SELECT 1') },
  follow(dataSource, follower) {
    let shared: QueryRunner | undefined;
    follower.intercept(dataSource.manager, 'transaction', (transaction, ...args) =>
      inOwnContext(() => transaction(...args)),
    );
    follower.intercept(dataSource, 'createQueryRunner', (create, asked, ...args) => {
      const mode = follower.loaders.current ? 'master' : asked;
      const runner = create(mode, ...args);
      if (runner === shared) return runner;
      if (runner === dataSource.driver.queryRunner) shared = runner;
      followRunner(runner, follower, runner === shared);
      if (mode === 'slave' && dataSource.driver.isReplicated) {
        follower.interceptWeakly(runner, 'query', follower.readingReplica);
        follower.interceptWeakly(runner, 'stream', follower.readingReplica);
      }
      return runner;
    });
    if (dataSource.queryResultCache) {
      follower.intercept(
        dataSource.queryResultCache,
        'isExpired',
        (isExpired, saved) => follower.loaders.current !== undefined || isExpired(saved),
      );
    }
    if (dataSource.isInitialized) checkRunners(dataSource);
  },
};

export function isDataSource(client: object): boolean {
  return ownValue(client, '@instanceof') === Symbol.for('DataSource');
}

/** A runner takes no connection until it is used. */
function checkRunners(dataSource: DataSource): void {
  const runner = dataSource.createQueryRunner();
  expectInsides(runner, 'isTransactionActive', 'isReleased', 'commitTransaction', 'rollbackTransaction', 'release');
  expectInsides(runner.manager, 'queryRunner');
  if (dataSource.options.replication) expectInsides(dataSource.driver, 'isReplicated');
}

function followRunner(runner: QueryRunner, follower: Follower, isShared: boolean): void {
  const hold = isShared ? 'intercept' : 'interceptWeakly';
  // A start inside a transaction makes a savepoint, whose statements say what becomes of it.
  follower[hold](runner, 'startTransaction', (start, ...args) =>
    runner.isTransactionActive
      ? start(...args)
      : follower.begin((transaction) => followTransaction(runner, transaction, () => start(...args), false)),
  );
  follower[hold](runner, 'query', (query, sql, ...args) =>
    !runner.isTransactionActive && opensTransaction(sql)
      ? follower.begin((transaction) => followTransaction(runner, transaction, () => query(sql, ...args), true))
      : query(sql, ...args),
  );
}

/** The runner does not know of a transaction that a statement has opened. */
async function followTransaction<Started>(
  runner: QueryRunner,
  transaction: FollowedTransaction,
  start: () => Promise<Started>,
  isOpenBySql: boolean,
): Promise<Started> {
  const enter = (): void => transaction.enter();
  const end = (committed: boolean): Promise<void> => {
    for (const undo of undos) undo();
    return transaction.end(committed);
  };
  // Only the runner knows whether a call ended the transaction: it may have ended a savepoint, or a subscriber vetoed it.
  const endIfOver = async <T>(call: Promise<T>, commits: boolean): Promise<T> => {
    let committed = false;
    try {
      const result = await call;
      committed = commits;
      return result;
    } finally {
      if (runner.isReleased || !(isOpenBySql || runner.isTransactionActive)) await end(committed);
    }
  };
  const undos = [
    intercept(runner, 'commitTransaction', (commit) => endIfOver(commit(), true)),
    intercept(runner, 'rollbackTransaction', (rollBack) => endIfOver(rollBack(), false)),
    intercept(runner, 'release', (release) => endIfOver(release(), false)),
    intercept(runner, 'query', (query, sql, ...args) => {
      enter();
      const result = transaction.watchStatement(sql, query(sql, ...args));
      const ending = isOpenBySql && endingOf(sql);
      if (!ending) return result;
      isOpenBySql = false;
      return endIfOver(result, ending === 'commit');
    }),
    // A manager reads its runner at the start of each call, while it is still in its caller's context.
    onRead(runner.manager, 'queryRunner', enter),
    onRead(runner, 'manager', enter),
  ];
  const starting = start().catch((error: unknown) => {
    isOpenBySql = false;
    throw error;
  });
  return endIfOver(starting, false);
}
