import { OURS, PEERS, PEERS_WITH_BUS } from '../contestants/contestant.js';
import { datedRow, rowOf, smallRow } from '../rows.js';
import type { Scenario } from './scenario.js';
import { coldLoads, localHits, mixedLoad, redisHits, writes } from './workloads.js';

const local = { contestants: [OURS, ...PEERS, 'map'], target: 1.25 };
const remote = { contestants: [OURS, ...PEERS, 'ioredis'] };

export const MAIN_TABLE: readonly Scenario[] = [
  { ...local, id: 'l1-hit', title: 'L1 hit', prepare: localHits(smallRow) },
  { ...local, id: 'l1-hit-20kb', title: 'L1 hit, 20 KB', prepare: localHits(rowOf(20_000)) },
  { ...local, id: 'l1-hit-date', title: 'L1 hit, row with a Date', prepare: localHits(datedRow) },
  { ...remote, id: 'redis-hit', title: 'Redis hit, 64 callers', target: 2.5, prepare: redisHits(64) },
  { ...remote, id: 'set', title: 'Set, 64 callers, a second node listening', target: 2.5, prepare: writes(64) },
  { ...remote, id: 'cold', title: 'Cold getOrAdd, 64 callers', target: 2, prepare: coldLoads(64) },
  { ...remote, id: 'mixed', title: 'Mixed: 2 nodes, Zipf keys, 5% writes', target: 2, prepare: mixedLoad },
  { ...remote, id: 'redis-hit-1', title: 'Redis hit, one caller', target: 0.85, prepare: redisHits(1) },
  { ...remote, id: 'set-1', title: 'Set, one caller', target: 1, rivals: PEERS_WITH_BUS, prepare: writes(1) },
];
