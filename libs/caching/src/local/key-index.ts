import { hashKey } from './key-hash.js';

const FIRST_MAP_KEYS = 120_000;
const OVERFLOW_MAPS = 128;
const MAX_VACATED_KEYS = 512;
const SMALL_MAP_KEYS = 512;
const DELETIONS_PER_COPY = 2048;

type Slots<E> = Map<string, E | undefined>;

/**
 * A `Map` from key to entry, without three of V8's costs.
 *
 * A `Map` rehashes in one go, which takes over 100 ms at a million keys. So the first map has a cap, and further keys
 * are spread over many. A cache below the cap pays for one plain lookup.
 *
 * A deleted slot stays in its chain until the next rehash, so a key that is deleted and set again and again gets
 * slower each time. `vacate` keeps the slot for a while instead.
 *
 * A rehashed table points to its successor. So once one has reached the old generation, all later ones follow it there
 * with their entries, however short-lived. A small map is therefore copied now and then, which ends that chain.
 */
export class KeyIndex<E extends { readonly key: string }> {
  private first: Slots<E> = new Map();
  private overflow: Slots<E>[] | undefined = undefined;
  private deletions: number = 0;
  private readonly vacated: Set<string> = new Set();

  get(key: string): E | undefined {
    return this.first.get(key) ?? this.overflowFor(key)?.get(key);
  }

  set(entry: E): void {
    this.slotsFor(entry.key).set(entry.key, entry);
  }

  delete(key: string): void {
    if (!this.first.delete(key)) this.overflowFor(key)?.delete(key);
    if (++this.deletions < DELETIONS_PER_COPY) return;
    this.deletions = 0;
    if (this.first.size <= SMALL_MAP_KEYS) this.first = new Map(this.first);
  }

  /** `delete`, for a key that is likely to be back soon. */
  vacate(key: string): void {
    this.slotsFor(key).set(key, undefined);
    if (this.vacated.add(key).size > MAX_VACATED_KEYS) this.releaseVacated();
  }

  *values(): Iterable<E> {
    for (const slots of [this.first, ...(this.overflow ?? [])]) {
      for (const entry of slots.values()) if (entry) yield entry;
    }
  }

  private overflowFor(key: string): Slots<E> | undefined {
    return this.overflow?.[hashKey(key) & (OVERFLOW_MAPS - 1)];
  }

  /** The map that has the key, or else the one that should get it. */
  private slotsFor(key: string): Slots<E> {
    if (!this.overflow && this.first.size < FIRST_MAP_KEYS) return this.first;
    const overflow = this.overflowFor(key);
    if (overflow?.has(key)) return overflow;
    if (this.first.size < FIRST_MAP_KEYS || this.first.has(key)) return this.first;
    this.overflow ??= Array.from({ length: OVERFLOW_MAPS }, (): Slots<E> => new Map());
    return overflow ?? this.slotsFor(key);
  }

  private releaseVacated(): void {
    for (const key of this.vacated) if (!this.get(key)) this.delete(key);
    this.vacated.clear();
  }
}
