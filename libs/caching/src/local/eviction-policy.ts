import { Departure, Ghosts } from './ghosts.js';
import { type LocalEntry, MAX_USES } from './local-entry.js';

const MIN_TRIAL_SHARE = 0.1;
const MAX_TRIAL_SHARE = 0.5;
/** A key that is missed within this share of the store's size after its eviction was evicted only just too early. */
const NEAR_MISS_SHARE = 0.1;
/** Bounds the pause of one eviction when nearly every entry of a huge store has been used. */
const MAX_REPRIEVES = 4096;

class Queue {
  size: number = 0;
  oldest: LocalEntry | undefined = undefined;
  private newest: LocalEntry | undefined = undefined;

  push(entry: LocalEntry): void {
    entry.older = this.newest;
    if (this.newest) this.newest.newer = entry;
    else this.oldest = entry;
    this.newest = entry;
    this.size++;
  }

  remove(entry: LocalEntry): void {
    const { older, newer } = entry;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    entry.older = entry.newer = undefined;
    this.size--;
  }
}

/**
 * S3-FIFO (Yang and others, SOSP 2023). A new key is on trial in a short queue. If it is used there, or comes back
 * soon after leaving, it joins the main queue, where each use buys one more round. So a scan passes through the trial
 * queue alone, and a hit only has to count itself.
 *
 * The trial queue's share follows the near misses of the two queues. At a fixed tenth, a working set that moves
 * would miss twice as often as under LRU.
 */
export class EvictionPolicy {
  private readonly trial: Queue = new Queue();
  private readonly main: Queue = new Queue();
  private readonly ghosts: Ghosts = new Ghosts();
  private trialShare: number = MIN_TRIAL_SHARE;

  get size(): number {
    return this.trial.size + this.main.size;
  }

  /** Gives a new entry the standing that its key has earned. Comes before the evictions that make room for it. */
  rank(entry: LocalEntry, replaced: LocalEntry | undefined): void {
    if (replaced) return entry.rank(replaced.established, replaced.uses);
    const departure = this.ghosts.recall(entry.key);
    // A key that went unused in the main queue starts over, or a loop slightly too long would flush that queue.
    if (departure === Departure.removedWhileHot) entry.rank(true, MAX_USES - 1);
    else if (departure === Departure.evictedOnTrial) entry.rank(true, 0);
    if (departure === Departure.evictedOnTrial) this.adapt(1);
    else if (departure === Departure.evictedFromMain) this.adapt(-1);
  }

  add(entry: LocalEntry): void {
    (entry.established ? this.main : this.trial).push(entry);
  }

  remove(entry: LocalEntry): void {
    (entry.established ? this.main : this.trial).remove(entry);
  }

  /** An invalidation or an expiry says nothing against a key, so a key in use comes back with its standing. */
  keepStanding(entry: LocalEntry): void {
    if (entry.established || entry.uses > 0) this.ghosts.remember(entry.key, Departure.removedWhileHot, this.size);
  }

  /** The entry to evict, for the caller to remove. There must be at least one. */
  chooseVictim(): LocalEntry {
    for (let reprieves = 0; ; reprieves++) {
      const queue = this.trial.size >= this.size * this.trialShare ? this.trial : this.main;
      const entry = queue.oldest!;
      if (entry.uses === 0 || reprieves === MAX_REPRIEVES) {
        const departure = entry.established ? Departure.evictedFromMain : Departure.evictedOnTrial;
        this.ghosts.remember(entry.key, departure, this.size);
        return entry;
      }
      queue.remove(entry);
      entry.rank(true, entry.established ? entry.uses - 1 : 0);
      this.main.push(entry);
    }
  }

  private adapt(entries: number): void {
    if (this.ghosts.recalledAge >= this.size * NEAR_MISS_SHARE) return;
    this.trialShare = Math.min(Math.max(this.trialShare + entries / this.size, MIN_TRIAL_SHARE), MAX_TRIAL_SHARE);
  }
}
