import { section } from '../report/format.js';
import { CONTESTANTS, type Course, type Result } from './contest.js';
import { type Loads, perfectLoads } from './judge.js';
import { type Kind, QUERIES } from './pages.js';
import { isWrite } from './requests.js';

const whole = (value: number = 0): string => Math.round(value).toLocaleString('en');
const times = (value: number): string => `${value.toFixed(2)}x`;
const sum = (loads: Loads): number => Object.values(loads).reduce((total, count) => total + count, 0);

const table = (title: string, head: string[], ...rows: string[][]): string => section(title, head, rows);

export function report(results: readonly Result[], { requests, warmUp, seed, connections }: Course): string {
  const measured = requests.slice(warmUp);
  const perfect = perfectLoads(requests, warmUp, seed);
  const kinds = Object.keys(QUERIES) as Kind[];
  return [
    `${whole(measured.length)} requests, ${whole(measured.filter(isWrite).length)} of them writes, after ` +
      `${whole(warmUp)} to warm up. Seed ${seed}, ${connections} connections, one process of the tracker.\n` +
      `${whole(perfect.distinct)} distinct pages and roles. ` +
      `Of the loads of perfect invalidation, ${whole(perfect.firstLoads)} are of one that had not been asked for before.`,
    table(
      'The tracker over HTTP',
      ['Cache', 'Requests/s', 'Queries/request', 'Loads', 'Stale answers', 'CPU µs/request', "Generator's CPU"],
      ...results.map((result) => [
        CONTESTANTS[result.contestant],
        whole(result.perSecond),
        (result.queries / measured.length).toFixed(3),
        whole(sum(result.loads)),
        whole(result.stale),
        whole(result.cpuMicroseconds),
        `${whole(100 * result.generatorShare)}%`,
      ]),
      ['Perfect invalidation', '', '', whole(sum(perfect.loads)), '', '', ''],
    ),
    table(
      'Loads by kind',
      ['Cache', ...kinds],
      ...results.map(({ contestant, loads }) => [CONTESTANTS[contestant], ...kinds.map((kind) => whole(loads[kind]))]),
      ['Perfect invalidation', ...kinds.map((kind) => whole(perfect.loads[kind]))],
    ),
    targets(results, sum(perfect.loads)),
  ].join('\n\n');
}

function targets(results: readonly Result[], perfect: number): string {
  const ours = results.find(({ contestant }) => contestant === 'ours');
  if (!ours) return '';
  const byTable = results.find(({ contestant }) => contestant === 'by-table');
  const [rival] = results.filter((each) => each !== ours && each.stale === 0).sort((a, b) => b.perSecond - a.perSecond);
  const rows: string[][] = [];
  const add = (target: string, figure: string, isMet: boolean): number =>
    rows.push([target, figure, isMet ? 'met' : 'missed']);

  add('No stale answer', whole(ours.stale), ours.stale === 0);
  const loads = sum(ours.loads) / perfect;
  add('At most 1.3x the loads of perfect invalidation', times(loads), loads <= 1.3);
  if (byTable) {
    const queries = ours.queries / byTable.queries;
    add('At most 0.2x the queries of invalidation by table', times(queries), queries <= 0.2);
  }
  if (rival) {
    const speed = ours.perSecond / rival.perSecond;
    add(`Twice the requests/s of the best that is never stale (${rival.contestant})`, times(speed), speed >= 2);
  }
  return table('Targets', ['Target', 'Measured', 'Outcome'], ...rows);
}
