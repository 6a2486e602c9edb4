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
 * - Every outcome has evidence, also a miss or a failure. `addTo` adds it to that of the loader that asked.
 * - A mark may be added after the fact, as a result's tags are. It then counts from the tick at which the read began.
 * - Where tags come from a value and there is none, the mark `any` of the cache stands for them.
 * - A result that was read inside a transaction is private to its caller, and so is all that is built on it.
 * - A `set` has read nothing, and needs no evidence. It waits in L1, where each invalidation finds it.
 * - A gap in a stream ends its epoch, which counts as a change of every mark.
 * - A change that this process makes counts from its call, since the store lets no later read of the same cache overtake
 *   it. Where a read can, the change counts as later than that read: for the sources of a stored value while the change
 *   waits its turn, for sets while they are cleared one by one, and for a database whose log has not been read.
 */
import type { Epoch } from '../local/epoch.js';
import { type CacheMarks, type Mark, widen } from '../local/marks.js';
import type { ChangeLog } from './change-log.js';
import { OUTDATED, type Sources } from './sources.js';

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
  /** Stands for the tags that a miss or an error cannot tell. */
  private anyTag: Mark | undefined = undefined;
  /** That mark has changed since something that the loader used was read. */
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
    else this.anyTag = widen(this.marks.ofCache(this.key));
    this.hasLateNews ||= this.hasAnyTagChangedSince(this.tick);
    if (!sources || since === undefined || since >= this.tick) return;
    this.mayBeOutdated = this.hasAnyTagChangedSince(since);
    const hasChanged = this.marks.ofEntry(this.key, this.tags).some((mark) => log.changedSince(mark, since));
    // It may be older than the calls of all who have joined.
    if (hasChanged || sources.goodUntil < this.tick) sources.keepPrivate(OUTDATED);
  }

  /** For the sources of a loader that has had the result. If that is not `tracked`, only its privacy counts. */
  addTo(outer: Sources, tracked: boolean): void {
    const { marks, sources } = this;
    if (sources) outer.inherit(sources, tracked);
    if (!tracked) return;
    outer.add(marks.ofTags(this.key, this.tags), this.tick);
    if (this.anyTag) outer.add([this.anyTag], Math.min(this.tick, sources?.readSince ?? Infinity));
    if (!marks.arePrivate) outer.dateFrom(this.began);
    if (sources?.readSince !== undefined) outer.backdate(sources.readSince);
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

  private hasAnyTagChangedSince(tick: number): boolean {
    return this.anyTag !== undefined && this.log.changedSince(this.anyTag, tick);
  }

  private haveTagsChangedSince(tick: number): boolean {
    const { log, marks, key, tags } = this;
    return (
      tags.length > 0 && !log.isQuietSince(tick) && marks.ofTags(key, tags).some((it) => log.changedSince(it, tick))
    );
  }
}
