import { hasMethods, type Library } from './follower.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { expectInsides } from './interception.js';
import { type Batching, followPrismaBatches } from './prisma-batches.js';
import { type Extensible, followPrismaReplicas, withoutReplicas } from './prisma-replicas.js';

type Work = (client: object) => Promise<unknown>;

interface PrismaClient extends Extensible, Batching {
  $transaction(work: Work | unknown[], ...args: unknown[]): Promise<unknown>;
  $queryRawUnsafe(sql: string): PromiseLike<unknown>;
  _createItxClient(transaction: object, ...args: unknown[]): object;
  _request(request: Request): Promise<unknown>;
}

interface Request {
  readonly transaction?: object;
  /** A raw statement comes as its text and parameters, or as a template. */
  readonly args?: { readonly 0?: unknown; readonly strings?: readonly string[] };
}

export function originalOf(client: object): object | undefined {
  return (client as Partial<Extensible>)._originalClient;
}

/** Extended clients, and those that callbacks get, inherit from the original client. Following it follows them all. */
export const prisma: Library<PrismaClient> = {
  hasOnlyCallbacks: true,
  sourceOf(client) {
    const original = originalOf(client) ?? client;
    return hasMethods(original, '$transaction', '$connect') ? (original as PrismaClient) : undefined;
  },
  sql: { name: 'Prisma', ping: (client) => client.$queryRawUnsafe('SELECT 1') },
  followReplicas: followPrismaReplicas,
  follow(client, follower) {
    expectInsides(client, '_originalClient');
    if (follower.loaders.seesQueries) followPrismaBatches(client, follower);
    // A callback's client and Prisma's own record of the transaction, which requests carry, both lead to it.
    const records = new WeakMap<object, object>();
    const watched = new WeakMap<object, FollowedTransaction>();

    follower.intercept(client, '$transaction', function (transaction, work, ...args) {
      // A batch runs none of the application's code between BEGIN and COMMIT.
      if (typeof work !== 'function') return transaction(work, ...args);
      const start = (followed: FollowedTransaction): Promise<unknown> =>
        transaction(
          (inner) => {
            const record = records.get(inner);
            // With no record its statements go unseen, so nothing vouches for its commit.
            if (record) watched.set(record, followed);
            else followed.failed();
            watched.set(inner, followed);
            return work(inner);
          },
          ...args,
        );
      const outer = watched.get(this);
      return outer ? outer.watchSavepoint(start(outer)) : follower.run(start);
    });

    follower.intercept(client, '_createItxClient', (create, record, ...args) => {
      const inner = create(record, ...args);
      records.set(inner, record);
      return inner;
    });
    follower.intercept(client, '_request', function (send, request) {
      const primary = follower.loaders.current && withoutReplicas(this);
      if (primary) return primary._request(request);
      const followed = request.transaction && watched.get(request.transaction);
      return followed?.watchStatement(request.args?.strings?.[0] ?? request.args?.[0], send(request)) ?? send(request);
    });
  },
};
