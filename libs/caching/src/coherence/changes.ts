import { DerivedCopies } from '../local/derived-copies.js';
import { JointEpoch } from '../local/joint-epoch.js';
import { type CacheMarks, type Invalidation, type Mark, parseMark } from '../local/marks.js';
import type { CallContext } from './call-context.js';
import { ChangeLog } from './change-log.js';
import { RunningLoads } from './running-loads.js';
import { Sources } from './sources.js';

/** Takes each change to all that it reaches beyond its own cache: the log, and the derived copies. One serves the whole app. */
export class Changes {
  readonly running: RunningLoads;
  readonly log: ChangeLog = new ChangeLog(() => this.running.checkAll());
  readonly joint: JointEpoch = new JointEpoch();
  readonly derived: DerivedCopies = new DerivedCopies();
  /** Of the app's sources, percent-encoded. */
  readonly sourceNames: Set<string> = new Set();
  /** Loads, and entries that have sources, wait for it. */
  sourcesStarting: Promise<void> | undefined;
  /** Says why no load may be stored, if none may. */
  findBlindSpot: (() => string | undefined) | undefined;

  constructor(readonly context: CallContext) {
    this.running = new RunningLoads(context);
  }

  openSources(results: number): Sources {
    return new Sources(this.log, this.joint.epoch, results);
  }

  /** A query that was refused or has failed leaves no mark. */
  mayRestOnSource({ isPrivate, hasUnknownReads, marks }: Sources): boolean {
    return isPrivate || hasUnknownReads || marks.some((mark) => this.sourceNames.has(parseMark(mark)?.cache ?? ''));
  }

  /** Comes before each change, and says whether it needs more than to be counted. Its marks are named only then. */
  announce(): boolean {
    this.log.makeRoom();
    return this.log.isOpen || !this.derived.isEmpty;
  }

  /** The log has not been told of changes to a cache that this process starts to follow only now. */
  follow(cache: CacheMarks): void {
    for (const mark of cache.named('all', '')) this.record(mark, false);
  }

  /** For marks that may have changed unnoticed. What has them is a miss, and is not stored, until it is undone. */
  distrust(marks: readonly Mark[]): () => void {
    const undos = [this.log.unsettle(marks), this.context.scrutinise()];
    return () => undos.splice(0).forEach((undo) => undo());
  }

  /** A change that another process has made. */
  heard(mark: Mark): void {
    this.record(mark, false);
    this.derived.drop(mark);
  }

  /** A change that this process is making. It does not count against the loaders that are making it. */
  made(cache: CacheMarks, type: Invalidation, subject: string): void {
    if (!this.announce()) return;
    const marks = cache.named(type, subject);
    const authors: Sources[] = [];
    for (let run = this.context.current?.run; run; run = run.parent)
      if (!run.isComplete && run.sources.stand) authors.push(run.sources);
    for (const mark of marks) this.record(mark, true);
    for (const sources of authors) sources.excuseChange();
    // Last, since a listener may make changes of its own.
    for (const mark of marks) this.derived.drop(mark);
  }

  private record(mark: Mark, isMadeHere: boolean): void {
    if (!this.log.isOpen) return;
    this.log.change(mark, isMadeHere);
    this.running.reviewSoon();
  }
}
