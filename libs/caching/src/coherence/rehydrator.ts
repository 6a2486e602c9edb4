import { Copy, type Rehydration } from '../local/copy.js';
import type { ResolvedRehydrate } from '../options/settings.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { type EntryStore, isEntry, isLock, OCCUPIED } from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import { MOST_TAGS } from '../values/keys.js';
import type { Admission } from './admission.js';
import { checkAround, transactionOf } from './call-context.js';
import { AGAIN, type Flight, type Flights } from './flight.js';
import type { FlightLoader } from './flight-loader.js';
import type { Loading } from './loading.js';
import type { Outcome } from './outcome.js';

const SHORTEST_TIMEOUT = 1000;

type DueCopy = Copy & { readonly rehydration: Rehydration };

/** Loads entries anew in the background before they expire. The lease decides which process does. */
export class Rehydrator {
  private readonly running: Set<string> = new Set<string>();

  constructor(
    private readonly store: EntryStore,
    private readonly admission: Admission,
    private readonly flights: Flights<Outcome>,
    private readonly loader: FlightLoader,
    private readonly settings: ResolvedRehydrate,
    private readonly time: TimeProvider,
  ) {}

  /** Gives a call's outcomes, and starts on those that are due, with one call of its loader. */
  async watch(pending: Promise<Outcome[]>, loading: Loading): Promise<Outcome[]> {
    const callBegan = this.time.now();
    const outcomes = await pending;
    const now = this.time.now();
    // The loader would run in the caller's transaction, and see what that has not committed. A check stores nothing.
    const mustWait = transactionOf(loading.caller) ?? checkAround(loading.caller);
    const due = mustWait ? [] : outcomes.filter((outcome) => this.isDue(outcome, callBegan, now));
    if (due.length === 0) return outcomes;
    const shortest = due.reduce((least, { rehydration }) => Math.min(least, rehydration.nominal), Infinity);
    const background = loading.inBackground(Math.max(shortest * this.settings.timeoutFraction, SHORTEST_TIMEOUT));
    for (const copy of due) background.expect(copy.key);
    for (const copy of due) void this.rehydrate(copy, background);
    return outcomes;
  }

  /** An expired copy is a stale answer, whose load has just failed or is still running. */
  private isDue(outcome: Outcome, callBegan: number, now: number): outcome is DueCopy {
    if (!(outcome instanceof Copy) || !outcome.rehydration || this.running.has(outcome.key)) return false;
    return callBegan >= outcome.rehydration.dueAt && now < outcome.expiresAt;
  }

  private async rehydrate(copy: DueCopy, loading: Loading): Promise<void> {
    const { key: id, rehydration: previous } = copy;
    const { baseCooldown, maxCooldown } = this.settings;
    const { flights } = this;
    const flight = flights.open(id, tagsFor(copy, loading), this.time.now());
    let pause = baseCooldown;
    this.running.add(id);
    previous.dueAt = copy.expiresAt;
    try {
      const refusal = await this.takeLease(flight, previous);
      if (refusal !== undefined) return void (pause = refusal || pause);
      pause = Math.min(baseCooldown * 2 ** previous.failures++, maxCooldown);
      // A caller that misses meanwhile waits behind the lock. In memory there is none, and it joins.
      if (!this.store.isShared) flights.list(flight, flights.get(id));
      const cooldown = { failures: previous.failures, pause };
      // A failure is reported as a failed load, and the entry stays until it expires.
      await this.loader.load(flight, loading, { previous, cooldown }).catch(() => undefined);
    } finally {
      previous.dueAt = Math.min(this.time.now() + pause, copy.expiresAt);
      this.running.delete(id);
      flights.releaseLease(flight);
      flight.land(undefined, AGAIN);
      loading.pass(id);
    }
  }

  /** Nothing if the load may start. Otherwise how long to leave the key alone, where 0 is the usual pause. */
  private async takeLease(flight: Flight<Outcome>, previous: Rehydration): Promise<number | undefined> {
    const { key: id, evidence } = flight;
    const { tags } = evidence;
    const grant = await this.store.lease(id, { mode: 'rehydrate', tags, replaces: '*' });
    if (grant === undefined) return undefined;
    if (grant instanceof Unconfirmed || grant === OCCUPIED) return 0;
    if (isLock(grant)) return grant.timeLeft;
    flight.lease = grant;
    previous.failures = Math.max(previous.failures, grant.failures);
    const found = await this.store.read(id, undefined, tags);
    // Another process may have just done it.
    const isNewer = isEntry(found) && found.renewal?.revision !== previous.revision;
    if (found instanceof Unconfirmed || (isNewer && (await this.admission.accept(evidence, found)))) return 0;
    evidence.setTags(tags);
    return undefined;
  }
}

/** The new entry keeps the old one's tags, or a later `invalidateTag` would miss it. */
function tagsFor(copy: Copy, { options }: Loading): readonly string[] {
  const union = [...new Set([...copy.tags, ...options.tags])].sort();
  return union.length > (options.resultTags ? MOST_TAGS / 2 : MOST_TAGS) ? options.tags : union;
}
