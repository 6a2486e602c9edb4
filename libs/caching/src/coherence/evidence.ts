/**
 * The rule for what may be kept:
 *
 *   A result carries its evidence. It is stored, kept in L1 or handed to a caller that joined, only if no mark in its
 *   evidence has changed since it was read.
 *
 * The race that it closes: a call has the old price in hand, a removal arrives and finds nothing to remove, and then the
 * old price is stored. Here the removal takes a tick in the change log, and the call looks at the log before it keeps anything.
 *
 * - `Evidence` has the marks of the entry itself, and `Sources` those of all that its value was built from.
 * - Every outcome has evidence, also a miss or a failure. `Sources.merge` adds it to that of the loader that asked.
 * - A mark may be added after the fact, as a result's tags are. It then counts from the tick at which the read began.
 * - A result that was read inside a transaction is private to its caller, and so is all that is built on it.
 * - A `set` has read nothing, and needs no evidence. It waits in L1, where each invalidation finds it.
 * - A gap in a stream ends its epoch, which counts as a change of every mark.
 * - A change that this process makes counts from its call, since the store lets no later read of the same cache overtake
 *   it. Where a read can, the change counts as later than that read: for the sources of a stored value while the change
 *   waits its turn, for sets while they are cleared one by one, and for a database whose log has not been read.
 */
import { type Entry, NO_SOURCES } from '../local/entry.js';
import type { Epoch } from '../local/epoch.js';
import { type CacheMarks, deadlineOf, isPrivate, type Mark, typeOfMark, widen } from '../local/marks.js';
import type { ChangeLog } from './change-log.js';

/** Past this many keys, or three times as many marks, a value depends on the caches of its sources as a whole. */
const MOST_KEYS = 1000;
/** Each key of a batch depends on all that its loader read, so a large batch reaches that point sooner. */
const MOST_KEYS_IN_BATCH = 100_000;

/** Why a result is private: mostly a transaction that something was read in. */
export interface Secret {
  /** For the log, unless that has said it already. */
  readonly reason: string | undefined;
  /** Whether the loader with these sources began it, and so answers for what it returns. */
  isOwnedBy(sources: Sources): boolean;
}

export function unshareable(reason: string | undefined): Secret {
  return { reason, isOwnedBy: () => false };
}

const OUTDATED: Secret = unshareable(
  "It was built on something from before a change, such as what a route's guard read or a row that DataLoader remembers.",
);

/** What one result for one key rests on. The log must stay open for as long as it is checked. */
export class Evidence {
  readonly tick: number;
  sources: Sources | undefined = undefined;

  private checkedAt: number;
  private hasKeyChanged: boolean = false;
  private hasGroupChanged: boolean = false;
  private isRenewed: boolean = false;
  /** A tag had changed before it was known, so that a caller may have joined after that. */
  private hasLateNews: boolean = false;
  /** Its tags are unknown, and something has changed since what its loader used was read. */
  private mayBeOutdated: boolean = false;

  constructor(
    private readonly log: ChangeLog,
    readonly marks: CacheMarks,
    readonly key: string,
    /** Those that are known so far. */
    public tags: readonly string[],
    public epoch: Epoch,
    /** By the app's clock. */
    readonly began: number,
  ) {
    this.tick = this.checkedAt = log.now;
  }

  /** Whether the result may be stored, kept in L1, or joined. */
  get stands(): boolean {
    return !this.isInvalidated && !this.isRenewed;
  }

  /** Another load or a new lifetime outdates a result too, but is no invalidation. */
  get isInvalidated(): boolean {
    return !this.standsAsSource || this.hasKeyChanged;
  }

  /** The same for a loader that waits for it. That one has the key's mark itself, and does not mind a renewal. */
  get standsAsSource(): boolean {
    return this.check() && !this.hasGroupChanged && !this.epoch.ended;
  }

  /** A lease knows nothing of changes before it, so it must not be taken once this process has made one since the call. */
  get mayBeLeased(): boolean {
    const { log, tick } = this;
    return log.now === tick || !this.marks.ofEntry(this.key, this.tags).some((it) => log.changedHereSince(it, tick));
  }

  /** Whether a caller that asked at this tick, and joined while the evidence stood, may have the result. */
  serves(askedAt: number): boolean {
    return askedAt <= this.tick || (!this.hasLateNews && askedAt <= (this.sources?.goodUntil ?? Infinity));
  }

