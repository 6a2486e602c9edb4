import type { Result } from '../benchmark.js';
import { FLOORS, OURS, PEERS } from '../contestants/contestant.js';
import type { Footprint, HitRatio } from '../probes/local-tier.js';
import type { Delay } from '../probes/propagation.js';
import { quantile } from '../statistics.js';
import { figure, percent, rate, section } from './format.js';

function fastest({ scores }: Result, among: readonly string[]): number | undefined {
  const rates = among.flatMap((contestant) => scores.get(contestant)?.rate ?? []);
  return rates.length > 0 ? Math.max(...rates) : undefined;
}

function ratio(result: Result, among: readonly string[]): string | undefined {
  const [ours, theirs] = [fastest(result, [OURS]), fastest(result, among)];
  return ours && theirs ? `${(ours / theirs).toFixed(2)}x` : undefined;
}

const shown = (value: number | undefined, format: (value: number) => string): string | undefined =>
  value === undefined ? undefined : format(value);

export function mainTables(results: readonly Result[]): string[] {
  const present = (names: readonly string[]): string[] =>
    names.filter((name) => results.some(({ scores }) => scores.has(name)));
  const caches = present([OURS, ...PEERS]);
  const speed = section(
    'Calls a second',
    ['Work', ...caches, 'Floor', 'To fastest peer', 'Target', 'To floor', 'Spread'],
    results.map((result) => [
      result.scenario.title,
      ...caches.map((name) => shown(fastest(result, [name]), rate)),
      shown(fastest(result, FLOORS), rate),
      ratio(result, result.scenario.rivals ?? PEERS),
      `${result.scenario.target}x`,
      ratio(result, FLOORS),
      shown(result.scores.get(OURS)?.spread, percent),
    ]),
    'The floor is a `Map` lookup with one clock reading for L1 hits, and bare ioredis for the rest. ' +
      '"Set, one caller" is compared with the peers that have a bus. ' +
      `Spread is the distance between the fastest and the slowest round of ${OURS}.`,
  );
  const remote = results.filter(({ scenario }) => scenario.contestants.includes('ioredis'));
  const clients = present([OURS, ...PEERS, 'ioredis']);
  const cpu = section(
    'Redis CPU per call, in microseconds',
    ['Work', ...clients],
    remote.map(({ scenario, scores }) => [
      scenario.title,
      ...clients.map((name) => shown(scores.get(name)?.redisCpu, figure)),
    ]),
  );
  return remote.length > 0 ? [speed, cpu] : [speed];
}

export function otherTable(results: readonly Result[], delayedRoundTrip: number | undefined): string {
  return section(
    'Other interfaces and conditions',
    ['Work', 'Calls', 'Items', 'Redis CPU per call, µs', 'Beside', 'Ratio'],
    results.map((result) => {
      const { scenario, scores } = result;
      const ours = scores.get(OURS);
      const other = [...scores.keys()].find((name) => name !== OURS);
      return [
        scenario.title,
        shown(ours?.rate, rate),
        shown(ours && scenario.items && ours.rate * scenario.items, rate),
        shown(ours?.redisCpu, (cpu) => cpu.toFixed(1)),
        other && `${other}: ${rate(scores.get(other)!.rate)}`,
        other && ratio(result, [other]),
      ];
    }),
    shown(delayedRoundTrip, (time) => `A round trip on the delayed link took ${figure(time)} ms.`),
  );
}

export function racesTable(outcomes: ReadonlyMap<string, ReadonlyMap<string, string>>): string {
  const columns = [...outcomes.values()];
  return section(
    'Answers on two nodes',
    ['What happens', ...outcomes.keys()],
    [...(columns[0]?.keys() ?? [])].map((title) => [title, ...columns.map((column) => column.get(title))]),
    'Each cache has its default L1 settings, Redis as L2, a lifetime of one hour, and its bus if it has one. ' +
      'cache-manager has none, and does not claim to keep nodes in step. ' +
      "cacheable's bus is given error listeners, without which a cut ends its process. " +
      'Other settings, such as a serializer or a shorter L1 lifetime, change some of these outcomes.',
  );
}

export function propagationTable(delays: ReadonlyMap<string, Delay[]>): string {
  const quantiles = (samples: number[]): string[] => [0.5, 0.99].map((share) => figure(quantile(samples, share)));
  return section(
    'From a write to the other node, in milliseconds',
    ['Cache', 'Old value gone, median', 'p99', 'New value read, median', 'p99', 'Writes'],
    [...delays].map(([contestant, samples]) => [
      contestant,
      ...quantiles(samples.map(({ stale }) => stale)),
      ...quantiles(samples.map(({ visible }) => visible)),
      String(samples.length),
    ]),
    'Both are counted from the call of `set`. The two nodes share a process, and no connection.',
  );
}

export function idleTable(commandsPerSecond: number, seconds: number): string {
  return section(
    'Idle cost',
    ['Process', 'Redis commands a second', 'Counted for'],
    [['Three idle topics', commandsPerSecond.toFixed(2), `${seconds} s`]],
  );
}

export function hitRatioTable(ratios: readonly HitRatio[]): string {
  return section(
    'L1 hit ratio',
    ['Trace', 'L1 entries', OURS, 'LRU', 'Misses, against LRU'],
    ratios.map(({ trace, entries, ours, lru }) => {
      const change = (1 - ours) / (1 - lru) - 1;
      return [
        trace,
        entries.toLocaleString('en'),
        percent(ours),
        percent(lru),
        (change > 0 ? '+' : '') + percent(change),
      ];
    }),
  );
}

export function footprintTable({ entries, bytesWhenFilled, bytesAfterTurnover, longestPause }: Footprint): string {
  return section(
    'L1 memory',
    ['Entries', 'Bytes an entry when filled', 'After replacing all', 'Longest pause'],
    [[entries.toLocaleString('en'), figure(bytesWhenFilled), figure(bytesAfterTurnover), `${figure(longestPause)} ms`]],
    'Bytes are those beyond key and value. The pause includes garbage collection.',
  );
}
