import type { LoaderWatch } from '../coherence/loader-watch.js';
import type { TransactionManager } from '../coherence/transaction-manager.js';
import { CacheConfigurationError } from '../errors.js';
import { cacheManager } from './cache-manager.js';
import { drizzle } from './drizzle.js';
import { Follower, type Library } from './follower.js';
import type { Undo } from './interception.js';
import { knex } from './knex.js';
import { mikroOrm } from './mikro-orm.js';
import { mongoose } from './mongoose.js';
import { prisma } from './prisma.js';
import { sequelize } from './sequelize.js';
import { typeOrm } from './typeorm.js';

const LIBRARIES: readonly Library[] = [typeOrm, prisma, knex, drizzle, sequelize, mikroOrm, mongoose, cacheManager];

interface Following {
  readonly follower: Follower;
  readonly undo: Undo;
}

/** A followed client of an SQL database. */
export interface SqlClient {
  readonly library: string;
  /** Sends `SELECT 1`. */
  ping(): PromiseLike<unknown>;
  isFollowed(): boolean;
}

const listeners: WeakMap<TransactionManager, (client: SqlClient) => void> = new WeakMap();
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
    if (!(error instanceof CacheConfigurationError) || !library.sql) throw error;
    throw new CacheConfigurationError(`${library.sql.name}: ${error.message}`);
  }
  const undo = (): void => {
    if (sources.get(source)?.undo === undo) sources.delete(source);
    follower.stop();
  };
  followed.set(manager, sources.set(source, { follower, undo }));
  for (const sql of asSqlClient(manager, source, library)) listeners.get(manager)?.(sql);
  return undo;
}

export function isFollowed(manager: TransactionManager, source: object): boolean {
  return followed.get(manager)?.has(source) === true;
}

export function sqlClientsOf(manager: TransactionManager): SqlClient[] {
  return [...(followed.get(manager) ?? [])].flatMap(([source, { follower }]) =>
    asSqlClient(manager, source, follower.library),
  );
}

/** Tells of each that starts to report to `manager`. */
export function onSqlClient(manager: TransactionManager, listener: (client: SqlClient) => void): void {
  listeners.set(manager, listener);
}

function asSqlClient(manager: TransactionManager, source: object, { sql }: Library): SqlClient[] {
  return sql
    ? [{ library: sql.name, ping: () => sql.ping(source), isFollowed: () => isFollowed(manager, source) }]
    : [];
}

function recognise(client: unknown): [Library, object] {
  for (const library of Object(client) === client ? LIBRARIES : []) {
    const source = library.sourceOf(client as object);
    if (source) return [library, source];
  }
  throw new CacheConfigurationError(
    'The cache cannot follow this database client. The option "clients" and followTransactions take a TypeORM DataSource, a PrismaClient, a Knex or Sequelize instance, a Drizzle database (not its pool), a Mongoose connection, or MikroORM or its EntityManager. With any other, put CacheFactory.transaction around each transaction.',
  );
}
