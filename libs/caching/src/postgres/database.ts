import type { Pool, PoolConfig, QueryResult } from 'pg';
import type { PostgresSettings } from './options.js';
import type { Driver } from './peers.js';

/** Marks a query as the cache's own, for every copy of this library in the process. */
export const OWN_QUERY: unique symbol = Symbol.for('nestjs-coherent-cache:own-query');

/** A server that is silent for this long counts as away. */
const LONGEST_WAIT = 5000;

/**
 * Goes ahead of each query, in its transaction, since PgBouncer keeps no session.
 * At a stricter level, our read of the log could make a serializable writer fail. And we give way to every lock long
 * before PostgreSQL looks for a deadlock, so that its victim is never the app.
 */
const SETTINGS = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL lock_timeout = 100; SET LOCAL jit = off; SET LOCAL quote_all_identifiers = off;`;

const LOCK_NOT_AVAILABLE = '55P03';

/** The cache's own connections: one for the log, and one so that the catalogue does not hold that up. */
export class Database {
  private readonly pool: Pool;

  constructor(driver: Driver, { url, connection }: Pick<PostgresSettings, 'url' | 'connection'>) {
    // Given the URL itself, pg would let it outrank every other setting, even where it says nothing.
    const { connectionParameters: ofUrl } = new driver.Client(url) as unknown as { connectionParameters: PoolConfig };
    this.pool = new driver.Pool({
      ...ofUrl,
      password: ofUrl.password,
      ...connection,
      application_name: 'coherent-cache',
      max: 2,
      allowExitOnIdle: true,
      keepAlive: true,
      connectionTimeoutMillis: LONGEST_WAIT,
      query_timeout: LONGEST_WAIT,
    });
    // The pool replaces an idle connection that is lost.
    this.pool.on('error', () => undefined);
  }

  /** Runs the statements as one transaction, and gives the last one's only value as text. */
  async run(sql: string): Promise<string | null> {
    // The app may have changed how pg parses types.
    const query = { text: SETTINGS + sql, rowMode: 'array', types: { getTypeParser: () => String }, [OWN_QUERY]: true };
    const results = (await this.pool.query(query)) as unknown as QueryResult<string[]>[];
    return results.at(-1)?.rows[0]?.[0] ?? null;
  }

  async json<T>(sql: string): Promise<T> {
    return JSON.parse((await this.run(sql)) ?? 'null') as T;
  }

  close(): Promise<void> {
    return this.pool.end();
  }
}

export function isLockTimeout(error: unknown): boolean {
  return codeOf(error) === LOCK_NOT_AVAILABLE;
}

export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string }).code;
}

/** A refusal by each address of a host has no message of its own. */
export function causeOf(error: unknown): string {
  return (error as Error).message || String(codeOf(error));
}

export function quoteText(text: string): string {
  return `${text.includes('\\') ? 'E' : ''}'${text.replaceAll(/['\\]/g, '$&$&')}'`;
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}
