import { types } from 'node:util';
import { type Follower, inOwnContext, type Library, ownValue } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { expectInsides, intercept } from './interception.js';
import { interceptManagers, type Manager, WATCHED_METHODS } from './mikro-orm-managers.js';
import { StandIns } from './mikro-orm-stand-ins.js';

/** MikroORM's word for the driver's object of a transaction or savepoint. */
interface Context {
  /** A session of MongoDB has none. */
  commit?(...args: unknown[]): unknown;
  /** Only in version 7, where a commit after that does nothing. */
  readonly isRolledBack?: boolean;
}

interface Connection {
  transactional(...args: unknown[]): Promise<unknown>;
  begin(options?: { readonly ctx?: Context }): Promise<Context>;
  commit(context: Context, ...args: unknown[]): Promise<void>;
  rollback(context: Context, ...args: unknown[]): Promise<void>;
  execute(sql: unknown, values?: unknown, method?: unknown, context?: Context, ...args: unknown[]): Promise<unknown>;
}

interface Driver {
  readonly config: { getResultCacheAdapter(): { get(...args: unknown[]): unknown } };
  getConnection(type?: 'read' | 'write'): Connection;
  createEntityManager(): Manager;
}

/** All the entity managers of one ORM share its driver. */
export const mikroOrm: Library<Driver> = {
  sql: { name: 'MikroORM', ping: (driver) => driver.getConnection('write').execute('SELECT 1') },
  sourceOf(client) {
    const { em = client } = client as { em?: object };
    return [client, em].find(isMikroOrm)?.driver;
  },
  follow(driver, follower) {
    expectInsides(driver, 'getConnection', 'createEntityManager');
    expectInsides(driver.config, 'getResultCacheAdapter');
    const manager = driver.createEntityManager();
    expectInsides(manager, ...WATCHED_METHODS, 'getTransactionContext', 'getUnitOfWork');
    const { loaders } = follower;
    const standIns = new StandIns(loaders, followTransactions(driver.getConnection('write'), follower));
    interceptManagers(manager, follower, (...call) => standIns.intercept(...call));
    follower.intercept(driver, 'getConnection', (get, type) => get(loaders.current ? 'write' : type));
    follower.intercept(driver.config.getResultCacheAdapter(), 'get', (get, ...args) =>
      loaders.current ? undefined : get(...args),
    );
  },
};

/** Whether it is the ORM or an entity manager. It runs no getter and no trap. */
export function isMikroOrm(client: object): client is { readonly driver: Driver } {
  const config = ownValue(client, 'config');
  if (!Object.hasOwn(client, 'driver') || typeof config !== 'object' || config === null) return false;
  return !types.isProxy(config) && 'getNamingStrategy' in config && 'getMetadata' in client;
}

/** Every fork opens its transactions on one connection object, and so does `flush`. Gives a way to find an open one. */
function followTransactions(
  connection: Connection,
  follower: Follower,
): (context: Context) => FollowedTransaction | undefined {
  const transactions = new WeakMap<Context, FollowedTransaction>();
  const savepoints = new WeakMap<Context, FollowedTransaction>();
  const transactionOf = (context: Context): FollowedTransaction | undefined =>
    transactions.get(context) ?? savepoints.get(context);

  follower.intercept(connection, 'transactional', (run, ...args) => inOwnContext(() => run(...args)));

  follower.intercept(connection, 'begin', (begin, options) => {
    const outer = options?.ctx && transactionOf(options.ctx);
    if (options?.ctx) return begin(options).then((savepoint) => (outer && savepoints.set(savepoint, outer), savepoint));
    return follower.begin(async (transaction) => {
      const context = await transaction.endOnFailure(begin(options));
      transactions.set(context, transaction);
      return context;
    });
  });

  follower.intercept(connection, 'commit', async (commit, context, ...args) => {
    const transaction = transactions.get(context);
    let isSent = !context.commit;
    const undo =
      context.commit &&
      intercept(context as Required<Context>, 'commit', (send, ...given) => ((isSent = true), send(...given)));
    try {
      await commit(context, ...args);
    } catch (error) {
      // A subscriber that vetoes the commit leaves the transaction open.
      if (isSent) await transaction?.end(false);
      throw error;
    } finally {
      undo?.();
    }
    await transaction?.end(context.isRolledBack !== true);
  });

  follower.intercept(connection, 'rollback', (rollBack, context, ...args) =>
    rollBack(context, ...args).finally(
      () => transactions.get(context)?.end(false) ?? savepoints.get(context)?.savepointRolledBack(),
    ),
  );

  follower.intercept(connection, 'execute', (execute, ...args) => {
    const [sql, , , context] = args;
    const transaction = context && transactionOf(context);
    return transaction?.watchStatement(sql, execute(...args)) ?? execute(...args);
  });

  return (context) => (transactionOf(context)?.isOpen ? transactionOf(context) : undefined);
}
