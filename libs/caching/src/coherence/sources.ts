import { type Entry, NO_SOURCES } from '../local/entry.js';
import type { Epoch } from '../local/epoch.js';
import { deadlineOf, isPrivate, type Mark, typeOfMark, widen } from '../local/marks.js';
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

export const OUTDATED: Secret = unshareable(
  "It was built on something from before a change, such as what a route's guard read or a row that DataLoader remembers.",
);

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

  /** Takes over what an answer was built from. Of one that is not `tracked`, only its privacy counts. */
  inherit(other: Sources, tracked: boolean): void {
    for (const secret of other.secrets ?? []) this.keepPrivate(secret);
    if (!tracked) return;
    this.hasUnknownReads ||= other.hasUnknownReads;
    if (!other.areUnchanged) this.spoil(Math.min(other.goodUntil, other.checkedAt));
    this.dateFrom(other.asOf);
    // The keys of a batch all have the same.
    if (other.marks !== this.lastMerged) this.add((this.lastMerged = other.marks));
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
