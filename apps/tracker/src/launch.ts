// Starts two processes of the tracker on a throw-away PostgreSQL and Redis.
import { fileURLToPath } from 'node:url';
import { closeAll } from '../../../test/rig/cleanup.js';
import { startPostgres } from '../../../test/rig/postgres.js';
import { startProcess } from '../../../test/rig/process.js';
import { startRedis } from '../../../test/rig/redis.js';
import { seed } from './seed.js';

const tour = (a: string, b: string, database: string): string => `
Two processes share one database and one Redis. In another terminal:

  A=${a}/orgs/1 B=${b}/orgs/1 DB=${database}
  as() { curl -s -w '\\n%{http_code} %header{cache-status}\\n' -H "x-user: $1" "\${@:2}"; }

1. Ann (user 1) reads a task with its project, assignee and comments. The second answer is a hit.
  as 1 $A/tasks/1; as 1 $A/tasks/1

2. Bob (user 2) changes his name through the other process. The task shows it.
  as 2 $B/me -X PATCH --json '{"name":"Robert"}'; as 1 $A/tasks/1

3. A change in psql shows within a second.
  psql $DB -c "UPDATE projects SET name = 'Shop' WHERE id = 1"; sleep 1; as 1 $A/tasks/1

4. A change to another task leaves this one cached.
  as 2 $B/tasks/2 -X PATCH --json '{"status":"done"}'; as 1 $A/tasks/1

5. Roles are cached too. Ann demotes Bob, who can then no longer write.
  as 1 $A/members/2 -X PATCH --json '{"role":"viewer"}'; as 2 $B/tasks/2 -X PATCH --json '{"status":"todo"}'

6. Ann deletes the project. The database cascades, and Bob's task leaves the report.
  as 1 $A/workload; as 1 $B/projects/1 -X DELETE; as 1 $A/workload

The code is in apps/tracker/src, and none of it invalidates anything. Ctrl+C stops it all and deletes the data.`;

async function startTracker(env: NodeJS.ProcessEnv): Promise<string> {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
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
  console.log(tour(a, b, database));
} catch (error) {
  await closeAll();
  throw error;
}
