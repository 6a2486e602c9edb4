import { bytesOf, type Content, type Entry, NO_SOURCES, type Timing } from '../local/entry.js';
import type { LocalTier } from '../local/local-tier.js';
import type { CacheMarks, Invalidation } from '../local/marks.js';
import { type CallOptions, NO_TAGS } from '../options/call-options.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import {
  type Edit,
  type Edited,
  type EntryStore,
  isEntry,
  isRefresh,
  itemsChangedBy,
  type Tokens,
} from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { Admission, Soon } from './admission.js';
import { transactionOf } from './call-context.js';
import type { Changes } from './changes.js';
import type { WritableParticipant } from './effects.js';
import type { Invalidator } from './invalidator.js';
import type { Lifetimes } from './lifetimes.js';
import type { Enclosing } from './overlap.js';

/** The tokens for a write are used at once. */
const PIN_LIFETIME = 5000;
const NOT_CONFIRMED = new Unconfirmed('it did not confirm');

/**
 * How a change is made, from top to bottom.
 *
 * 1. Inside a transaction, a write is held until the commit, and an invalidation is noted for the end.
 * 2. The change is applied in this process: it takes a tick in the log, and copies and derived copies go.
 * 3. The store makes the change and tells the other processes, in one step.
 * 4. A `put` waits in L1, where invalidations reach it, and is served once the store confirms it.
 *    If it does not confirm, step 2 is repeated, since a read that was sent meanwhile may have found the old entry.
 */
export class WritePath implements WritableParticipant {
  readonly marks: CacheMarks;

  constructor(
    private readonly store: EntryStore,
    private readonly local: LocalTier,
    private readonly admission: Admission,
    private readonly invalidator: Invalidator,
    private readonly lifetimes: Lifetimes,
    private readonly changes: Changes,
    /** A set takes no part in transactions. */
    private readonly isSet: boolean,
    private readonly enabled: boolean,
    private readonly time: TimeProvider,
  ) {
    this.marks = store.marks;
  }

  put(id: string, content: Content, options: CallOptions): Promise<boolean> {
    const { transaction } = this;
    if (!transaction) return this.putNow(id, content, options, undefined);
    const store = (tokens: Tokens): Promise<boolean> => this.putNow(id, content, options, tokens);
    return transaction.hold(this, id, { tags: options.tags, bytes: bytesOf(content), store });
  }

  /** `put`, if what `look` finds is expected. As at a commit, the store refuses it if the key has been changed since. */
  async putIf(id: string, content: Content, options: CallOptions, look: () => Soon<boolean>): Promise<boolean> {
    if (this.transaction) return (await look()) && this.put(id, content, options);
    const tokens = await this.prepare(id, options.tags);
    if (!tokens) return false;
    // Memory checks no tokens, so nothing may come between its look and the write.
    const isExpected = look();
    return (isExpected instanceof Promise ? await isExpected : isExpected) && this.putNow(id, content, options, tokens);
  }

  /** `options` give the entry a new lifetime. */
  async edit(id: string, edit: Edit, options?: CallOptions): Promise<Edited> {
    const { transaction } = this;
    if (!this.enabled || (options && this.lifetimes.isOver(options, this.time.now())))
      return (await this.remove(id)) ? 1 : NOT_CONFIRMED;
    const store = (): Promise<Edited> => this.editNow(id, edit, options);
    if (!transaction || (isRefresh(edit) && !transaction.holdsWriteOf(this, id))) return store();
    const fields = itemsChangedBy(edit);
    const forgo = async (): Promise<unknown> => fields.length === 0 || this.editNow(id, { remove: fields }, undefined);
    const bytes = fields.reduce((sum, field) => sum + field.length, edit.put?.bytes ?? 0);
    const write = { tags: edit.tags ?? NO_TAGS, bytes, store, inPlace: { fields, forgo } };
    return (await transaction.hold(this, id, write)) ? 1 : NOT_CONFIRMED;
  }

