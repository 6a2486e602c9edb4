import { rm, symlink } from 'node:fs/promises';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { z } from 'zod';
import { closeAll, onCleanup } from '../../../../test/rig/cleanup.js';
import { startPostgres } from '../../../../test/rig/postgres.js';
import { startRedis } from '../../../../test/rig/redis.js';
import { contest, type Contestant, CONTESTANTS, type Course, type Result } from './contest.js';
import { report } from './report.js';
import { makeRequests } from './requests.js';
import { Rows } from './rows.js';

const NAMES = Object.keys(CONTESTANTS) as Contestant[];
const USAGE = `Usage: npm run bench:tracker -- [options]
  --requests <n>     How many are measured. Default: 15000
  --history <n>      The warm-up asks once for each page of this many earlier reads. Default: 100000
  --connections <n>  Default: 16
  --seed <n>         Of the rows and the requests. Default: 1
  --only <names>     Some of ${NAMES.join(',')}
  --profile          Prints where each tracker's time goes, and writes its profile to .cache/`;

const count = z.coerce.number().int().positive();
const schema = z.object({
  requests: count.default(15_000),
  history: z.coerce.number().int().nonnegative().default(100_000),
  connections: count.default(16),
  seed: count.default(1),
  only: z.preprocess((names) => String(names).split(','), z.array(z.enum(NAMES))).default(NAMES),
  profile: z.boolean().default(false),
});

function readOptions(): z.infer<typeof schema> {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  try {
    const { values } = parseArgs({
      options: {
        requests: text,
        history: text,
        connections: text,
        seed: text,
        only: text,
        profile: flag,
        help: flag,
      },
    });
    if (!values.help) return schema.parse(values);
    console.log(USAGE);
    process.exit(0);
  } catch (error) {
    console.error(`${error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}

const { requests, history, connections, seed, only, profile: isProfiled } = readOptions();
const course: Course = { seed, ...makeRequests(seed, history, requests), connections, isProfiled };

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void closeAll().finally(() => process.exit(1)));

// The library is compiled into this package, where it would find the peers' older ioredis before its own.
const link = new URL('../node_modules', import.meta.resolve('nestjs-coherent-cache'));
await rm(link, { force: true });
await symlink(resolve('node_modules'), link, 'junction');

try {
  const server = await startPostgres();
  const redis = await startRedis();
  const admin = new pg.Pool({ connectionString: server }).on('error', () => {});
  onCleanup(() => admin.end());
  const urlOf = (database: string): string => server.replace(/\w+$/, database);
  await admin.query('CREATE DATABASE seeded');
  await new Rows(seed).insertInto(urlOf('seeded'));

  const results: Result[] = [];
  for (const [place, contestant] of only.entries()) {
    console.error(`${CONTESTANTS[contestant]}...`);
    // A database each, so that only ours pays for triggers.
    await admin.query(`CREATE DATABASE run${place} TEMPLATE seeded`);
    await redis.client.flushall();
    results.push(await contest(contestant, urlOf(`run${place}`), redis.url, course));
  }
  console.log(`\n${report(results, course)}`);
} finally {
  await closeAll();
}
