import type { Changes } from '../coherence/changes.js';
import type { LocalTier } from '../local/local-tier.js';
import { type Mark, parseMark } from '../local/marks.js';
import type { EntryStore, PendingChanges } from '../store/entry-store.js';

/** Two readings of a server's clock differ by up to this much. */
const CLOCK_TOLERANCE = 10;

interface Tiers {
  readonly store: EntryStore;
  readonly local: LocalTier;
}

/** What the audits of an app's caches share. */
export class Audits {
  /** How many checks are waiting for a loader. Meanwhile any call may come from inside one. */
  loading: number = 0;

  private readonly caches: Map<string, Tiers> = new Map();

  constructor(
    readonly changes: Changes,
    /** Each must be asked before the next, to which it may hand a change on. */
    private readonly carriers: readonly PendingChanges[],
  ) {}

  add(store: EntryStore, local: LocalTier): void {
    this.caches.set(store.marks.cache, { store, local });
  }

  /** Gives a function that says whether a change of some marks may be on its way. If not, the log has all that were made. */
  watchPending(): (marks: readonly Mark[]) => Promise<boolean> {
    const watches = this.carriers.map((carrier) => carrier.watchPending());
    return async (marks) => {
      for (const mayBePending of watches) if (await mayBePending(marks)) return true;
      return false;
    };
  }

  /** After an eviction from Redis and a load elsewhere, this process may still have an older value than Redis. */
  async dropCopies(sources: readonly Mark[]): Promise<void> {
    const drops = this.entriesAmong(sources).map(async ({ store, local, id }) => {
      if (store.isShared && (await store.ageOf(id)) !== undefined) local.copies.delete(id);
    });
    await Promise.all(drops);
  }

  /** Whether the cached values among these sources are those that an entry of this age was built from. */
  async areOlder(sources: readonly Mark[], age: Promise<number>): Promise<boolean> {
    const ages = this.entriesAmong(sources).map(({ store, id }) => store.ageOf(id));
    const youngest = (await age) - CLOCK_TOLERANCE;
    return (await Promise.all(ages)).every((each) => each !== undefined && each >= youngest);
  }

  private entriesAmong(sources: readonly Mark[]): (Tiers & { readonly id: string })[] {
    return sources.map(parseMark).flatMap((mark) => {
      const tiers = mark?.type === 'key' ? this.caches.get(mark.cache) : undefined;
      return mark && tiers ? [{ ...tiers, id: mark.subject }] : [];
    });
  }
}
