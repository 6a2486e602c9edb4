import { expect, it } from '@jest/globals';
import { Kind } from '../../databases/soak/journal.js';
import { judge } from './verdict.js';
import { DOOMED, FAILED, MISMATCH } from './workload.js';

const read = (version, at) => [Kind.read, 1, version, at, 1];
const committed = [Kind.committed, 1, 5, 100, 0];
const failed = [FAILED, 1, 0, 2_000, 0];
const outage = (of) => [{ of, from: 1_000, to: 3_000 }];

it.each<[string, any[][], any[], object]>([
  ['the new row', [[committed], [read(5, 9_000)]], [], {}],
  ['a row that was rolled back', [[read(DOOMED, 0)]], [], { uncommittedReads: 1 }],
  ['the old row in its writer', [[], [committed, read(4, 99), read(4, 101)]], [], { staleOwnReads: 1 }],
  ['an old row around the bound', [[committed], [read(2, 6_099), read(2, 6_101)]], [], { staleReads: 1 }],
  ['an old row after an outage', [[committed], [read(4, 8_999), read(4, 9_001)]], outage('Redis'), { staleReads: 1 }],
  ['a mismatch, even in an outage', [[[MISMATCH, 0, 0, 2_000, 0]]], outage('Redis'), { mismatches: 1 }],
  ['a write that fails without Redis', [[failed]], outage('Redis'), { failedWrites: 1 }],
  ['a write that fails without PostgreSQL', [[failed]], outage('PostgreSQL'), {}],
])('judges %s', (_, journals, outages, expected) => {
  const { faults } = judge(
    journals.map((entries) => () => entries),
    outages,
  );
  expect(Object.fromEntries(Object.entries(faults).filter(([, count]) => count > 0))).toEqual(expected);
});
