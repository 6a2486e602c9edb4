// Plays one seed after another, and tells the story of a failure.
import { randomInt } from 'node:crypto';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { closeAll } from '../rig/cleanup.js';
import type { Library } from './app.js';
import { History, type Result, type Rig } from './history.js';
import { FAMILIES, type Family } from './plan.js';
import { Scheduler } from './scheduler.js';
import { shrink } from './shrink.js';
import { describeSetting } from './story.js';
import { realSeconds, takeOverProcess } from './virtual-process.js';
import { VirtualRedis } from './virtual-redis.js';

const USAGE = `Usage: npm run simulate -- [options]
  --seed <n>          The seed of the first history. Each further one adds 1. Default: random.
  --seconds <n>       Stop after this long. Default: 60, unless --histories is given.
  --histories <n>     Stop after this many.
  --failures <n>      Stop after this many failures. Default: 1.
  --library <folder>  Another build, such as its dist/esm.
  --with <a,b>        Use these in every history: ${FAMILIES.join(', ')}.
  --without <a,b>     Use these in none.
  --audit <when>      Whether a seed gives a history with the audit: never, only, or by default also, for every fourth.
  --ignore <pattern>  Pass over failures whose rule matches.
  --brief             Name each failure, without its story.
  --trace             Show every request, reply and ring in a story.`;

function readOptions() {
  const text = { type: 'string' } as const;
  const flag = { type: 'boolean' } as const;
  const numbers = { seed: text, seconds: text, histories: text, failures: text };
  const { values } = parseArgs({
    options: {
      ...numbers,
      library: text,
      with: text,
      without: text,
      audit: text,
      ignore: text,
      brief: flag,
      trace: flag,
    },
  });
  const number = (name: keyof typeof numbers, fallback: number): number => {
    if (values[name] === undefined) return fallback;
    if (!/^\d+$/.test(values[name])) throw new Error(`--${name} cannot be "${values[name]}".`);
    return Number(values[name]);
  };
  const families = (list: string | undefined): Family[] => {
    const names = (list?.split(',') ?? []) as Family[];
    for (const name of names) if (!FAMILIES.includes(name)) throw new Error(`There is no family "${name}".`);
    return names;
  };
  const { audit = 'also' } = values;
  if (!['never', 'only', 'also'].includes(audit)) throw new Error(`--audit cannot be "${audit}".`);
  return {
    ...values,
    audit,
    with: families(values.with),
    without: families(values.without),
    ignore: values.ignore === undefined ? undefined : new RegExp(values.ignore),
    seed: number('seed', randomInt(1e9)),
    seconds: number('seconds', values.histories ? Infinity : 60),
    histories: number('histories', Infinity),
    failures: number('failures', 1),
  };
}

type Options = ReturnType<typeof readOptions>;

async function tellStory(rig: Rig, failure: Result, options: Options): Promise<void> {
  const plan = await shrink(rig, failure);
  Error.stackTraceLimit = 10;
  console.log(describeSetting(plan.setting));
  const trace = options.trace ? (line: string) => console.log(`          ${line}`) : undefined;
  const { violation } = await History.replay(rig, plan, { tell: console.log, trace });
  console.log(`${violation!.rule}: ${violation!.text}`);
  const same = (['with', 'without', 'library'] as const).flatMap((name) =>
    options[name]?.length ? ` --${name} ${String(options[name])}` : [],
  );
  if (plan.setting.audit) same.push(' --audit only');
  console.log(`Replay: npm run simulate -- --seed ${plan.setting.seed} --histories 1${same.join('')}\n`);
}

function processorSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

async function simulate(options: Options): Promise<number> {
  const redis = await VirtualRedis.start();
  takeOverProcess();
  const library: Library = await (options.library
    ? import(pathToFileURL(resolve(options.library, 'standalone/index.js')).href)
    : import('nestjs-coherent-cache/standalone'));
  const rig = { library, redis };
  const began = realSeconds();
  const seconds = (): number => realSeconds() - began;
  const time = (): string => `${seconds().toFixed(1)} s (${processorSeconds().toFixed(1)} s of this process's CPU)`;
  let fingerprint = 'none';
  let [histories, answers, failures] = [0, 0, 0];
  const audited = { histories: 0, checks: 0, reported: 0, forgotten: 0 };
  const fails = ({ violation }: Result): boolean => violation !== undefined && !options.ignore?.test(violation.rule);
  const play = async (seed: number, isAudited: boolean): Promise<Result> => {
    const scheduler = new Scheduler(seed, options, isAudited);
    const history = new History(rig, scheduler.setting);
    const result = await history.play(scheduler.moves(history));
    answers += result.answers;
    audited.histories += Number(isAudited);
    audited.checks += result.audits;
    audited.reported += history.source.reported;
    audited.forgotten += history.source.forgotten;
    return result;
  };
  while (histories < options.histories && seconds() < options.seconds && failures < options.failures) {
    // The library makes errors as a matter of course, and their stacks are slow.
    Error.stackTraceLimit = 0;
    const seed = options.seed + histories++;
    let result = await play(seed, options.audit === 'only');
    fingerprint = result.fingerprint.slice(0, 12);
    if (!fails(result) && options.audit === 'also' && seed % 4 === 0) result = await play(seed, true);
    if (!fails(result)) continue;
    failures++;
    console.log(`Seed ${seed} fails (${result.violation!.rule}), after ${histories} histories and ${time()}.`);
    if (!options.brief) await tellStory(rig, result, options);
  }
  console.log(
    `${histories} histories from seed ${options.seed} in ${time()}: ${answers} answers, ` +
      `${failures} failures, last fingerprint ${fingerprint}.`,
  );
  console.log(
    `${audited.histories} histories with the audit: ${audited.checks} checks, ` +
      `${audited.reported} true mismatches, ${audited.forgotten} of them with no invalidation at all.`,
  );
  return failures;
}

let options: Options;
try {
  options = readOptions();
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`);
  process.exit(2);
}
try {
  process.exitCode = (await simulate(options)) > 0 ? 1 : 0;
} finally {
  await closeAll();
}
