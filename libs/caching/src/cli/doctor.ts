import { describeFailure } from '../redis/connection/failures.js';
import type { Server } from '../redis/connection/server.js';
import type { PartitionKeys } from '../redis/key-layout.js';
import { abilitiesOf, type Ability } from './abilities.js';
import type { Invocation } from './arguments.js';
import { type Check, checkDatabase, checkLags } from './source-checks.js';
import { findApp, StoredApp } from './stored-app.js';
import type { Printer } from './terminal.js';

const REFUSED_BY_ACL = /NOPERM|ACL|can't run this command/;

/** Tries each ability on each master, and checks the sources. Returns whether the library has all that it needs. */
export async function doctor({ settings, database }: Invocation, printer: Printer): Promise<boolean> {
  // An app that has yet to be deployed has no layout in Redis.
  const app = await findApp(settings).catch(() => new StoredApp(settings));
  const target = database?.isImplied && app.sources.size === 0 ? undefined : database?.target;
  // Where Redis fails, `examine` says why.
  const parts = [examine(app), checkLags(app).catch(() => []), ...(target ? [checkDatabase(target)] : [])];
  const checks = (await Promise.all(parts).finally(() => app.client.close())).flat();
  const problems = checks.filter(({ cause }) => cause !== undefined);
  const count = (status: Check['status']): number => checks.filter((check) => check.status === status).length;
  const ok = count('missing') === 0;
  printer.result({ ok, checks }, [
    ...problems.flatMap(({ server, ability, status, cause, fix }) => [
      `${status.toUpperCase()} on ${server}: ${ability}`,
      `  Cause: ${cause}.`,
      `  Fix: ${fix}`,
    ]),
    ...checks.flatMap(({ server, status, lag }) =>
      lag !== undefined && status === 'ok' ? `The changes of ${server} were read ${lag} ms ago.` : [],
    ),
    ...(app.sources.size > 0 && !target ? ['To check the triggers too, give --url or DATABASE_URL.'] : []),
    ok
      ? `${target ? 'Redis and PostgreSQL have' : 'Redis has'} all that the library needs: ${count('ok')} checks passed.`
      : `${count('missing')} missing, ${count('untried')} not tried for that reason, ${count('ok')} passed.`,
  ]);
  return ok;
}

async function examine(app: StoredApp): Promise<Check[]> {
  const { client, partitions } = app;
  const failure = (server: string, error: unknown): Check[] => [
    verdictOn(app, server, { name: 'connection' }, describeFailure(error)),
  ];
  try {
    const masters = await Promise.all(partitions.map(({ slot }) => client.locate(slot)));
    const examined = [...new Set(masters)].map((server) =>
      examineServer(app, server, partitions[masters.indexOf(server)] as PartitionKeys).catch((error: unknown) =>
        failure(server.name, error),
      ),
    );
    return (await Promise.all(examined)).flat();
  } catch (error) {
    return failure(client.topology.name, error);
  }
}

async function examineServer(app: StoredApp, server: Server, partition: PartitionKeys): Promise<Check[]> {
  const connection = await server.connect();
  const checks: Check[] = [{ server: server.name, ability: 'connection', status: 'ok' }];
  const works = (name: string): boolean => checks.some(({ ability, status }) => ability === name && status === 'ok');
  for (const ability of abilitiesOf(server, connection, partition, app.settings.timeout)) {
    const check = { server: server.name, ability: ability.name };
    if (connection.failure || ability.needs?.some((name) => !works(name))) {
      checks.push({ ...check, status: 'untried' });
      continue;
    }
    const cause = await ability.attempt().then(
      () => undefined,
      (error: unknown) => describeFailure(connection.failure ?? error),
    );
    checks.push(cause === undefined ? { ...check, status: 'ok' } : verdictOn(app, server.name, ability, cause));
  }
  return checks;
}

function verdictOn(app: StoredApp, server: string, ability: Omit<Ability, 'attempt'>, cause: string): Check {
  const status = ability.isOptional ? 'limited' : 'missing';
  return { server, ability: ability.name, status, cause, fix: fixFor(app, ability, cause) };
}

function fixFor({ settings }: StoredApp, { name, fix }: Omit<Ability, 'attempt'>, cause: string): string {
  const pattern = `${settings.redis.keyPrefix}${settings.appName}:*`;
  const isRefused = REFUSED_BY_ACL.test(cause);
  if (/(access|publish to) .*channel/.test(cause)) return `Add &${pattern} to the user's ACL.`;
  if (/access .*key/.test(cause) && isRefused) return `Add ~${pattern} to the user's ACL.`;
  if (isRefused)
    return `Add +${name === 'connection' ? /'([\w|]+)' command/.exec(cause)?.[1] : name} to the user's ACL.`;
  const known: readonly (readonly [RegExp, string])[] = [
    [/WRONGPASS|NOAUTH|invalid password/, 'Check the user and the password. A token may have expired.'],
    [/certificate/, 'Use the name that the certificate has. For a private authority, set NODE_EXTRA_CA_CERTS.'],
    [/DB index|SELECT is not allowed/, 'Use database 0.'],
    [/cluster support disabled/, 'Leave out redis.cluster and redis.partitions.'],
    [/OOM|Out of memory/, 'Raise maxmemory, or set maxmemory-policy to allkeys-lru.'],
    [/READONLY|read only/i, 'Use the address of the primary, not that of a replica.'],
    [/ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENOENT/, 'Check the host and the port.'],
  ];
  const general =
    name === 'connection'
      ? 'Check the firewall, and the scheme: rediss:// for TLS, and redis:// without.'
      : 'Use Redis 6.2 or later, and do not rename or filter its commands.';
  return known.find(([symptom]) => symptom.test(cause))?.[1] ?? fix ?? general;
}