  /** By the app's clock, its sources were valid at this time or later. */
  get sourcesAsOf(): number {
    if (this.mayBeOutdated || this.sources?.areOutdated) return -Infinity;
    const basis = this.sources?.basis;
    // A `memory` cache has no stream of its own to fall behind.
    return basis && (basis.epoch || !this.marks.arePrivate) ? Math.min(this.began, basis.asOf) : Infinity;
  }

  get isPrivate(): boolean {
    return this.sources?.isPrivate === true;
  }

  setTags(tags: readonly string[]): void {
    if (tags === this.tags) return;
    this.tags = tags;
    if (this.haveTagsChangedSince(this.tick)) this.hasGroupChanged = this.hasLateNews = true;
  }

  /**
   * For a loader that has returned or thrown. If it used something older than the load, the entry's own marks count from
   * then too. Where its `tags` are unknown, a caller that joined may have seen any of them invalidated.
   */
  conclude(tags: readonly string[] | undefined): void {
    const { log, sources } = this;
    const since = sources?.readSince;
    if (tags) this.setTags(tags);
    else this.hasLateNews ||= !log.isQuietSince(this.tick);
    if (!sources || since === undefined || since >= this.tick) return;
    this.mayBeOutdated = !tags && !log.isQuietSince(since);
    const hasChanged = this.marks.ofEntry(this.key, this.tags).some((mark) => log.changedSince(mark, since));
    // It may be older than the calls of all who have joined.
    if (hasChanged || sources.goodUntil < this.tick) sources.keepPrivate(OUTDATED);
  }

  /** Brings it up to date with the log, and says whether its sources stand. */
  check(): boolean {
    if (!this.log.isQuietSince(this.checkedAt)) this.checkOwnMarks();
    return this.sources?.stand !== false;
  }

  private checkOwnMarks(): void {
    const { log, marks, key, checkedAt } = this;
    const mark = marks.ofKey(key);
    this.hasKeyChanged ||= log.changedSince(mark, checkedAt);
    this.isRenewed ||= log.renewedSince(mark, checkedAt);
    this.hasGroupChanged ||= log.changedSince(marks.ofCache(key), checkedAt) || this.haveTagsChangedSince(checkedAt);
    this.checkedAt = log.now;
  }

  private haveTagsChangedSince(tick: number): boolean {
    const { log, marks, key, tags } = this;
    return (
      tags.length > 0 && !log.isQuietSince(tick) && marks.ofTags(key, tags).some((it) => log.changedSince(it, tick))
    );
  }
}

/**
 * The marks of all that one loader has read, or that a stored value was built from.
 * If this process has not heard of a change to one, it does before the fill: pinning them catches up with their streams.
 */
export class Sources {
  /** A mark had changed before it was added. Only callers that had asked by this tick may have the result. */
  goodUntil: number = Infinity;

  /** Set when the loader has used something that was read outside it, at this tick or later. */
  readSince: number | undefined = undefined;

  /** The date at which a value that is built on them has to expire. */
  deadline: number = Infinity;

  /** The keys of the loader's cache tell apart the callers that a source may answer differently. */
  hasScopedKeys: boolean = false;

  /** Some are of a `memory` cache, so that a value which is built on them holds only in this process. */
  hasPrivateMarks: boolean = false;

  /** A read has failed, or was cut short, so that the marks do not say all that the loader asked for. */
  hasUnknownReads: boolean = false;

  private readonly openedAt: number;
  /** With the tick at which each was added. */
  private ticks: Map<Mark, number> | undefined;
  private list: readonly Mark[] | undefined;
  private secrets: Set<Secret> | undefined;
  private checkedAt: number;
  private hasChanged: boolean = false;
  private hasSharedMarks: boolean = false;
  /** By the app's clock, they were valid at this time or later. */
  private asOf: number = Infinity;
  private keysLeft: number;
  private lastMerged: readonly Mark[] | undefined;

  constructor(
    private readonly log: ChangeLog,
    /** Ends with a gap in any stream. */
    private readonly epoch: Epoch,
    results: number,
  ) {
    this.openedAt = this.checkedAt = log.now;
    this.keysLeft = Math.min(MOST_KEYS, MOST_KEYS_IN_BATCH / results);
  }

  get stand(): boolean {
    return this.areUnchanged && !this.isPrivate;
  }

  get isPrivate(): boolean {
    return this.secrets !== undefined;
  }

  /** They are private for being older than the load, as those of another caller need not be. */
  get areOutdated(): boolean {
    return this.secrets?.has(OUTDATED) === true;
  }

  get areNone(): boolean {
    return this.ticks === undefined && this.readSince === undefined && this.stand;
  }

  get reasonForPrivacy(): string | undefined {
    return [...(this.secrets ?? [])][0]?.reason;
  }

