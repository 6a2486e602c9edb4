import type { Row } from '../rows.js';
import { type OpenNode, TTL } from './contestant.js';

/** The floor of an L1 hit: one `Map` lookup, one clock reading and a promise that is already settled. */
export const open: OpenNode = async ({ load }) => {
  const entries = new Map<string, { row: Promise<Row>; expiresAt: number }>();
  const keep = (key: string, row: Promise<Row>): Promise<Row> => {
    entries.set(key, { row, expiresAt: Date.now() + TTL });
    return row;
  };
  return {
    getOrAdd(key) {
      const entry = entries.get(key);
      return entry !== undefined && Date.now() < entry.expiresAt ? entry.row : keep(key, load(key));
    },
    set: (key, row) => keep(key, Promise.resolve(row)),
    remove: async (key) => entries.delete(key),
  };
};