  async refresh(id: string, options: CallOptions): Promise<Edited> {
    const edited = await this.edit(id, {}, options);
    return this.enabled || edited instanceof Unconfirmed ? edited : 0;
  }

  remove(id: string): Promise<boolean> {
    return this.transaction?.invalidate(this, 'key', id) ?? this.invalidate('key', id);
  }

  invalidateTag(tag: string): Promise<boolean> {
    return this.transaction?.invalidate(this, 'tag', tag) ?? this.invalidate('tag', tag);
  }

  clear(): Promise<boolean> {
    return this.transaction?.invalidate(this, 'all', '') ?? this.invalidate('all', '');
  }

  invalidate(type: Invalidation, subject: string): Promise<boolean> {
    const { store } = this;
    this.invalidator.apply(type, subject);
    if (type === 'all' && this.isSet && store.isShared) return this.clearSets();
    const stored =
      type === 'key' ? store.remove(subject) : type === 'tag' ? store.invalidateTag(subject) : store.clear();
    return this.conclude(type, subject, stored);
  }

  get isShared(): boolean {
    return this.store.isShared;
  }

  prepare(id: string, tags: readonly string[]): Promise<Tokens | undefined> {
    return this.store.pin(id, this.marks.ofEntry(id, tags), PIN_LIFETIME);
  }

  async tagsOf(id: string): Promise<readonly string[] | undefined> {
    const found = await this.store.read(id, []);
    return found instanceof Unconfirmed ? undefined : isEntry(found) ? found.tags : NO_TAGS;
  }

  /** `undefined` when a write with these options is a removal. */
  timingOf(options: CallOptions, now: number = this.time.now()): Timing | undefined {
    const timing = this.lifetimes.ofWrite(options, now);
    return timing.lifetime > 0 && this.enabled ? timing : undefined;
  }

  private get transaction(): Enclosing | undefined {
    return this.isSet ? undefined : transactionOf(this.changes.context.current);
  }

  private async putNow(
    id: string,
    content: Content,
    options: CallOptions,
    tokens: Tokens | undefined,
  ): Promise<boolean> {
    const now = this.time.now();
    const timing = this.timingOf(options, now);
    if (!timing) return this.invalidate('key', id);
    const { lifetime, renewal } = timing;
    const entry: Entry = { content, lifetime, renewal, tags: options.tags, sources: NO_SOURCES };
    this.invalidator.apply('key', id);
    if (!this.store.isShared) return this.store.write(id, entry);
    const origin = { key: id, began: now, epoch: this.store.epochOf(id) };
    const release = this.admission.keepsCopies ? this.local.withhold(this.local.copyOf(origin, entry, now)) : undefined;
    const confirmed = await this.store.write(id, entry, tokens);
    if (confirmed) release?.();
    else this.invalidator.apply('key', id);
    return confirmed;
  }

  private async editNow(id: string, untimed: Edit, options: CallOptions | undefined): Promise<Edited> {
    const timing = options && this.timingOf(options);
    if (options && !timing) return (await this.invalidate('key', id)) ? 1 : NOT_CONFIRMED;
    const edit = timing ? { ...untimed, timing } : untimed;
    if (!isRefresh(edit)) {
      this.invalidator.apply('key', id);
      return this.conclude('key', id, this.store.edit(id, edit));
    }
    this.invalidator.renewed(id);
    const edited = await this.store.edit(id, edit);
    if (edited instanceof Unconfirmed) this.invalidator.renewed(id);
    return edited;
  }

  /** Sets go one by one, and reads in between find those that are left. */
  private async clearSets(): Promise<boolean> {
    const settle = this.changes.log.unsettle(this.marks.named('all', ''));
    const confirmed = await this.store.clear();
    settle();
    this.invalidator.apply('all', '');
    return confirmed;
  }

  private async conclude<Result>(type: Invalidation, subject: string, stored: Promise<Result>): Promise<Result> {
    const result = await stored;
    if (result === false || result instanceof Unconfirmed) this.invalidator.apply(type, subject);
    return result;
  }
}
