import type { TimeProvider } from '../time/time-provider.js';
import { EvictionPolicy } from './eviction-policy.js';
import { ExpiryQueue } from './expiry-queue.js';
import { KeyIndex } from './key-index.js';
import type { LocalBudget } from './local-budget.js';
import type { LocalEntry } from './local-entry.js';

export interface LocalLimits {
  readonly maxEntries: number;
  readonly maxBytes: number;
  readonly budget: LocalBudget;
}

/** The L1 of one cache. It evicts only at its limits, and gives back entries past `keepUntil` without being asked. */
export class LocalStore<E extends LocalEntry> {
  private index: KeyIndex<E> = new KeyIndex();
  private policy: EvictionPolicy = new EvictionPolicy();
  private readonly expiry: ExpiryQueue<E>;
  private bytesHeld: number = 0;
  private evicted: number = 0;

  /** `onRemove` hears of every entry that leaves, except through `clear` and `close`. It must not change the store. */
  constructor(
    private readonly limits: LocalLimits,
    time: TimeProvider,
    private readonly onRemove: (entry: E) => void,
  ) {
    this.expiry = new ExpiryQueue(time, (entry) => this.delete(entry.key));
    limits.budget.tenants.push(this);
  }

  get size(): number {
    return this.policy.size;
  }

  get bytes(): number {
    return this.bytesHeld;
  }

  /** Entries that left to make room. Expiry and replacement do not count. */
  get evictions(): number {
    return this.evicted;
  }

  /** Counts as a use. The caller judges the entry's deadline. */
  get(key: string): E | undefined {
    const entry = this.index.get(key);
    entry?.use();
    return entry;
  }

  peek(key: string): E | undefined {
    return this.index.get(key);
  }

  /** Replaces the key's entry. One that could never fit is not kept, and neither is the one before it. */
  set(entry: E): void {
    const { maxEntries, maxBytes, budget } = this.limits;
    const replaced = this.index.get(entry.key);
    if (replaced === entry) return;
    if (entry.bytes > Math.min(maxBytes, budget.maxBytes) || maxEntries < 1) {
      this.delete(entry.key);
      this.onRemove(entry);
      return;
    }
    this.policy.rank(entry, replaced);
    if (replaced) {
      this.index.set(entry);
      this.release(replaced);
    }
    // Room is made before the entry joins a queue, so it cannot be its own victim.
    while (this.size + 1 > maxEntries || this.bytesHeld + entry.bytes > maxBytes) this.evict();
    budget.makeRoomFor(entry.bytes);
    if (!replaced) this.index.set(entry);
    this.policy.add(entry);
    this.expiry.add(entry);
    this.grow(entry.bytes);
  }

  delete(key: string): void {
    const entry = this.index.get(key);
    if (!entry) return;
    this.policy.keepStanding(entry);
    this.index.vacate(key);
    this.release(entry);
    this.expiry.rest();
  }

  /** Takes constant time. Gives the entries that were held, which must not be set again. */
  clear(): Iterable<E> {
    const cleared = this.index.values();
    this.index = new KeyIndex();
    this.policy = new EvictionPolicy();
    this.expiry.clear();
    this.grow(-this.bytesHeld);
    return cleared;
  }

  /** Empties the store and stops its timer for good. */
  close(): void {
    this.expiry.close();
    this.clear();
  }

  /** There must be an entry. */
  evict(): void {
    const victim = this.policy.chooseVictim() as E;
    this.index.delete(victim.key);
    this.evicted++;
    this.release(victim);
  }

  private grow(bytes: number): void {
    this.bytesHeld += bytes;
    this.limits.budget.bytes += bytes;
  }

  private release(entry: E): void {
    this.policy.remove(entry);
    this.expiry.remove(entry);
    this.grow(-entry.bytes);
    this.onRemove(entry);
  }
}
