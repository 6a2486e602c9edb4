// Plays one scenario of the history test after another, on the same three apps, and watches the heap.
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { closeAll } from '../rig/index.js';
import { DEPLOYMENTS, type Topology } from './deployments.js';
import { History } from './history.js';

const USAGE = `Usage: npm run soak -- [options]
  --minutes <n>     Run at least this long. Default: 5, unless --operations or --faults is given.
  --operations <n>  Run at least this many cache calls.
  --faults <n>      Inject at least this many faults.
  --seed <n>        The seed of the first scenario. Each further one adds 1. Default: random.
  --topology <name> ${Object.keys(DEPLOYMENTS).join(', ')}. Default: single.
  --calls <n>       How many calls each app begins per turn of the event loop. Default: 150.`;

const MEBIBYTE = 2 ** 20;
/** Over ten million operations, this is less than a byte for each. */
const ALLOWED_GROWTH = 8 * MEBIBYTE;
const FEWEST_HEAP_SAMPLES = 6;

function readOptions() {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({
    options: { minutes: text, operations: text, faults: text, seed: text, topology: text, calls: text },
  });
  const number = (name: keyof typeof values, fallback: number, valid = (value: number) => value > 0): number => {
    if (values[name] === undefined) return fallback;
    const value = Number(values[name]);
    if (!Number.isFinite(value) || !valid(value)) throw new Error(`--${name} cannot be "${values[name]}".`);
    return value;
  };
  const topology = (values.topology ?? 'single').trim().toLowerCase();
  if (!Object.hasOwn(DEPLOYMENTS, topology)) throw new Error(`There is no topology "${topology}".`);
  return {
    topology: topology as Topology,
    minutes: number('minutes', values.operations || values.faults ? 0 : 5),
    operations: number('operations', 0),
    faults: number('faults', 0),
    seed: number('seed', randomInt(1e9), Number.isInteger),
    calls: number('calls', 150),
  };
}

/** The first third is the warm-up. Gives how far the last third lies above the middle one, by their medians. */
function growthOf(samples: readonly number[]): number {
  const third = Math.floor(samples.length / 3);
  const median = (part: number[]): number => part.sort((a, b) => a - b)[part.length >> 1]!;
  return median(samples.slice(-third)) - median(samples.slice(third, 2 * third));
}

const inMebibytes = (bytes: number): string => `${(bytes / MEBIBYTE).toFixed(1)} MiB`;
const count = (n: number): string => n.toLocaleString('en-US');

async function soak({ topology, minutes, operations, faults, seed, calls }: ReturnType<typeof readOptions>) {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc') as () => void;
  let unhandledRejections = 0;
  process.on('unhandledRejection', (reason) => {
    if (unhandledRejections++ === 0) console.error('Unhandled rejection:', reason);
  });

  console.log(`Soaking on the ${topology} topology, from seed ${seed}.`);
  const history = await History.start(topology, calls);
  const { tally } = history;
  const heap: number[] = [];
  const cpuAtStart = process.cpuUsage();
  const began = performance.now();
  const seconds = (): number => (performance.now() - began) / 1000;
  for (let next = seed; seconds() < minutes * 60 || tally.operations < operations || tally.faults < faults; next++) {
    await history.check(next);
    collectGarbage();
    heap.push(process.memoryUsage().heapUsed);
    console.log(
      `${seconds().toFixed(0).padStart(4)} s  seed ${next}  ${count(tally.operations)} operations  ` +
        `${count(tally.faults)} faults  heap ${inMebibytes(heap.at(-1)!)}`,
    );
  }

  const ofAudits = (name: 'suspicions' | 'trueMismatches') => history.audits.reduce((n, it) => n + it.counts[name], 0);
  console.table({
    ...tally,
    suspicions: ofAudits('suspicions'),
    trueMismatches: ofAudits('trueMismatches'),
    unhandledRejections,
  });
  const { user, system } = process.cpuUsage(cpuAtStart);
  console.log(
    `No violation, at ${count(Math.round(tally.operations / seconds()))} operations a second ` +
      `and ${((user + system) / tally.operations).toFixed(0)} µs of this process's CPU for each.`,
  );
  if (unhandledRejections > 0) throw new Error(`There were ${unhandledRejections} unhandled rejections.`);
  if (heap.length < FEWEST_HEAP_SAMPLES) return console.log('The run was too short to judge the heap.');
  const growth = growthOf(heap);
  if (growth > ALLOWED_GROWTH) throw new Error(`The heap is not level: it grew by ${inMebibytes(growth)}.`);
  console.log(`The heap is level: it changed by ${inMebibytes(growth)} from the middle third of the run to the last.`);
}

let options: ReturnType<typeof readOptions>;
try {
  options = readOptions();
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`);
  process.exit(2);
}
try {
  await soak(options);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await closeAll();
}
