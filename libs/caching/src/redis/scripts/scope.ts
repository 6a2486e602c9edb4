import { SEPARATOR } from './assembly.js';

/** What follows a cache's name in the keys of its entries. A set has no header, so its key states its format. */
export function roleOf(kind: string): string {
  return kind === 'set' ? 's1:' : 'e:';
}

/** Tells the script which cache a run of calls is for. */
export function scopeOf(escapedName: string, kind: string, version: string): string {
  return [escapedName, kind, roleOf(kind), version].join(SEPARATOR);
}

/** For calls that concern the stream, and no cache. */
export const TOPIC_SCOPE: string = scopeOf('', 'topic', '');