  get marks(): readonly Mark[] {
    return this.ticks ? (this.list ??= [...this.ticks.keys()]) : NO_SOURCES;
  }

  /** For a copy of the value, if it depends on any stream or on anything that ages. */
  get basis(): Entry['basis'] {
    const { hasSharedMarks, epoch, asOf } = this;
    return hasSharedMarks || asOf < Infinity ? { epoch: hasSharedMarks ? epoch : undefined, asOf } : undefined;
  }

  /** Some of what was read was valid at this time, and maybe no later. */
  dateFrom(asOf: number): void {
    this.asOf = Math.min(this.asOf, asOf);
  }

  /** Adds marks that were read at this tick. */
  add(marks: readonly Mark[], tick: number = this.log.now): void {
    const isQuiet = this.log.isQuietSince(tick);
    for (const mark of marks) {
      if (isQuiet && this.ticks?.has(mark)) continue;
      if (!isQuiet && this.log.changedSince(mark, tick)) this.spoil(tick);
      this.note(this.keysLeft < 0 ? widenSource(mark) : mark);
    }
  }

  /** Takes over the evidence of an answer to the loader. Of one that is not `tracked`, only its privacy counts. */
  merge({ marks, key, tags, tick, began, sources }: Evidence, tracked: boolean): void {
    if (sources) this.inherit(sources, tracked);
    if (!tracked) return;
    this.add(marks.ofTags(key, tags), tick);
    if (!marks.arePrivate) this.dateFrom(began);
    if (sources?.readSince !== undefined) this.backdate(sources.readSince);
  }

  /** Takes over reads that were made elsewhere, and maybe before this loader started. */
  adopt(recorded: Sources, tracked: boolean, isOlder: boolean): void {
    this.inherit(recorded, tracked);
    const since = isOlder ? Math.min(recorded.openedAt, recorded.readSince ?? Infinity) : recorded.readSince;
    if (tracked && since !== undefined) this.backdate(recorded.epoch.ended ? -1 : since);
  }

  backdate(tick: number): void {
    this.readSince = Math.min(this.readSince ?? Infinity, tick);
  }

  keepPrivate(secret: Secret): void {
    if (!secret.isOwnedBy(this)) (this.secrets ??= new Set()).add(secret);
  }

  spoil(goodUntil: number): void {
    this.hasChanged = true;
    this.goodUntil = Math.min(this.goodUntil, goodUntil);
  }

  addUnknownRead(): void {
    this.hasUnknownReads = true;
    this.spoil(Infinity);
  }

  /** A loader's own change does not count against it. Call this right after one, if they stood right before. */
  excuseChange(): void {
    this.checkedAt = this.log.now;
  }

  private inherit(other: Sources, tracked: boolean): void {
    for (const secret of other.secrets ?? []) this.keepPrivate(secret);
    if (!tracked) return;
    this.hasUnknownReads ||= other.hasUnknownReads;
    if (!other.areUnchanged) this.spoil(Math.min(other.goodUntil, other.checkedAt));
    this.dateFrom(other.asOf);
    // The keys of a batch all have the same.
    if (other.marks !== this.lastMerged) this.add((this.lastMerged = other.marks));
  }

  private get areUnchanged(): boolean {
    const { log, ticks, checkedAt } = this;
    if (ticks && !this.hasChanged && !log.isQuietSince(checkedAt))
      for (const [mark, tick] of ticks) this.hasChanged ||= log.changedSince(mark, Math.max(tick, checkedAt));
    if (this.hasChanged || (this.hasSharedMarks && this.epoch.ended)) return false;
    this.checkedAt = log.now;
    return true;
  }

  private note(mark: Mark): void {
    const ticks = (this.ticks ??= new Map());
    if (ticks.has(mark)) return;
    const type = typeOfMark(mark);
    ticks.set(mark, this.log.now);
    this.list = undefined;
    if (type === 'tag') this.deadline = Math.min(this.deadline, deadlineOf(mark));
    if (isPrivate(mark)) this.hasPrivateMarks = true;
    else this.hasSharedMarks = true;
    if (this.keysLeft < 0) return;
    if (type === 'key') this.keysLeft--;
    if (this.keysLeft >= 0 && ticks.size <= 3 * MOST_KEYS) return;
    this.hasChanged = !this.areUnchanged;
    this.ticks = new Map([...ticks.keys()].map((narrow) => [widenSource(narrow), this.log.now]));
    this.keysLeft = -1;
  }
}

function widenSource(mark: Mark): Mark {
  return deadlineOf(mark) === Infinity ? widen(mark) : mark;
}
