import type { Epoch } from '../local/epoch.js';
import type { Mark } from '../local/marks.js';
import type { EntryStore, Tokens } from '../store/entry-store.js';
import { performance } from '../time/real-time.js';
import type { Changes } from './changes.js';

/** An entry with no more marks than this has them all pinned anew, which also mends one that Redis has evicted. */
const FEW_MARKS = 16;
/** A pin serves later entries for this long, or this share of its lifetime. They may go that much early. */
const LONGEST_REUSE = 1000;
const REUSE_SHARE = 1 / 16;
const MOST_REMEMBERED = 20_000;

interface Pinning {
  readonly tokens: Promise<Tokens | undefined>;
  readonly lifetime: number;
  readonly tick: number;
  readonly epoch: Epoch;
  /** In real time, like the lifetimes in Redis. */
  readonly servesUntil: number;
}

/**
 * Gets the tokens that an entry records. The keys of a batch, and the links of a chain, have most of their marks in
 * common, and would each pin them all. A token that is out of date only makes its entry invalid.
 */
export class Pins {
  private readonly recent: Map<Mark, Pinning> = new Map();

  constructor(private readonly changes: Changes) {}

  /** `undefined` when the store has not answered. */
  async pin(store: EntryStore, id: string, marks: readonly Mark[], lifetime: number): Promise<Tokens | undefined> {
    if (marks.length <= FEW_MARKS) return store.pin(id, marks, lifetime);
    const { recent } = this;
    const { log, joint } = this.changes;
    const now = performance.now();
    if (recent.size > MOST_REMEMBERED) recent.clear();
    const serves = (mark: Mark, pinning: Pinning | undefined): unknown =>
      pinning &&
      now < pinning.servesUntil &&
      lifetime <= pinning.lifetime &&
      !pinning.epoch.ended &&
      !log.changedSince(mark, pinning.tick);
    const missing = marks.filter((mark) => !serves(mark, recent.get(mark)));
    if (missing.length > 0) {
      const servesUntil = now + Math.min(LONGEST_REUSE, lifetime * REUSE_SHARE);
      const pinning = {
        tokens: store.pin(id, missing, lifetime),
        lifetime,
        tick: log.now,
        epoch: joint.epoch,
        servesUntil,
      };
      for (const mark of missing) recent.set(mark, pinning);
    }
    const pinnings = marks.map((mark) => recent.get(mark) as Pinning);
    const answers = new Map<Pinning, Tokens | undefined>();
    for (const pinning of new Set(pinnings)) answers.set(pinning, await pinning.tokens);
    if ([...answers.values()].includes(undefined)) {
      recent.clear();
      return undefined;
    }
    return new Map(marks.map((mark, at) => [mark, answers.get(pinnings[at] as Pinning)?.get(mark) as string]));
  }
}
