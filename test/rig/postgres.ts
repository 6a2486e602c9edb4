import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onCleanup } from './cleanup.js';
import { reservePort } from './ports.js';
import { findOnPath, startProcess } from './process.js';
import { scratchFolder } from './scratch.js';

/** Debian keeps the server's programs off the PATH. */
const DEBIAN_VERSIONS = '/usr/lib/postgresql';

/** Starts a server on loopback that ends at cleanup, and gives its URL. */
export function startPostgres(): Promise<string> {
  return startServer((data) => command('initdb', '-D', data, '-U', 'postgres', '--auth=trust', '--no-sync'));
}

/** Starts a streaming standby of the server at `primary`. */
export function startStandby(primary: string): Promise<string> {
  return startServer((data) => command('pg_basebackup', '-D', data, '-d', primary, '-R', '-c', 'fast', '--no-sync'));
}

async function startServer(fill: (data: string) => [string, string[]]): Promise<string> {
  const folder = await scratchFolder();
  chmodSync(folder, 0o777);
  const data = join(folder, 'data');
  const port = await reservePort();
  execFileSync(...fill(data), { cwd: folder });
  const server = await startProcess(
    ...command('postgres', '-D', data, '-h', '127.0.0.1', '-p', `${port}`, '-k', '', '-F'),
    {
      ready: /ready to accept (?:read.only )?connections/,
    },
  );
  // Killing it would leave its workers and its shared memory behind.
  onCleanup(() => (server.signal('SIGINT'), server.exited));
  return `postgres://postgres@127.0.0.1:${port}/postgres`;
}

/** The server refuses to run as root. */
function command(program: string, ...args: string[]): [string, string[]] {
  const path = join(programFolder(), program);
  return process.getuid?.() === 0
    ? ['setpriv', ['--reuid=65534', '--regid=65534', '--clear-groups', path, ...args]]
    : [path, args];
}

function programFolder(): string {
  const initdb = findOnPath('initdb');
  if (initdb) return dirname(realpathSync(initdb));
  if (existsSync(DEBIAN_VERSIONS)) return join(DEBIAN_VERSIONS, readdirSync(DEBIAN_VERSIONS).at(-1)!, 'bin');
  throw new Error('This needs PostgreSQL. Install it, as with `apt-get install postgresql`.');
}

