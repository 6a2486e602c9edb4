import type { Cache } from 'nestjs-coherent-cache';
import { keysUpTo, type Row, smallRow } from '../rows.js';
import { forEachIndex, type Workload } from '../workload.js';
import { on } from './interfaces.js';
import type { Scenario } from './scenario.js';

const KEYS = 1000;

async function hitsWithLoader(cache: Cache<Row>): Promise<Workload<Row>> {
  const keys = keysUpTo(KEYS);
  const loaders = keys.map((_, id) => (): Row => smallRow(id));
  const call = (n: number): Promise<Row> => cache.getOrAdd(keys[n % KEYS]!, loaders[n % KEYS]!);
  await forEachIndex(KEYS, call);
  return { callers: 1, call, isRight: (row, n) => row.id === n % KEYS };
}

export const AUDIT: readonly Scenario[] = [
  on({ id: 'audit-off', title: 'L1 hit of getOrAdd, no audit' }, {}, hitsWithLoader),
  on({ id: 'audit-share', title: 'L1 hit of getOrAdd, audit: 0.01' }, { policy: { audit: 0.01 } }, hitsWithLoader),
  on(
    { id: 'audit-strict', title: "L1 hit of getOrAdd, audit: 'strict'" },
    { policy: { audit: 'strict' } },
    hitsWithLoader,
  ),
];
