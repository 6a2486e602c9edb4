import pg from 'pg';
import { onCleanup } from '../rig/index.js';

export { startPostgres, startStandby } from '../rig/postgres.js';

/** A pool that ends at cleanup. */
export function openPool(connectionString: string, max?: number) {
  // `end` resolves before the sockets have closed, so the server's shutdown can still reach them.
  const pool = new pg.Pool({ connectionString, max }).on('error', () => {});
  onCleanup(() => pool.end());
  return pool;
}
