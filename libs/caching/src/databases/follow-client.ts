import type { LoaderWatch } from '../coherence/loader-watch.js';
import type { TransactionManager } from '../coherence/transaction-manager.js';
import { CacheConfigurationError } from '../errors.js';
import { drizzle } from './drizzle.js';
import { Follower, type Library } from './follower.js';
import type { Undo } from './interception.js';
import { knex } from './knex.js';
import { mikroOrm } from './mikro-orm.js';
import { mongoose } from './mongoose.js';
import { prisma } from './prisma.js';
import { sequelize } from './sequelize.js';
import { typeOrm } from './typeorm.js';

const LIBRARIES: readonly Library[] = [typeOrm, prisma, knex, drizzle, sequelize, mikroOrm, mongoose];

interface Following {
  readonly follower: Follower;
  readonly undo: Undo;
}

const followed: WeakMap<TransactionManager, Map<object, Following>> = new WeakMap();

/** Reports the transactions of `client` to `manager`, until undone. A second call for the two gives the same undo. */
export function followClient(client: unknown, manager: TransactionManager, loaders: LoaderWatch): Undo {
  const [library, source] = recognise(client);
  const sources = followed.get(manager) ?? new Map<object, Following>();
  const known = sources.get(source);
  if (known) {
    library.followReplicas?.(client as object, known.follower);
    return known.undo;
  }

  const follower = new Follower(manager, loaders, library);
  try {
    library.follow(source, follower);
    library.followReplicas?.(client as object, follower);
  } catch (error) {
    follower.stop();
    throw error;
  }
  const undo = (): void => {
    if (sources.get(source)?.undo === undo) sources.delete(source);
    follower.stop();
  };
  followed.set(manager, sources.set(source, { follower, undo }));
  return undo;
}

/** For each SQL client that reports to `manager`, a function that sends a query through it. */
export function pingsOf(manager: TransactionManager): { library: string; ping: () => PromiseLike<unknown> }[] {
  return [...(followed.get(manager) ?? [])].flatMap(([source, { follower }]) => {
    const { sql } = follower.library;
    return sql ? { library: sql.name, ping: (): PromiseLike<unknown> => sql.ping(source) } : [];
  });
}

function recognise(client: unknown): [Library, object] {
  for (const library of Object(client) === client ? LIBRARIES : []) {
    const source = library.sourceOf(client as object);
    if (source) return [library, source];
  }
  throw new CacheConfigurationError(
    'followTransactions does not recognise this client. It takes a TypeORM DataSource, a PrismaClient, a Knex or Sequelize instance, a Drizzle database, a Mongoose connection, or MikroORM or its EntityManager. With any other, put CacheFactory.transaction around each transaction.',
  );
}
