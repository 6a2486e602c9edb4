import type { ResolvedPolicy } from '../options/settings.js';
import { expirationOf } from '../time/lifetime.js';
import { setImmediate } from '../time/real-time.js';
import type { TimeProvider } from '../time/time-provider.js';
import { Copy, type CopyOwner, type Rehydration } from './copy.js';
import { CopyIndex } from './copy-index.js';
import type { DerivedCopies } from './derived-copies.js';
import type { Entry } from './entry.js';
import { Epoch } from './epoch.js';
import { heapSizeOf } from './heap-size.js';
import type { LocalBudget } from './local-budget.js';
import { LocalStore } from './local-store.js';
import type { Mark } from './marks.js';

/** More copies than this under one mark are voided at once and left to eviction, so that there is no long pause. */
const MOST_EAGER_REMOVALS = 5000;
const ENDED = new Epoch().end();
const WITHHELD = new Epoch().end();

/** The call that has brought an entry into this process. */
export interface Origin {
  readonly key: string;
  readonly began: number;
  readonly epoch: Epoch;
}

/** One cache's L1. For the `memory` provider it is the only tier. */
export class LocalTier implements CopyOwner {
  readonly copies: LocalStore<Copy>;

  private tagged: CopyIndex = new CopyIndex();
  private hasDerived: boolean = false;
  /** With Redis, an expired value is asked of Redis, which knows whether it has been removed. */
  private readonly grace: number;
  private readonly createdAt: number;

  constructor(
    private readonly policy: ResolvedPolicy,
    budget: LocalBudget,
    private readonly time: TimeProvider,
    private readonly derivedCopies: DerivedCopies,
    private readonly onSourceChanged: (ids: readonly string[], source: Mark) => void,
  ) {
    const limits = { maxEntries: policy.localMaxEntries, maxBytes: policy.localMaxBytes, budget };
    this.copies = new LocalStore(limits, time, (copy) => this.unfile(copy));
    this.createdAt = time.now();
    this.grace = policy.provider === 'memory' ? policy.staleIfError : 0;
  }

  /** The copy that may be served now. With `expired`, also one that has only its grace left. */
  get(id: string, now: number, expired: boolean = false): Copy | undefined {
    const copy = this.copies.get(id);
    if (copy === undefined || now >= copy.keepUntil || (now >= copy.expiresAt && !expired)) return undefined;
    return copy.epoch.vouchesFor(this.createdAt + copy.began, now, this.policy.localTtlDisconnected) ? copy : undefined;
  }

  /** `since` is when the entry had its lifetime left, or earlier, so that no copy outlives the entry in its store. */
  copyOf(origin: Origin, entry: Entry, since: number): Copy {
    const { content, tags, sources, basis, opened } = entry;
    const began = Math.min(origin.began, basis?.asOf ?? Infinity) - this.createdAt;
    const expiresAt = expirationOf(since, entry.lifetime);
    const keepUntil = Math.min(expiresAt + this.grace, since + this.policy.localTtl);
    const rehydration = this.policy.rehydrate && this.rehydrationOf(entry, expiresAt);
    const schedule = expiresAt === keepUntil && !rehydration ? undefined : { expiresAt, rehydration };
    const marks =
      tags.length + sources.length === 0
        ? undefined
        : { tags, sources, owner: this, filing: { copy: undefined }, ended: since - this.createdAt };
    const bytes = opened?.bytes ?? (this.policy.provider === 'redis' ? 0 : heapSizeOf(origin.key, content, marks));
    const copy = new Copy(origin.key, bytes, keepUntil, content, began, basis?.epoch ?? origin.epoch, schedule, marks);
    if (opened) copy.open(opened.value);
    return copy;
  }

  keep(copy: Copy): void {
    if (copy.marks) this.file(copy);
    this.copies.set(copy);
  }

  /** Keeps a copy that is not served until the returned function is called, and not even then if it has been invalidated. */
  withhold(copy: Copy): () => void {
    const { epoch } = copy;
    copy.epoch = WITHHELD;
    this.keep(copy);
    return () => {
      if (copy.epoch === WITHHELD) copy.epoch = epoch;
    };
  }

  discard(copy: Copy): void {
    if (this.copies.peek(copy.key) === copy) this.copies.delete(copy.key);
  }

  dropTag(tag: string): void {
    this.drop(this.tagged.take(tag));
  }

  dropEveryTag(): void {
    for (const tag of this.tagged.names()) this.dropTag(tag);
  }

  dropDerived(copies: readonly Copy[], cause: Mark): void {
    this.drop(copies, cause);
  }

  /** Until when a copy was certainly valid, had this process heard of nothing since. */
  validAt(copy: Copy): number {
    return Math.max(this.createdAt + copy.began, copy.epoch.caughtUpAt);
  }

  /** For how long this process has had it. */
  ageOf(copy: Copy): number {
    return this.time.now() - this.createdAt - (copy.marks?.ended ?? copy.began);
  }

  clear(): void {
    const cleared = this.copies.clear();
    if (this.hasDerived) this.unfileSoon(cleared[Symbol.iterator]());
    this.hasDerived = false;
    this.tagged = new CopyIndex();
  }

  /** Derived copies from before the last `clear` may still be among them. */
  private drop(copies: Iterable<Copy>, source?: Mark): void {
    const dropped: string[] = [];
    for (const copy of copies) {
      if (dropped.length >= MOST_EAGER_REMOVALS) copy.epoch = ENDED;
      else if (this.copies.peek(copy.key) === copy) dropped.push(copy.key);
    }
    for (const id of dropped) this.copies.delete(id);
    // Afterwards, since a listener may make calls.
    if (source && dropped.length > 0) this.onSourceChanged(dropped, source);
  }

  private file(copy: Copy): void {
    const { tags, sources, filing } = copy.marks as NonNullable<Copy['marks']>;
    filing.copy = copy;
    this.tagged.add(tags, filing);
    this.derivedCopies.add(sources, filing);
    this.hasDerived ||= sources.length > 0;
  }

  private unfile({ marks }: Copy): void {
    if (!marks) return;
    marks.filing.copy = undefined;
    this.tagged.release(marks.tags);
    this.derivedCopies.release(marks.sources);
  }

  /** Without a long pause, however many they are. */
  private unfileSoon(copies: Iterator<Copy>): void {
    for (let done = 0; done < MOST_EAGER_REMOVALS; done++) {
      const next = copies.next();
      if (next.done) return;
      this.unfile(next.value);
    }
    setImmediate(() => this.unfileSoon(copies));
  }

  /** Measured back from the expiration, with the lifetime before jitter, so every read in every process agrees. */
  private rehydrationOf({ renewal }: Entry, expiresAt: number): Rehydration | undefined {
    if (!renewal || renewal.nominal === Infinity || expiresAt === Infinity) return undefined;
    const { nominal, named, revision } = renewal;
    const dueAt = expiresAt - nominal * (1 - (this.policy.rehydrate?.threshold ?? 1));
    return { nominal, named, revision, dueAt, failures: 0 };
  }
}
