import type { Cell, Checker } from './checker.js';
import { CACHES, KEYS } from './fleet.js';

export const FIELDS = ['left', 'right'];
export const TAGS = ['a', 'b', 'c', 'd', 'e'];

/** One key of one cache. A value has one cell, and a hash one for each of `FIELDS`. */
export interface Row {
  readonly key: string;
  readonly tags: readonly string[];
  readonly cells: readonly Cell[];
}

/** The source of truth, by cache. Four keys in a row have the same tags, which are none, one or two. */
export function createRows(checker: Checker): Row[][] {
  return CACHES.map(({ name, kind }) =>
    Array.from({ length: KEYS }, (_, index) => {
      const key = `k${index}`;
      const group = index >> 2;
      const names = kind === 'hash' ? FIELDS.map((field) => `${name}/${key}/${field}`) : [`${name}/${key}`];
      return {
        key,
        tags: [...TAGS, ...TAGS].slice(group, group + ((group + 1) % 3)),
        cells: names.map((cell) => checker.cell(cell)),
      };
    }),
  );
}

/** Two to four rows from the group of this one, since a batch has one list of tags. */
export function batchAround(rows: readonly Row[], index: number, choice: number): Row[] {
  return Array.from({ length: 2 + (choice % 3) }, (_, offset) => rows[(index & ~3) + ((index + offset) & 3)]!);
}
