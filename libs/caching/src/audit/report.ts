import { inspect } from 'node:util';
import { CacheMismatchError } from '../errors.js';
import type { Monitor } from '../reporting/monitor.js';
import { formatPath, type Step } from '../values/refusal.js';
import type { Difference } from './differences.js';

export interface Mismatch {
  readonly key: string;
  /** At least one. */
  readonly differences: readonly Difference[];
  readonly age: number;
}

const ADVICE = 'Something changed its source, and did not invalidate it.';

export function reportMismatch(monitor: Monitor, { key, differences, age }: Mismatch): void {
  const paths = differences.map(({ steps }) => pathOf(steps));
  const shapes = new Set(differences.map(({ steps }) => spell(pathOf(steps.map(withoutData)))));
  monitor.mismatch(key, paths, age);
  monitor.complain('warn', `The audit removed an entry that was stale in ${[...shapes].join(', ')}. ${ADVICE}`);
}

export function mismatchError(cache: string, { key, differences }: Mismatch): CacheMismatchError {
  const { steps, cached, fresh } = differences[0] as Difference;
  const path = pathOf(steps);
  const show = (value: unknown): string => inspect(value, { maxStringLength: 200, maxArrayLength: 10 });
  const message =
    `The entry ${inspect(key)} of the cache "${cache}" is stale in ${spell(path)}: ` +
    `the cache has ${show(cached)}, and the loader gives ${show(fresh)}. ${ADVICE}`;
  return new CacheMismatchError(message, cache, key, path, cached, fresh);
}

function pathOf(steps: readonly Step[]): string {
  return formatPath(steps).replace(/^\./, '');
}

function spell(path: string): string {
  return path === '' ? 'its whole value' : path;
}

/** An index would make each line of the log a new one, and a key of a map or a record may be somebody's address. */
function withoutData(step: Step): Step {
  return typeof step === 'string' && /^[A-Za-z_$]+\d?$/.test(step) ? step : { text: '[*]' };
}
