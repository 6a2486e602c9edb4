import type { Epoch } from '../local/epoch.js';
import { inEveryCache, type Invalidation, type Mark, widen } from '../local/marks.js';
import type { Intent } from '../store/intents.js';
import type { ChangeLog } from './change-log.js';
import { Effects, type Participant, type WritableParticipant } from './effects.js';
import type { LoaderRun } from './flight.js';
import type { HeldWrite, HeldWrites } from './held-writes.js';
import type { Secret, Sources } from './sources.js';

/** Past this, a write acts as a removal. */
const MOST_HELD_BYTES = 64 * 2 ** 20;

export const IN_TRANSACTION: string =
  'It was read inside a transaction, whose rows may be uncommitted or from an old snapshot.';

/** The changes to caches that belong to one database transaction. */
export class Transaction implements Secret {
  readonly reason: string = IN_TRANSACTION;
  isOpen: boolean = true;
  /** While it is set, an invalidation is only recorded, and first acts at the end. */
  defers: boolean = false;

  /** A source sees each statement, and checks each read, of a transaction that is on one of its connections. */
  sourceSees: 'nothing' | 'nothing yet' | 'only reads' | 'writes' = 'nothing';

  private readonly began: number;
  private effects: Map<Participant, Effects> | undefined;
  private touched: Set<Mark> | undefined;
  /** The tick of its own last change of a mark that nobody else had changed. */
  private ownChanges: Map<Mark, number> | undefined;
  private intent: Intent | undefined;
  private heldBytes: number = 0;
  private step: number = 0;
  /** The writes up to this step may have been rolled back. */
  private doubted: number = 0;

  constructor(
    private readonly log: ChangeLog,
    /** Ends with a gap in any stream. */
    private readonly epoch: Epoch,
    /** The loader that it was begun in. */
    private readonly origin: LoaderRun | undefined,
    private readonly openIntent: () => Intent | undefined,
  ) {
    log.open();
    this.began = log.now;
  }

  /** Invalidates at once, in a way that none of `owners` takes for someone else's change. */
  static applyFor(
    owners: readonly Transaction[],
    cache: Participant,
    type: Invalidation,
    subject: string,
  ): Promise<boolean> {
    const own: [Transaction, Mark][] = [];
    for (const mark of cache.marks.named(type, subject))
      for (const owner of owners) if (owner.touched?.has(mark) && owner.isOwn(mark)) own.push([owner, mark]);
    const applied = cache.invalidate(type, subject);
    for (const [owner, mark] of own) (owner.ownChanges ??= new Map()).set(mark, owner.log.now);
    return applied;
  }

  get hasEffects(): boolean {
    return this.touched !== undefined;
  }

  get mayStoreLoads(): boolean {
    return this.sourceSees === 'only reads' && !this.hasEffects;
  }

  isOwnedBy(sources: Sources): boolean {
    if (this.mayStoreLoads) return true;
    for (let run = this.origin; run; run = run.parent) if (run.sources === sources) return true;
    return false;
  }

  touch(marks: readonly Mark[]): void {
    for (const mark of marks) (this.touched ??= new Set()).add(mark).add(widen(mark));
  }

  /** Whether it has changed what has one of these marks. The cache may hold that as it was before. */
  hasTouched(marks: readonly Mark[]): boolean {
    const { touched } = this;
    return touched !== undefined && marks.some((mark) => touched.has(mark) || touched.has(inEveryCache(mark)));
  }

  /** Acts at once, and again at the end. */
  async invalidate(cache: Participant, type: Invalidation, subject: string): Promise<boolean> {
    const effects = this.effectsOn(cache);
    const noted: [Invalidation, string] = effects.hasRoomFor(type, subject) ? [type, subject] : ['all', ''];
    effects.invalidate(...noted, ++this.step);
    const recorded = this.record(cache, ...noted);
    const applied = this.defers || this.apply(cache, type, subject);
    const isRecorded = await recorded;
    return (await applied) && isRecorded;
  }

  async hold(cache: WritableParticipant, id: string, write: HeldWrite): Promise<boolean> {
    const effects = this.effectsOn(cache);
    if (this.heldBytes + write.bytes > MOST_HELD_BYTES || !effects.hasRoomFor('key', id))
      return this.invalidate(cache, 'key', id);
    this.heldBytes += write.bytes;
    effects.hold(cache, id, write, ++this.step);
    return this.record(cache, 'key', id, write.inPlace?.fields);
  }

  /** A savepoint has been rolled back, and it is unknown which writes it had. */
  doubtWrites(): void {
    this.doubted = this.step;
  }

  holdsWriteOf(cache: Participant, id: string): boolean {
    return this.effects?.get(cache)?.keys.get(id)?.isEmpty === false;
  }

  /** Never rejects. */
  async end(committed: boolean): Promise<void> {
    this.isOpen = false;
    if (!committed) this.doubtWrites();
    const repeated: Promise<unknown>[] = [];
    const held: (() => Promise<unknown>)[] = [];
    for (const [cache, effects] of this.effects ?? []) {
      if (effects.clears) repeated.push(this.apply(cache, 'all', ''));
      for (const tag of effects.tags.keys()) repeated.push(this.apply(cache, 'tag', tag));
      for (const [id, writes] of effects.keys) {
        if (writes.lastStep > this.doubted) held.push(() => this.commit(cache as WritableParticipant, effects, writes));
        else repeated.push(writes.store(undefined, 0, () => this.apply(cache, 'key', id)));
      }
    }
    if (held.length > 0) {
      await Promise.all(repeated);
      await Promise.all(held.map((commit) => commit()));
    }
    this.intent?.close();
    this.log.close();
    await Promise.all(repeated);
    // The contexts of work that it has started keep it alive.
    this.effects = this.touched = this.ownChanges = undefined;
  }

  /** The rule, for a held write: its marks count as read when the transaction began, as its snapshot was. */
  private async commit(cache: WritableParticipant, effects: Effects, writes: HeldWrites): Promise<unknown> {
    const { id } = writes;
    const tags = [...writes.tags];
    const [tokens, tagStep] = await Promise.all([cache.prepare(id, tags), effects.stepOfEntryTags(writes)]);
    const stands =
      (cache.marks.arePrivate || !this.epoch.ended) && cache.marks.ofEntry(id, tags).every((mark) => this.isOwn(mark));
    const removeKey = (): Promise<unknown> => cache.invalidate('key', id);
    return writes
      .store(stands ? tokens : undefined, Math.max(this.doubted, tagStep), removeKey)
      .catch(() => writes.store(undefined, 0, removeKey));
  }

  private apply(cache: Participant, type: Invalidation, subject: string): Promise<boolean> {
    return Transaction.applyFor([this], cache, type, subject);
  }

  /** Whether only this transaction has changed the mark since it began. */
  private isOwn(mark: Mark): boolean {
    return !this.log.changedSince(mark, this.ownChanges?.get(mark) ?? this.began);
  }

  private effectsOn(cache: Participant): Effects {
    const effects = this.effects?.get(cache) ?? new Effects();
    (this.effects ??= new Map()).set(cache, effects);
    return effects;
  }

  /** Notes what has to be invalidated at the end, here and in the store. */
  private record(
    { marks: cache }: Participant,
    type: Invalidation,
    subject: string,
    fields?: readonly string[],
  ): Promise<boolean> | true {
    const marks = cache.named(type, subject);
    this.touch(marks);
    return cache.arePrivate || ((this.intent ??= this.openIntent())?.record(marks, fields) ?? true);
  }
}
