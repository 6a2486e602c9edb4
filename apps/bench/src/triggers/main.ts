// What the triggers add to a write, and what following the log costs a process. pgbench does the writing.
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { createCaching, type StandaloneCaching } from 'nestjs-coherent-cache/standalone';
import { closeAll, eventually, onCleanup, scratchFolder, startRedis } from '../../../../test/rig/index.js';
import { postgresProgram, startPostgres } from '../../../../test/rig/postgres.js';

const ROWS = 100_000;
const ROUNDS = 5;
const FOLLOW_SECONDS = 8;
/** The two are alike, but `plain` gets no trigger. Each has three key columns, of which one is hashed. */
const TABLES = ['plain', 'watched'] as const;

const createTable = (table: string): string => `
CREATE TABLE ${table} (id int PRIMARY KEY, project_id int, slug text UNIQUE, version int) WITH (autovacuum_enabled = off);
INSERT INTO ${table} SELECT n, n / 100, 'slug-' || n, 0 FROM generate_series(1, ${ROWS}) n;
CREATE INDEX ON ${table} (project_id);`;
const updateOne = (table: string): string =>
  `\\set id random(1, ${ROWS})\nUPDATE ${table} SET version = version + 1 WHERE id = :id`;
const updateAll = (table: string): string => `UPDATE ${table} SET version = version + 1`;
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc') as () => void;
const heap = (): number => (collect(), process.memoryUsage().heapUsed);

async function measure(url: string, redis: string, folder: string): Promise<void> {
  const run = async (program: string, ...args: string[]): Promise<string> =>
    (await promisify(execFile)(postgresProgram(program), [...args, url])).stdout;

  async function writesPerSecond(script: string, ...args: string[]): Promise<number> {
    await writeFile(join(folder, 'script'), `${script};\n`);
    const report = await run('pgbench', '-n', '-M', 'prepared', '-f', join(folder, 'script'), ...args);
    return Number(/tps = ([\d.]+) \((?:without|excluding)/.exec(report)?.[1]);
  }

  /** Microseconds for a statement on each table. They take turns, so that drift falls on both. */
  async function compare(script: (table: string) => string, count: number): Promise<[number, number]> {
    const times = { plain: [] as number[], watched: [] as number[] };
    for (let round = 0; round < ROUNDS; round++) {
      for (const table of TABLES) {
        await run('psql', '-c', `VACUUM ${table}`);
        times[table].push(1e6 / (await writesPerSecond(script(table), '-t', `${count}`)));
      }
    }
    return [median(times.plain), median(times.watched)];
  }

  async function startApp(): Promise<StandaloneCaching> {
    const sources = [postgres({ url, install: true, except: ['plain'] })];
    const caching = createCaching({ appName: 'bench', redis, sources }, { logger: { ...console, log() {} } });
    onCleanup(() => caching.close());
    await eventually(() => Object.values(caching.health().sources ?? {})[0]?.up);
    return caching;
  }

  async function follow(caching: StandaloneCaching, rate: number): Promise<object> {
    let lag = 0;
    const watching = setInterval(
      () => (lag = Math.max(lag, ...Object.values(caching.health().sources ?? {}).map((it) => it.lag))),
      50,
    );
    const [before, cpu] = [heap(), process.cpuUsage()];
    const reached = await writesPerSecond(updateOne('watched'), '-c', '4', '-R', `${rate}`, '-T', `${FOLLOW_SECONDS}`);
    await sleep(500);
    const { user, system } = process.cpuUsage(cpu);
    clearInterval(watching);
    return {
      'writes a second': Math.round(reached),
      '% of a core': Number(((user + system) / 1e4 / FOLLOW_SECONDS).toFixed(1)),
      'µs a write': Math.round((user + system) / (reached * FOLLOW_SECONDS)),
      'longest lag, ms': Math.round(lag),
      'heap growth, MB': Number(((heap() - before) / 1e6).toFixed(1)),
    };
  }

  await run('psql', '-c', TABLES.map(createTable).join(''));
  await (await startApp()).close();
  const [one, oneWatched] = await compare(updateOne, 5000);
  console.log(
    `One row: ${one.toFixed(0)} µs, and ${oneWatched.toFixed(0)} µs with triggers. They add ${(oneWatched - one).toFixed(0)} µs (target: 60).`,
  );
  const caching = await startApp();
  console.table([await follow(caching, 500), await follow(caching, 5000)]);
  await caching.close();
  const [all, allWatched] = await compare(updateAll, 1);
  console.log(
    `${ROWS} rows: ${(all / 1000).toFixed(0)} ms, and ${(allWatched / 1000).toFixed(0)} ms with triggers. They add ${((allWatched / all - 1) * 100).toFixed(0)}% (target: 50).`,
  );
}

try {
  await measure(await startPostgres(), (await startRedis()).url, await scratchFolder());
} finally {
  await closeAll();
}
