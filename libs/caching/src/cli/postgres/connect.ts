import { CacheConfigurationError } from '../../errors.js';
import type { Catalogue } from '../../postgres/catalogue/catalogue.js';
import { readCatalogue } from '../../postgres/catalogue/catalogue-watch.js';
import { causeOf, Database } from '../../postgres/database.js';
import { parsePostgresOptions } from '../../postgres/options.js';
import { loadDriver } from '../../postgres/peers.js';
import { checkServer } from '../../postgres/set-up.js';
import type { PostgresTarget } from '../arguments.js';

/** No message repeats the URL, which may hold a password. */
export async function withDatabase<T>(
  target: PostgresTarget,
  work: (database: Database, catalogue: Catalogue) => Promise<T> | T,
): Promise<T> {
  const settings = parsePostgresOptions(target);
  let database: Database | undefined;
  try {
    database = new Database(await loadDriver(), settings);
    const catalogue = await readCatalogue(database, settings.except);
    checkServer(catalogue.rows);
    return await work(database, catalogue);
  } catch (error) {
    // From here on, nothing is a mistake in the arguments.
    const isExplained = error instanceof CacheConfigurationError;
    throw new Error(isExplained ? error.message : `PostgreSQL failed: ${causeOf(error)}.`, { cause: error });
  } finally {
    await database?.close();
  }
}
