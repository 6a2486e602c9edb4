// Three processes and an outside writer on one PostgreSQL, through one fault after another. It counts the wrong reads.
import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { closeAll, scratchFolder, startProcess, startRedis } from '../../../rig/index.js';
import { restartPostgres, startPgBouncer } from '../../../rig/postgres.js';
import { type Entry, entriesOf, Journal, Kind, now } from '../../databases/soak/journal.js';
import { openPool, startPostgres, startStandby } from '../../postgres.js';
import { BOUND, judge, type Outage } from './verdict.js';
import { choices, FAILED, MIGRATIONS, SCHEMA, WRITE } from './workload.js';

const USAGE = `Usage: npm run soak:postgres -- [options]
  --minutes <n>        Default: 5.
  --seed <n>           Decides the calls and the order of the faults. Default: a random one.
  --pgbouncer          Connect through PgBouncer in transaction mode.
  --programs <folder>  Where PostgreSQL's programs are. Default: those that the tests use.
  --blind              Leave a table without its trigger, to see the checker fail.`;

function readOptions() {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  try {
    const { values } = parseArgs({
      options: { minutes: text, seed: text, programs: text, pgbouncer: flag, blind: flag },
    });
    const [minutes, seed] = [Number(values.minutes ?? 5), Number(values.seed ?? randomInt(1e9))];
    if (!(minutes > 0)) throw new Error('--minutes must be above 0.');
    if (!Number.isInteger(seed)) throw new Error('--seed must be a whole number.');
    if (values.programs && !existsSync(join(values.programs, 'initdb'))) throw new Error('--programs has no initdb.');
    return { ...values, minutes, seed };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

async function soak({ minutes, seed, pgbouncer, blind }: ReturnType<typeof readOptions>) {
  const [server, redis, folder] = await Promise.all([startPostgres(), startRedis(), scratchFolder()]);
  const outside = openPool(server);
  await outside.query(SCHEMA);
  const standbyUrl = await startStandby(server);
  await openPool(standbyUrl).query(`ALTER SYSTEM SET recovery_min_apply_delay = ${BOUND + 2_000}`);
  await restartPostgres(standbyUrl);
  const url = pgbouncer ? await startPgBouncer(server) : server;
  const [{ server_version: version }] = (await outside.query('SHOW server_version')).rows;
  console.log(`Soaking PostgreSQL ${version}${pgbouncer ? ' behind PgBouncer' : ''} with --seed ${seed}`);

  const [chance, paths] = [choices(seed), [join(folder, '0')]];
  const journal = new Journal(paths[0]);
  function startWorker() {
    const path = join(folder, `${paths.length}`);
    const settings = {
      url,
      standbyUrl,
      redis: redis.url,
      path,
      seed: seed + paths.push(path),
      except: blind && 'items',
    };
    const program = fileURLToPath(new URL('worker.js', import.meta.url));
    return startProcess(process.execPath, [program, JSON.stringify(settings)], { ready: /working/ });
  }
  const workers = await Promise.all([0, 1, 2].map(startWorker));
  async function end(worker) {
    await worker.kill();
    if ((await worker.exited) !== null) throw new Error(`A worker failed:\n${worker.output()}`);
  }

  let isOver = false;
  /** It also notes what migrations have committed, and writers that died before they could. */
  async function writeOutside({ activeItem } = choices(seed - 1)) {
    for (; !isOver; await sleep(100)) {
      try {
        await outside.query(WRITE, [activeItem()]);
        const { rows } = await outside.query('SELECT id, version FROM items');
        journal.write(...rows.map(({ id, version }): Entry => [Kind.committed, id, version, now(), 0]));
      } catch {
        journal.write([FAILED, 0, 0, now(), 0]);
      }
    }
  }

  const outages: Outage[] = [];
  const outage = (of: Outage['of'], work: () => Promise<unknown>) => async () => {
    const from = now();
    await work();
    outages.push({ of, from, to: now() });
  };
  let migrations = 0;
  const migrate = () => outside.query(MIGRATIONS[migrations++ % MIGRATIONS.length]);
  const faults = {
    // One of them is the poller.
    async kills() {
      for (const at of workers.keys()) workers[at] = await end(workers[at]).then(startWorker);
    },
    migrations: () => migrate().then(() => sleep(3_000).then(migrate)),
    'Redis freezes': outage('Redis', () => redis.pause().then(() => sleep(4_000).then(() => redis.resume()))),
    'Redis goes back in time': outage('Redis', async () => {
      await redis.client.save();
      await sleep(1_500);
      await redis.kill();
      await sleep(2_000);
      await redis.restart({ keepData: true });
    }),
    'PostgreSQL restarts': outage('PostgreSQL', () => restartPostgres(server)),
    'PostgreSQL crashes': outage('PostgreSQL', () => restartPostgres(server, 'by a crash')),
  };

  const [start, writing] = [now(), writeOutside()];
  let round: string[] = [];
  try {
    // The pause is longer than the bound, so that what one fault has left stale is seen before the next clears it.
    while ((await sleep(BOUND + 2_000), now() - start < minutes * 60_000)) {
      if (round.length === 0) round = [...Object.keys(faults), 'migrations'];
      const [fault] = round.splice(chance.below(round.length), 1);
      console.log(`${Math.round((now() - start) / 1000)} s: ${fault} (at ${Math.round(now())})`);
      await faults[fault]();
    }
  } finally {
    isOver = true;
  }
  await Promise.all([writing, ...workers.map(end)]);
  return judge(
    paths.map((path) => () => entriesOf(path)),
    outages,
  );
}

const options = readOptions();
if (options.programs) process.env.TEST_POSTGRES_PROGRAMS = options.programs;
const { counts, faults, examples } = await soak(options).finally(closeAll);
console.table([{ ...counts, ...faults }]);
// A cache that serves nothing is never stale.
if (counts.hits < counts.reads / 4) examples.push('Too few reads were hits to show anything.');
if (counts.audits === 0) examples.push('The audit checked no hit.');
for (const example of examples) console.error(example);
if (examples.length > 0) process.exitCode = 1;
