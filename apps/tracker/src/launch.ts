// Starts two processes of the tracker on a throw-away PostgreSQL and Redis. With --by-hand, those of by-hand/.
import { fileURLToPath } from 'node:url';
import { closeAll } from '../../../test/rig/cleanup.js';
import { startPostgres } from '../../../test/rig/postgres.js';
import { startProcess } from '../../../test/rig/process.js';
import { startRedis } from '../../../test/rig/redis.js';
import { seed } from './seed.js';

const isByHand = process.argv.includes('--by-hand');
const program = (name: string): string => fileURLToPath(new URL(isByHand ? `by-hand/${name}` : name, import.meta.url));

const outsideWrite = isByHand
  ? 'A change in psql invalidates nothing, so the task still shows the old name.'
  : 'A change in psql shows within a second.';
const code = isByHand
  ? 'The invalidations are in apps/tracker/src/by-hand.'
  : 'The code is in apps/tracker/src, and none of it invalidates anything. For the version in by-hand/, add -- --by-hand.';

const tour = (a: string, b: string, database: string, redis: string): string => `
Two processes share one database and one Redis. In another terminal:

  A=${a}/orgs/1 B=${b}/orgs/1 DB=${database}
  as() { curl -s -w '\\n%{http_code} %header{cache-status}\\n' -H "x-user: $1" "\${@:2}"; }

1. Ann (user 1) reads a task with its project, assignee and comments. The second answer is a hit.
  as 1 $A/tasks/1; as 1 $A/tasks/1

2. Bob (user 2) changes his name through the other process. The task shows it.
  as 2 $B/me -X PATCH --json '{"name":"Robert"}'; as 1 $A/tasks/1

3. ${outsideWrite}
  psql $DB -c "UPDATE projects SET name = 'Shop' WHERE id = 1"; sleep 1; as 1 $A/tasks/1

4. A change to another task leaves this one cached.
  as 2 $B/tasks/2 -X PATCH --json '{"status":"done"}'; as 1 $A/tasks/1

5. Roles are cached too. Ann demotes Bob, who can then no longer write.
  as 1 $A/members/2 -X PATCH --json '{"role":"viewer"}'; as 2 $B/tasks/2 -X PATCH --json '{"status":"todo"}'

6. A worker without Nest takes open tasks away from viewers. Bob leaves the report.
  as 1 $A/workload; DATABASE_URL=$DB REDIS_URL=${redis} node '${program('worker.js')}'; as 1 $A/workload

7. Ann deletes the project. The database cascades, and its tasks go.
  as 1 $A/tasks/1; as 1 $B/projects/1 -X DELETE; as 1 $A/tasks/1

${code}
Ctrl+C stops it all and deletes the data.`;

async function startTracker(env: NodeJS.ProcessEnv): Promise<string> {
  const main = program('main.js');
  const { ready } = await startProcess(process.execPath, [main], { ready: /The tracker is at (\S+)\n/, env });
  return ready[1]!;
}

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void closeAll().finally(() => process.exit()));

try {
  console.log('Starting PostgreSQL, Redis and two processes...');
  const database = await startPostgres();
  const env = { DATABASE_URL: database, REDIS_URL: (await startRedis()).url, PORT: '0' };
  await seed(database);
  const [a, b] = await Promise.all([startTracker(env), startTracker(env)]);
  console.log(tour(a, b, database, env.REDIS_URL));
} catch (error) {
  await closeAll();
  throw error;
}
