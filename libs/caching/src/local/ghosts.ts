import { hashKey } from './key-hash.js';

/** How a key left. */
export const Departure = { unknown: 0, evictedOnTrial: 1, evictedFromMain: 2, removedWhileHot: 3 } as const;
export type Departure = (typeof Departure)[keyof typeof Departure];

const DEPARTURE_BITS = 0b11;
const MIN_SLOTS = 16;

/**
 * Remembers keys that have left, in 8 bytes each: a hash, how the key left, and when.
 * A newcomer overwrites whatever shares its slot, so the table forgets with no upkeep.
 */
export class Ghosts {
  /** For the key last recalled: how many others have left in the same way since. */
  recalledAge: number = 0;
  /** Two numbers a slot: the hash with the departure in its low bits, and that departure's count at the time. */
  private table: Int32Array | undefined = undefined;
  private readonly counts: Int32Array = new Int32Array(DEPARTURE_BITS + 1);

  /** `residents` is the number of entries in the store, which the table keeps up with. */
  remember(key: string, departure: Departure, residents: number): void {
    if (!this.table || this.table.length < 2 * residents) {
      this.table = new Int32Array(2 * 2 ** Math.ceil(Math.log2(Math.max(residents, MIN_SLOTS))));
    }
    const hash = hashKey(key);
    const at = slotOf(hash, this.table);
    this.table[at] = (hash & ~DEPARTURE_BITS) | departure;
    this.table[at + 1] = ++this.counts[departure]!;
  }

  /** How the key left, which is then forgotten. */
  recall(key: string): Departure {
    if (!this.table) return Departure.unknown;
    const hash = hashKey(key);
    const at = slotOf(hash, this.table);
    const ghost = this.table[at]!;
    if (((ghost ^ hash) & ~DEPARTURE_BITS) !== 0) return Departure.unknown;
    const departure = (ghost & DEPARTURE_BITS) as Departure;
    this.recalledAge = (this.counts[departure]! - this.table[at + 1]!) >>> 0;
    this.table[at] = 0;
    return departure;
  }
}

function slotOf(hash: number, table: Int32Array): number {
  return (hash >>> 1) & (table.length - 2);
}
