import { execFileSync } from 'node:child_process';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import mysql from 'mysql2/promise';
import { findOnPath, onCleanup, reservePort, scratchFolder, startProcess } from '../rig/index.js';

/** Debian keeps the server off the PATH of ordinary users. */
const DEBIAN_SERVER = '/usr/sbin/mariadbd';

/** Starts a server on loopback that ends at cleanup, and gives its URL. */
export async function startMariaDb(): Promise<string> {
  const folder = await scratchFolder();
  const port = await reservePort();
  const options = [
    '--no-defaults',
    `--datadir=${join(folder, 'data')}`,
    `--user=${userInfo().username}`,
    '--innodb-log-file-size=4M',
    '--innodb-flush-log-at-trx-commit=0',
  ];
  execFileSync('mariadb-install-db', [...options, '--auth-root-authentication-method=normal']);
  await startProcess(
    findOnPath('mariadbd') ?? DEBIAN_SERVER,
    [...options, '--bind-address=127.0.0.1', `--port=${port}`, `--socket=${join(folder, 'socket')}`],
    { ready: /ready for connections/ },
  );
  return `mysql://root@127.0.0.1:${port}/test`;
}

/** A pool that ends at cleanup, and takes queries as one of `pg` does. */
export function openMariaDbPool(url: string) {
  const pool = mysql.createPool(url);
  onCleanup(() => pool.end());
  return { query: async (sql, values?) => ({ rows: (await pool.query(sql.replaceAll(/\$\d/g, '?'), values))[0] }) };
}
