import { type Follower, hasMethods, hasOwnValues, type Library, ownValue } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { expectInsides, intercept, onRead } from './interception.js';

type Work = (transactor: Transactor) => unknown;

/** A Knex instance is a function that hands its calls to this. */
interface Context {
  transaction(work?: Work | object | null, ...args: unknown[]): Promise<Transactor> | Running;
  raw(sql: string): PromiseLike<unknown>;
  withUserParams(...args: unknown[]): { readonly context: Context };
}

/** What the callback form returns: an event emitter that is awaited through this promise. */
interface Running {
  _promise: Promise<unknown>;
}

interface Transactor {
  readonly context: { readonly client: unknown };
  executionPromise: Promise<unknown>;
  commit(...args: unknown[]): Promise<unknown>;
  rollback(...args: unknown[]): Promise<unknown>;
  on(event: 'query' | 'query-error', listener: (query: { readonly sql?: string }) => void): void;
}

export const knex: Library<Context> = {
  sql: { name: 'Knex', ping: (context) => context.raw('SELECT 1') },
  sourceOf(client) {
    const { context } = client as { context?: Context };
    return hasMethods(context, 'transaction', 'queryBuilder', 'withUserParams') ? context : undefined;
  },
  follow: (context, follower) => followContext(context, follower, 'intercept'),
};

export function isKnex(client: object): boolean {
  return hasOwnValues(ownValue(client, 'context'), 'transaction', 'queryBuilder', 'withUserParams');
}

function followContext(context: Context, follower: Follower, hold: 'intercept' | 'interceptWeakly'): void {
  follower[hold](context, 'transaction', (start, work, ...args) => {
    if (typeof work !== 'function') {
      return follower.begin((transaction) => {
        const started = start(work, ...args) as Promise<Transactor>;
        return transaction.endOnFailure(started.then((transactor) => followTransactor(transactor, transaction)));
      });
    }
    return follower.within((transaction) => {
      try {
        const running = start((transactor) => (work as Work)(followTransactor(transactor, transaction)), ...args);
        expectInsides(running, '_promise');
        return Object.assign(running, { _promise: transaction.endWith((running as Running)._promise) });
      } catch (error) {
        void transaction.end(false);
        throw error;
      }
    });
  });
  follower[hold](context, 'withUserParams', (copy, ...args) => {
    const instance = copy(...args);
    followContext(instance.context, follower, 'interceptWeakly');
    return instance;
  });
}

/** Its events include those of its savepoints. */
function followTransactor(transactor: Transactor, transaction: FollowedTransaction): Transactor {
  expectInsides(transactor, 'executionPromise');
  transactor.on('query', ({ sql }) => transaction.sent(sql));
  transactor.on('query-error', () => transaction.failed());
  // Each query reads the client, while it is still in its caller's context.
  onRead(transactor.context, 'client', () => transaction.enter());

  transactor.executionPromise = transaction.endWith(transactor.executionPromise);
  const ended = transactor.executionPromise.catch(() => {});
  const afterEnd = (result: unknown): Promise<unknown> => ended.then(() => result);
  intercept(transactor, 'commit', (commit, ...args) => commit(...args).then(afterEnd));
  intercept(transactor, 'rollback', (rollBack, ...args) => {
    // A rollback with no error resolves the transaction, and not every dialect sends a statement for it.
    transaction.failed();
    return rollBack(...args).then(afterEnd);
  });
  return transactor;
}
