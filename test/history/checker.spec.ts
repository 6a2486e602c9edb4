import { beforeEach, describe, expect, it } from '@jest/globals';
import { Checker, type Cell, type Value } from './checker.js';

const BOUND = 100;
const [A, B, C] = [0, 1, 2];

describe('the checker of histories', () => {
  let now: number;
  let checker: Checker;
  let cell: Cell;

  beforeEach(() => {
    now = 0;
    checker = new Checker(() => now, BOUND);
    cell = checker.cell('key');
  });

  const begin = (app: number, method = 'remove') => checker.beginWrite(method, app, [cell]);
  const write = (app: number, method = 'remove', accepted = true) => {
    const begun = begin(app, method);
    checker.endWrite(begun, accepted);
    return begun;
  };
  /** The promise that is broken if a call that begins now gives this value. */
  const verdict = (app: number, value: Value, fromRedis = false) => {
    const began = checker.tick();
    checker.judge({ method: 'get', app, began, beganAt: now, askedRedis: fromRedis ? began : undefined }, cell, value);
    return checker.violations.pop()?.split(',')[0];
  };

  it('binds the author at once, Redis once it has confirmed, and the others on receipt or at the bound', () => {
    const old = checker.load(cell, C);
    const removal = write(A);
    expect([verdict(A, old), verdict(B, old, true), verdict(B, old)]).toEqual(['Promise 3', 'Promise 1', undefined]);

    removal.received[B] = checker.tick();
    now = BOUND - 1;
    expect([verdict(B, old), verdict(C, old)]).toEqual(['Promise 1', undefined]);

    now = BOUND;
    expect([verdict(C, old), verdict(C, checker.load(cell, B))]).toEqual(['Promise 2', undefined]);
  });

  it('allows a mismatch only after a write that Redis lacked for the bound, or one that a set may have overtaken', () => {
    const isRight = (value: Value) => checker.judgeMismatch('it', [{ cell, value, writes: cell.writes, at: 0 }]);
    const old = checker.load(cell, C);
    expect(isRight(old)).toBe(false);
    const removal = write(A, 'remove', false);
    expect(isRight(old)).toBe(true);
    now = BOUND - 1;
    checker.confirm(removal);
    expect(isRight(old)).toBe(false);

    const slow = begin(B, 'set');
    const value = checker.valueOf(slow, cell);
    write(A);
    checker.endWrite(slow, true);
    expect(isRight(value)).toBe(true);
    write(A);
    expect(isRight(value)).toBe(false);
    expect(checker.violations).toHaveLength(3);
  });

  it('allows two loads at rest, but only of one version', () => {
    const load = (app) => ({ cell: cell.name, version: cell.version, origin: 'load', app, tick: app });
    const values = [load(A), load(B)];
    checker.judgeAgreement(cell, values);
    expect(checker.violations).toEqual([]);
    write(C);
    checker.judgeAgreement(cell, [...values, load(C)]);
    expect(checker.violations).toEqual([expect.stringContaining('disagree')]);
  });

  it('allows either of two overlapping sets, but not both at rest, nor either after a later write', () => {
    const sets = [begin(A, 'set'), begin(B, 'set')];
    const values = sets.map((set) => checker.valueOf(set, cell));
    for (const set of sets) checker.endWrite(set, true);
    now = BOUND;
    checker.forgetOldWrites();
    expect(values.map((value) => verdict(B, value))).toEqual([undefined, undefined]);

    checker.judgeAgreement(cell, values);
    expect(checker.violations.splice(0)).toEqual([expect.stringContaining('disagree')]);

    write(C);
    now = 2 * BOUND;
    checker.forgetOldWrites();
    expect(values.map((value) => verdict(B, value))).toEqual(['Promise 2', 'Promise 2']);
  });

  it('orders the overlapping writes of one app', () => {
    const first = begin(A, 'set');
    write(A);
    expect(verdict(A, checker.valueOf(first, cell))).toBe('Promise 3');
  });

  it('lets an unconfirmed set take effect until its invalidation has been delivered', () => {
    const old = checker.load(cell, C);
    const set = write(A, 'set', false);
    const value = checker.valueOf(set, cell);
    now = BOUND;
    expect([verdict(A, old), verdict(B, old), verdict(B, value, true)]).toEqual(['Promise 3', undefined, undefined]);

    checker.confirm(set);
    expect([verdict(B, old, true), verdict(B, value, true)]).toEqual(['Promise 1', 'Promise 1']);
  });

  it('excuses a lost write only for those who cannot tell, and only until its author is back', () => {
    const old = checker.load(cell, C);
    const snapshot = checker.tick();
    write(A).received[B] = checker.tick();
    checker.doubtWritesAfter(snapshot);
    now = BOUND;
    expect([A, B, C].map((app) => verdict(app, old, true))).toEqual(['Promise 3', 'Promise 1', undefined]);

    checker.endDoubt();
    expect([verdict(C, old, true), verdict(C, old)]).toEqual(['Promise 1', undefined]);
  });
});
