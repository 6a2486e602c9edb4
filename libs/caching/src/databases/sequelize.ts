import { types } from 'node:util';
import { type Follower, hasMethods, hasOwnValues, type Library } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { expectInsides, intercept, type WithMethod } from './interception.js';

type Work = (transaction: Transaction) => unknown;

interface Options {
  readonly transaction?: Transaction | null;
}

interface Model {
  readonly prototype: object;
}

interface Sequelize {
  readonly Sequelize: { readonly Model: Model };
  readonly modelManager: { readonly models: readonly Model[]; addModel(model: Model): unknown };
  readonly connectionManager: { getConnection(options?: object): Promise<unknown> };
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
  sql: { name: 'Sequelize', ping: (client) => client.query('SELECT 1') },
  sourceOf: (client) =>
    hasMethods(client, 'transaction', 'query', 'getQueryInterface') ? (client as Sequelize) : undefined,
  follow(client, follower) {
    const watched = new WeakMap<Transaction, FollowedTransaction>();

    const followedOf = (transaction: Options['transaction']): FollowedTransaction | undefined =>
      transaction ? watched.get(outermost(transaction)) : undefined;

    const runManaged = (start: (work: Work) => Promise<unknown>, work: Work): Promise<unknown> =>
      follower.run((followed) =>
        start((transaction) => {
          // A test's stub may pass none.
          if (transaction) watched.set(transaction, followed);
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
      const followed = followedOf(transaction);
      followed?.enter();
      return followed?.watchStatement(sql, query(sql, options)) ?? query(sql, options);
    });

    onModelCall(client, follower, (options) => followedOf(options?.transaction)?.enter());

    follower.intercept(client.connectionManager, 'getConnection', (connect, options) =>
      connect(follower.loaders.current ? { ...options, useMaster: true } : options),
    );
  },
};

export function isSequelize(client: object): boolean {
  return hasOwnValues(client, 'modelManager', 'connectionManager') && sequelize.sourceOf(client) !== undefined;
}

/** A model's methods await before they query, so only their start is in their caller's context. Options come last. */
function onModelCall(client: Sequelize, follower: Follower, listener: (options: Options | undefined) => void): void {
  expectInsides(client.Sequelize, 'Model');
  expectInsides(client.modelManager, 'models');
  const { Model: base } = client.Sequelize;
  const [ofModel, ofRow] = [asyncMethodsOf(base), asyncMethodsOf(base.prototype)];
  const watch = (target: object, names: readonly string[]): void => {
    for (const name of names) {
      follower.intercept(target as WithMethod<string>, name, (call, ...args) => {
        listener(args.at(-1));
        return call(...args);
      });
    }
  };
  const watchModel = (model: Model): void => {
    if (!follower.isNew(model)) return;
    watch(model, ofModel);
    watch(model.prototype, ofRow);
  };
  client.modelManager.models.forEach(watchModel);
  follower.intercept(client.modelManager, 'addModel', (add, model) => {
    watchModel(model);
    return add(model);
  });
}

function asyncMethodsOf(owner: object): string[] {
  return Object.entries(Object.getOwnPropertyDescriptors(owner))
    .filter(([, { value }]) => types.isAsyncFunction(value))
    .map(([name]) => name);
}

/** After `Sequelize.useCLS`, a query that names no transaction runs in this one. */
function ambientTransactionOf(client: Sequelize): Transaction | undefined {
  return (client.constructor as { _cls?: { get(name: string): Transaction | undefined } })._cls?.get('transaction');
}

function outermost(transaction: Transaction): Transaction {
  return transaction.parent ? outermost(transaction.parent) : transaction;
}
