import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onCleanup } from './cleanup.js';
import { reservePort } from './ports.js';
import { findOnPath, type RunningProcess, spawnProcess, startProcess } from './process.js';
import { scratchFolder } from './scratch.js';

/** Debian keeps the server's programs off the PATH. */
const DEBIAN_VERSIONS = '/usr/lib/postgresql';

/** By port. */
const restarts = new Map<string, (signal: NodeJS.Signals) => Promise<unknown>>();

/** Starts a server on loopback that ends at cleanup, and gives its URL. */
export function startPostgres(): Promise<string> {
  return startServer((data) => command('initdb', '-D', data, '-U', 'postgres', '--auth=trust', '--no-sync'));
}

/** Starts a streaming standby of the server at `primary`. */
export function startStandby(primary: string): Promise<string> {
  return startServer((data) => command('pg_basebackup', '-D', data, '-d', primary, '-R', '-c', 'fast', '--no-sync'));
}

/** After a crash the server recovers from its WAL, and unlogged tables are empty. */
export async function restartPostgres(url: string, how: 'cleanly' | 'by a crash' = 'cleanly'): Promise<void> {
  await restarts.get(new URL(url).port)!(how === 'cleanly' ? 'SIGINT' : 'SIGQUIT');
}

/** Starts PgBouncer in transaction mode, and gives the URL that leads through it. */
export async function startPgBouncer(server: string): Promise<string> {
  const program = findOnPath('pgbouncer') ?? '/usr/sbin/pgbouncer';
  if (!existsSync(program)) throw new Error('This needs PgBouncer. Install it, as with `apt-get install pgbouncer`.');
  const [url, port, folder] = [new URL(server), await reservePort(), await scratchFolder()];
  chmodSync(folder, 0o755);
  const settings = `[databases]
${url.pathname.slice(1)} = host=${url.hostname} port=${url.port} user=${url.username}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 10
server_login_retry = 1
`;
  writeFileSync(join(folder, 'pgbouncer.ini'), settings);
  await startProcess(...unprivileged(program, [join(folder, 'pgbouncer.ini')]), { ready: /process up/ });
  url.port = `${port}`;
  return url.href;
}

/** The path of one of PostgreSQL's programs. */
export function postgresProgram(name: string): string {
  return join(programFolder(), name);
}

async function startServer(fill: (data: string) => [string, string[]]): Promise<string> {
  const folder = await scratchFolder();
  chmodSync(folder, 0o777);
  const data = join(folder, 'data');
  const port = await reservePort();
  execFileSync(...fill(data), { cwd: folder });
  const launch = (): Promise<RunningProcess> =>
    spawnProcess(...command('postgres', '-D', data, '-h', '127.0.0.1', '-p', `${port}`, '-k', '', '-F'), {
      ready: /ready to accept (?:read.only )?connections/,
    });
  let server = await launch();
  // Killing it would leave its workers and its shared memory behind.
  const stop = (signal: NodeJS.Signals): Promise<unknown> => (server.signal(signal), server.exited);
  onCleanup(() => stop('SIGINT'));
  restarts.set(`${port}`, (signal) => stop(signal).then(async () => (server = await launch())));
  return `postgres://postgres@127.0.0.1:${port}/postgres`;
}

function command(program: string, ...args: string[]): [string, string[]] {
  return unprivileged(postgresProgram(program), args);
}

/** The servers refuse to run as root. */
function unprivileged(path: string, args: string[]): [string, string[]] {
  return process.getuid?.() === 0
    ? ['setpriv', ['--reuid=65534', '--regid=65534', '--clear-groups', path, ...args]]
    : [path, args];
}

function programFolder(): string {
  if (process.env.TEST_POSTGRES_PROGRAMS) return process.env.TEST_POSTGRES_PROGRAMS;
  const initdb = findOnPath('initdb');
  if (initdb) return dirname(realpathSync(initdb));
  if (existsSync(DEBIAN_VERSIONS)) return join(DEBIAN_VERSIONS, readdirSync(DEBIAN_VERSIONS).at(-1)!, 'bin');
  throw new Error('This needs PostgreSQL. Install it, as with `apt-get install postgresql`.');
}
