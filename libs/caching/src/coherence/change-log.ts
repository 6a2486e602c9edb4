import { isTagInMemory, type Mark, typeOfMark, widen } from '../local/marks.js';
import type { TimeProvider } from '../time/time-provider.js';

/** A window keeps between one and two times this many characters of marks, each counted with its overhead. */
const MOST_CHARACTERS = 2 ** 21;
const OVERHEAD = 32;
/** An idle log lets go of its marks, unless they are too few to be worth new maps. */
const FEW_CHARACTERS = 2 ** 12;

/** The ticks at which things last happened to one mark. */
class History {
  constructor(
    /** By any process. */
    public changed: number,
    /** By this process. */
    public changedHere: number,
    /** Its entry was loaded again or given a new lifetime, which is no change. */
    public renewed: number,
    /** Of the last change, if the log keeps times. */
    public time: number,
  ) {}
}

/** The histories of the marks that were met lately. */
class Window {
  characters: number = 0;

  private recent: Map<Mark, History> = new Map();
  private older: Map<Mark, History> = new Map();
  /** Stands for every other mark, and is no earlier than anything that has happened to one. */
  private forgotten: History = new History(0, 0, 0, 0);
  /** What `forgotten` becomes when the older ones go. */
  private beforeRecent: History = this.forgotten;

  read(mark: Mark): History {
    return this.recent.get(mark) ?? this.older.get(mark) ?? this.forgotten;
  }

  write(mark: Mark): History {
    let history = this.recent.get(mark);
    if (history) return history;
    const { changed, changedHere, renewed, time } = this.older.get(mark) ?? this.forgotten;
    this.recent.set(mark, (history = new History(changed, changedHere, renewed, time)));
    this.characters += mark.length + OVERHEAD;
    return history;
  }

  rotate(now: number, time: number): void {
    [this.older, this.recent, this.characters] = [this.recent, new Map(), 0];
    [this.forgotten, this.beforeRecent] = [this.beforeRecent, new History(now, now, now, time)];
  }
}

/** The process's clock of changes, and the tick at which each mark last changed. What it has forgotten counts as changed. */
export class ChangeLog {
  now: number = 0;

  /** Keys have a window of their own, so that many writes do not push the tags out. */
  private readonly keys: Window = new Window();
  private readonly groups: Window = new Window();
  private readonly unsettled: Mark[] = [];
  private readers: number = 0;
  private skipped: number = 0;
  private skippedInMemory: number = 0;
  private clock: Pick<TimeProvider, 'now'> | undefined;

  /** `beforeForgetting` lets slow loads check their evidence while the log can still tell. */
  constructor(private readonly beforeForgetting: () => void) {}

  /** While it is not, nobody is going to ask about a mark. */
  get isOpen(): boolean {
    return this.readers > 0;
  }

  /** Each must be followed by one `close`. */
  open(): void {
    this.readers++;
  }

  close(): void {
    if (--this.readers > 0 || this.keys.characters + this.groups.characters < FEW_CHARACTERS) return;
    for (const window of [this.keys, this.keys, this.groups, this.groups])
      window.rotate(this.now, this.clock?.now() ?? 0);
  }

  /** From now on it stays open, and also notes when each change came. */
  keepTimes(clock: Pick<TimeProvider, 'now'>): void {
    if (!this.clock) this.open();
    this.clock = clock;
  }

  /** Comes before each change. While the log is closed, this is all that it needs. */
  makeRoom(): void {
    // Any mark may have changed.
    if (!this.isOpen) return void (this.skipped = ++this.now);
    this.rotateIfFull(this.keys);
    this.rotateIfFull(this.groups);
  }

  /** Any tag of a `memory` cache may have changed. */
  skipTagsInMemory(): void {
    this.skippedInMemory = ++this.now;
  }

  change(mark: Mark, isMadeHere: boolean): void {
    const history = this.windowOf(mark).write(mark);
    const wider = this.groups.write(widen(mark));
    history.changed = wider.changed = ++this.now;
    if (this.clock) history.time = wider.time = this.clock.now();
    if (isMadeHere) history.changedHere = this.now;
  }

  renew(mark: Mark): void {
    this.rotateIfFull(this.keys);
    this.keys.write(mark).renewed = ++this.now;
  }

  /** For a change that later reads may overtake. It counts as later than any of them, until the returned function is called. */
  unsettle(marks: readonly Mark[]): () => void {
    const reached = [...marks, ...marks.map(widen)];
    this.unsettled.push(...reached);
    return () => reached.forEach((mark) => this.unsettled.splice(this.unsettled.indexOf(mark), 1));
  }

  isAnyUnsettled(marks: readonly Mark[]): boolean {
    return this.unsettled.length > 0 && marks.some((mark) => this.unsettled.includes(mark));
  }

  /** Whether no mark at all has changed since this tick, which spares the usual call from naming its marks. */
  isQuietSince(tick: number): boolean {
    return tick === this.now && this.unsettled.length === 0;
  }

  changedSince(mark: Mark, tick: number): boolean {
    const isSkipped = this.skipped > tick || (this.skippedInMemory > tick && isTagInMemory(mark));
    return isSkipped || this.windowOf(mark).read(mark).changed > tick || this.unsettled.includes(mark);
  }

  changedHereSince(mark: Mark, tick: number): boolean {
    return this.windowOf(mark).read(mark).changedHere > tick;
  }

  timeOfChange(mark: Mark): number {
    return this.windowOf(mark).read(mark).time;
  }

  renewedSince(mark: Mark, tick: number): boolean {
    return this.keys.read(mark).renewed > tick;
  }

  private rotateIfFull(window: Window): void {
    if (window.characters <= MOST_CHARACTERS) return;
    this.beforeForgetting();
    window.rotate(this.now, this.clock?.now() ?? 0);
  }

  private windowOf(mark: Mark): Window {
    return typeOfMark(mark) === 'key' ? this.keys : this.groups;
  }
}
