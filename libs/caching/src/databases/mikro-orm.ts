import { hasMethods, inOwnContext, type Library } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';

/** MikroORM's word for the driver's object of a transaction or savepoint. */
interface Context {
  isCompleted?(): boolean;
}

interface Connection {
  transactional(...args: unknown[]): Promise<unknown>;
  begin(options?: { readonly ctx?: Context }): Promise<Context>;
  commit(context: Context, ...args: unknown[]): Promise<void>;
  rollback(context: Context, ...args: unknown[]): Promise<void>;
  execute(sql: unknown, values?: unknown, method?: unknown, context?: Context, ...args: unknown[]): Promise<unknown>;
}

interface EntityManager {
  getConnection(type: 'write'): Connection;
}

/** Every fork of an entity manager opens its transactions on one connection object, and so does `flush`. */
export const mikroOrm: Library<Connection> = {
  sourceOf(client) {
    const manager = (client as { em?: unknown }).em ?? client;
    if (!hasMethods(manager, 'transactional', 'fork', 'getConnection')) return undefined;
    return (manager as EntityManager).getConnection('write');
  },
  follow(connection, follower) {
    const transactions = new WeakMap<Context, FollowedTransaction>();
    const savepoints = new WeakMap<Context, FollowedTransaction>();
    const transactionOf = (context: Context): FollowedTransaction | undefined =>
      transactions.get(context) ?? savepoints.get(context);

    follower.intercept(connection, 'transactional', (run, ...args) => inOwnContext(() => run(...args)));

    follower.intercept(connection, 'begin', (begin, options) => {
      const outer = options?.ctx && transactionOf(options.ctx);
      if (options?.ctx)
        return begin(options).then((savepoint) => (outer && savepoints.set(savepoint, outer), savepoint));
      return follower.begin(async (transaction) => {
        const context = await transaction.endOnFailure(begin(options));
        transactions.set(context, transaction);
        return context;
      });
    });

    follower.intercept(connection, 'commit', async (commit, context, ...args) => {
      const transaction = transactions.get(context);
      try {
        await commit(context, ...args);
      } catch (error) {
        // A subscriber that vetoes the commit leaves the transaction open.
        if (context.isCompleted?.() !== false) await transaction?.end(false);
        throw error;
      }
      await transaction?.end(true);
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
  },
};
