import { inspect, type InspectOptions, isDeepStrictEqual, types } from 'node:util';
import type { Step } from '../values/refusal.js';

/** The first few tell a reader enough. */
const MOST_DIFFERENCES = 10;
/** Equal keys of two maps get one text. */
const WHOLE_ON_ONE_LINE: InspectOptions = {
  sorted: true,
  depth: null,
  breakLength: Infinity,
  maxArrayLength: null,
  maxStringLength: null,
};

export interface Difference {
  readonly steps: readonly Step[];
  readonly cached: unknown;
  readonly fresh: unknown;
}

/** The same place in the cached value and in each fresh one. */
interface Place {
  readonly parent: Place | undefined;
  readonly step: Step;
  readonly cached: unknown;
  readonly fresh: readonly unknown[];
}

/**
 * Where the fresh values agree with each other, and not with the cached one. So a timestamp or a random ID never counts.
 * It takes plain data, which may have cycles, and gives the shortest paths first.
 */
export function differences(cached: unknown, fresh: readonly unknown[]): Difference[] {
  const found: Difference[] = [];
  const places: Place[] = [{ parent: undefined, step: '', cached, fresh }];
  const visited = new Map<unknown, Set<unknown>>();
  for (const place of places) {
    const [first, ...others] = place.fresh;
    const kind = kindOf(first);
    const agrees = (other: unknown): boolean => (kind ? kindOf(other) === kind : isDeepStrictEqual(other, first));
    if (!others.every(agrees)) continue;
    if (!agrees(place.cached)) {
      if (found.push({ steps: stepsTo(place), cached: place.cached, fresh: first }) === MOST_DIFFERENCES) break;
    } else if (kind) {
      const met = visited.get(first) ?? new Set();
      if (met.has(place.cached)) continue;
      visited.set(first, met.add(place.cached));
      for (const inner of placesWithin(place)) places.push(inner);
    }
  }
  return found;
}

/** Of a value that has parts with paths of their own. */
function kindOf(value: unknown): 'array' | 'map' | 'object' | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (Array.isArray(value)) return 'array';
  if (types.isMap(value)) return 'map';
  return types.isDate(value) || types.isSet(value) || types.isUint8Array(value) ? undefined : 'object';
}

function placesWithin(parent: Place): Place[] {
  const [cached = new Map(), ...fresh] = [parent.cached, ...parent.fresh].map(partsOf);
  const isMap = types.isMap(parent.cached);
  const names = new Set(fresh[0]?.keys());
  // Where the names change with each load, as random IDs do, it means nothing that a cached one is missing.
  const areSteady = fresh.every((parts) => isDeepStrictEqual(new Set(parts.keys()), names));
  return Array.from(areSteady ? new Set([...cached.keys(), ...names]) : names, (name) => ({
    parent,
    step: isMap ? { text: `.get(${name})` } : name,
    cached: cached.get(name),
    fresh: fresh.map((parts) => parts.get(name)),
  }));
}

function partsOf(value: unknown): Map<string | number, unknown> {
  if (Array.isArray(value)) return new Map(value.entries());
  if (!types.isMap(value)) return new Map(Object.entries(value as object));
  return new Map(Array.from(value, ([key, part]) => [inspect(key, WHOLE_ON_ONE_LINE), part]));
}

function stepsTo(place: Place): Step[] {
  const steps: Step[] = [];
  for (let at = place; at.parent; at = at.parent) steps.push(at.step);
  return steps.reverse();
}
