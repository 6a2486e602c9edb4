import { CacheConfigurationError } from '../errors.js';
import type { CatalogueRows, Relation } from './catalogue/rows.js';
import { causeOf, codeOf } from './database.js';
import { listed } from './triggers/installation.js';

const OLDEST_VERSION = 130_000;
const INSUFFICIENT_PRIVILEGE = '42501';

export function checkServer({ serverVersion, isReplica }: CatalogueRows): void {
  if (serverVersion < OLDEST_VERSION) throw new CacheConfigurationError('It needs PostgreSQL 13 or later.');
  if (isReplica) throw new CacheConfigurationError('Its url leads to a replica. Give it the primary.');
}

export function missingTriggers(tables: readonly Relation[]): CacheConfigurationError {
  const what =
    tables.length > 0 ? `There is no trigger on ${listed(tables.map(({ id }) => id))}` : 'Nothing is installed';
  return new CacheConfigurationError(
    `${what}. Run "npx coherent-cache postgres install --url <url>", or set install: true, or name such tables in "except".`,
  );
}

/** Why a source could not start, with what to do about it. It never has the URL, which may hold a password. */
export function explainFailure(source: string, error: unknown): CacheConfigurationError {
  const advice =
    codeOf(error) === INSUFFICIENT_PRIVILEGE
      ? 'Its role needs: GRANT ALL ON ALL TABLES IN SCHEMA coherent_cache, and the same ON ALL SEQUENCES and ON ALL FUNCTIONS.'
      : 'Check its url.';
  const message = error instanceof CacheConfigurationError ? error.message : `${causeOf(error)}. ${advice}`;
  return new CacheConfigurationError(`The source "${source}" cannot start: ${message}`);
}
