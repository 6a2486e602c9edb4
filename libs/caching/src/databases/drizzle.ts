import { CacheConfigurationError } from '../errors.js';
import { type Follower, hasMethods, hasOwnValues, type Library, ownValue } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { expectInsides, intercept } from './interception.js';

type Work = (transaction: Transaction) => unknown;

interface Database {
  readonly session: Session;
  /** `withReplicas` adds these. */
  readonly $primary?: Database;
  readonly $replicas?: readonly Database[];
}

interface Session {
  /** Drizzle's own cache of results. */
  readonly cache?: { get(...args: unknown[]): Promise<unknown> };
  transaction(work: Work, ...args: unknown[]): Promise<unknown>;
  prepareQuery(
    query: { readonly sql: string; readonly params: unknown[] },
    ...args: unknown[]
  ): { execute(...args: unknown[]): Promise<unknown> };
}

interface Transaction {
  readonly session: Session;
  transaction(work: Work, ...args: unknown[]): Promise<unknown>;
}

export const drizzle: Library<Session> = {
  hasOnlyCallbacks: true,
  sql: { name: 'Drizzle', ping: (session) => session.prepareQuery({ sql: 'SELECT 1', params: [] }).execute() },
  sourceOf(client) {
    const { session, resultKind } = client as { session?: Session; resultKind?: string };
    if (!hasMethods(session, 'transaction', 'prepareQuery')) return undefined;
    if (resultKind === 'sync') {
      throw new CacheConfigurationError(
        'followTransactions cannot follow a synchronous Drizzle driver, whose transactions cannot await the cache. Call the cache after the transaction.',
      );
    }
    return session;
  },
  follow(session, follower) {
    follower.intercept(session, 'transaction', (start, work, ...args) =>
      follower.run((followed) => start(watching(work, followed), ...args)),
    );
    if (!session.cache) return;
    follower.intercept(session.cache, 'get', (get, ...args) =>
      follower.loaders.current ? Promise.resolve(undefined) : get(...args),
    );
  },
  followReplicas(client, follower) {
    const { session: primary, $primary, $replicas = [] } = client as Database;
    if ($primary) expectInsides(client, '$replicas');
    for (const { session } of $replicas)
      if (session !== primary && follower.isNew(session)) followReplica(session, primary, follower);
  },
};

/** A database, and not one of its query builders, which do not say whether they are synchronous. */
export function isAsyncDrizzle(client: object): boolean {
  const isDatabase = Object.hasOwn(client, 'query') && hasOwnValues(ownValue(client, 'session'), 'dialect');
  return isDatabase && ownValue(client, 'resultKind') !== 'sync' && drizzle.sourceOf(client) !== undefined;
}

function followReplica(replica: Session, primary: Session, follower: Follower): void {
  follower.intercept(replica, 'transaction', follower.readingReplica);
  follower.intercept(replica, 'prepareQuery', (prepare, ...args) => {
    if (follower.loaders.current) return primary.prepareQuery(...args);
    // It may be kept, for a loader to run later.
    const prepared = prepare(...args);
    follower.interceptWeakly(prepared, 'execute', follower.readingReplica);
    return prepared;
  });
}

function watching(work: Work, followed: FollowedTransaction): Work {
  return async (transaction) => {
    intercept(transaction, 'transaction', (startSavepoint, inner, ...args) =>
      followed.watchSavepoint(startSavepoint(watching(inner, followed), ...args)),
    );
    // Without a pool, the session outlives the transaction.
    const undo = intercept(transaction.session, 'prepareQuery', (prepare, query, ...args) => {
      const prepared = prepare(query, ...args);
      intercept(prepared, 'execute', (execute, ...values) => followed.watchStatement(query.sql, execute(...values)));
      return prepared;
    });
    try {
      return await work(transaction);
    } finally {
      undo();
    }
  };
}
