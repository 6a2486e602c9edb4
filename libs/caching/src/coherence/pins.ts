import type { Entry } from '../local/entry.js';
import type { Epoch } from '../local/epoch.js';
import type { Mark } from '../local/marks.js';
import type { EntryStore, Tokens } from '../store/entry-store.js';
import { performance } from '../time/real-time.js';
import type { Soon } from './admission.js';
import type { Changes } from './changes.js';

/** An entry with no more marks than this has them all pinned anew, which also mends one that Redis has evicted. */
const FEW_MARKS = 32;
/** A pin serves later entries for this long, or this share of its lifetime. They may go that much early. */
const LONGEST_REUSE = 1000;
const REUSE_SHARE = 1 / 16;
const MOST_REMEMBERED = 20_000;

const NO_TOKENS: Tokens = new Map();

interface Pin {
  readonly mark: Mark;
  token: string | undefined;
  answer: Promise<void> | undefined;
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
  private readonly recent: Map<Mark, Pin> = new Map();

  constructor(private readonly changes: Changes) {}

  /** Pins those of an entry's sources that its fill is not to pin itself. `undefined` when the store has not answered. */
  ahead(store: EntryStore, id: string, { sources, lifetime }: Entry): Soon<Tokens | undefined> {
    if (sources.length > FEW_MARKS) return this.pinMany(store, id, sources, lifetime);
    const elsewhere = sources.filter((mark) => !store.isPinnedByFill(id, mark));
    return elsewhere.length === 0 ? NO_TOKENS : store.pin(id, elsewhere, lifetime);
  }

  private async pinMany(
    store: EntryStore,
    id: string,
    marks: readonly Mark[],
    lifetime: number,
  ): Promise<Tokens | undefined> {
    const { recent } = this;
    const { log, joint } = this.changes;
    const now = performance.now();
    if (recent.size > MOST_REMEMBERED) recent.clear();
    const serves = ({ servesUntil, lifetime: pinnedFor, epoch, tick, mark }: Pin): boolean =>
      now < servesUntil &&
      lifetime <= pinnedFor &&
      !epoch.ended &&
      (log.isQuietSince(tick) || !log.changedSince(mark, tick));
    const missing: Pin[] = [];
    const servesUntil = now + Math.min(LONGEST_REUSE, lifetime * REUSE_SHARE);
    const pins = marks.map((mark) => {
      const known = recent.get(mark);
      if (known && serves(known)) return known;
      const pin: Pin = {
        mark,
        lifetime,
        tick: log.now,
        epoch: joint.epoch,
        servesUntil,
        token: undefined,
        answer: undefined,
      };
      recent.set(mark, pin);
      missing.push(pin);
      return pin;
    });
    if (missing.length > 0) this.ask(store, id, missing, lifetime);
    const tokens = new Map<Mark, string>();
    for (const pin of pins) {
      if (pin.token === undefined) await pin.answer;
      if (pin.token === undefined) return undefined;
      tokens.set(pin.mark, pin.token);
    }
    return tokens;
  }

  private ask(store: EntryStore, id: string, pins: readonly Pin[], lifetime: number): void {
    const marks = pins.map(({ mark }) => mark);
    const answer = store.pin(id, marks, lifetime).then((tokens) => {
      for (const pin of pins) pin.token = tokens?.get(pin.mark);
      if (!tokens) this.recent.clear();
    });
    for (const pin of pins) pin.answer = answer;
  }
}
