import type { Feed } from '../../invalidation/feed.js';
import type { Entry } from '../../local/entry.js';
import type { Epoch } from '../../local/epoch.js';
import { CacheMarks, type Mark, markName, type MarkName, typeOfMark } from '../../local/marks.js';
import { NO_TAGS } from '../../options/call-options.js';
import type { ResolvedPolicy } from '../../options/settings.js';
import type { KeyLayout } from '../../redis/key-layout.js';
import { Change } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import { OVERLOADED, type QueueBudget } from '../../redis/partition/queue-budget.js';
import { COMMIT, PUT } from '../../redis/scripts/entries.lua.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import {
  type CacheListener,
  type Cooldown,
  type Edit,
  type Edited,
  type EntryStore,
  type Filled,
  type Found,
  type LeaseRequest,
  type Grant,
  type Tokens,
  type StoredEntry,
  isEntry,
  isRefresh,
  itemsChangedBy,
} from '../entry-store.js';
import type { Backlog } from './backlog.js';
import { EditQueue } from './edit-queue.js';
import { Edits } from './edits.js';
import { storeRequest } from './entry-arguments.js';
import { EntryReads } from './entry-reads.js';
import { readHeader } from './header.js';
import { clearCache } from './invalidation-requests.js';
import { Leases, type RedisLease } from './leases.js';
import type { SharedMarks } from './shared-marks.js';
import type { StoredCache } from './stored-cache.js';
import type { Turns } from './turns.js';

/** One cache's entries in Redis. It sends each call to its key's partition, in its turn. */
export class RedisStore implements EntryStore {
  readonly isShared: boolean = true;
  readonly marks: CacheMarks;

  private readonly reads: EntryReads;
  private readonly leases: Leases;
  private readonly edits: Edits;
  private readonly editQueue: EditQueue;
  private readonly layout: KeyLayout;
  private readonly budget: QueueBudget;

  constructor(
    private readonly cache: StoredCache,
    policy: ResolvedPolicy,
    private readonly turns: Turns,
    /** By partition. */
    private readonly feeds: readonly Feed[],
    readonly listen: (listener: CacheListener) => void,
    private readonly sharedMarks: SharedMarks,
    private readonly backlog: Backlog,
  ) {
    const needs = { count: policy.provider === 'multilayer', renewal: policy.rehydrate !== undefined };
    const { queueBudget, layout } = (feeds[0] as Feed).partition.session.client;
    this.budget = queueBudget;
    this.layout = layout;
    this.marks = new CacheMarks(cache.name, [...feeds.keys()], (id) => layout.partitionOf(id));
    this.reads = new EntryReads(cache, backlog, needs);
    this.leases = new Leases(cache, policy, backlog);
    this.edits = new Edits(cache, sharedMarks, backlog);
    this.editQueue = new EditQueue(this.turns, queueBudget, (id, edit, isOverdue) =>
      this.edits.ofEntry(this.feedOf(id).partition, id, edit, isOverdue),
    );
  }

  epochOf(id: string): Epoch {
    return this.feedOf(id).epoch;
  }

  provisionalEpochOf(id: string): Epoch {
    return this.feedOf(id).provisional;
  }

  expectTag(tag: string): void {
    this.reads.expectTag(tag);
  }

  read(id: string, wanted?: readonly string[], tags: readonly string[] = NO_TAGS): Promise<Found> {
    const { partition } = this.feedOf(id);
    return this.takeIfRoom(
      id,
      () => new Promise<Found>((settle) => this.reads.read(partition, id, wanted, tags, settle)),
    );
  }

  async ageOf(id: string): Promise<number | undefined> {
    const found = await this.read(id, []);
    if (!isEntry(found)) return undefined;
    // A set does not say when it was made.
    const { writtenAt = -Infinity } = readHeader(found.header) ?? {};
    return Math.max(0, this.feedOf(id).partition.session.clock.now() - writtenAt);
  }

  holdsBack(marks: readonly Mark[]): boolean {
    return this.turns.holdBack(marks);
  }

  async verify({ unverified }: StoredEntry): Promise<boolean> {
    return !unverified || (await this.sharedMarks.stand(unverified)) === true;
  }

  lease(id: string, request: LeaseRequest): Promise<Grant> {
    return this.takeIfRoom(id, () => this.leases.take(this.feedOf(id).partition, id, request));
  }

  pin(id: string, marks: readonly Mark[], lifetime: number): Promise<Tokens | undefined> {
    return this.turns.take(id, () => this.sharedMarks.pin(marks, lifetime + this.cache.grace));
  }

  isPinnedByFill(id: string, mark: Mark): boolean {
    return typeOfMark(mark) !== 'any' && this.sharedMarks.isOn(this.feedOf(id), mark);
  }

  fill(lease: RedisLease, entry: Entry, tokens: Tokens | undefined): Promise<Filled> {
    const feed = this.feedOf(lease.id);
    // As it is now, when the caller has just checked the entry's marks, and not when the fill has its turn.
    const proof = tokens && { tokens, feed, heard: feed.position };
    return this.turns.take(lease.id, () => this.leases.fill(lease, entry, proof), sizeOf(entry));
  }

  release(lease: RedisLease, foundNothing?: boolean, cooldown?: Cooldown): void {
    this.leases.release(lease, foundNothing, cooldown);
  }

  write(id: string, entry: Entry, tokens?: Tokens): Promise<boolean> {
    if (this.budget.isSpent) return this.refuse(id, undefined, false);
    const send = (): Promise<boolean> => {
      const { partition } = this.feedOf(id);
      const { name } = this.cache;
      this.backlog.deliver(partition);
      const expected = tokens && this.marks.ofEntry(id, entry.tags).map((mark) => tokens.get(mark));
      const request = storeRequest(
        tokens ? COMMIT : PUT,
        this.cache,
        partition,
        id,
        entry,
        expected && { args: [expected.join()] },
      );
      return new Promise((resolve) => {
        // A write that Redis has not confirmed is never sent again. The key's removal is owed in its place.
        const settle = (reply: unknown): void => {
          if (reply instanceof Unconfirmed) this.backlog.owe(partition, markName.key(name, id), false);
          resolve(reply === 1);
        };
        partition.change(new Change(request, settle));
      });
    };
    return this.turns.take(id, send, sizeOf(entry));
  }

  edit(id: string, edit: Edit): Promise<Edited> {
    if (this.cache.kind === 'set') return this.edits.ofSet(this.feedOf(id).partition, id, edit);
    if (!this.budget.isSpent) return this.editQueue.add(id, edit);
    return isRefresh(edit) ? Promise.resolve(OVERLOADED) : this.refuse(id, itemsChangedBy(edit), OVERLOADED);
  }

  remove(id: string): Promise<boolean> {
    return this.turns.take(id, () => this.invalidateIn(this.feedOf(id).partition, 'key', id));
  }

  invalidateTag(tag: string): Promise<boolean> {
    return this.invalidate('tag', tag);
  }

  clear(): Promise<boolean> {
    const partitions = this.feeds.map(({ partition }) => partition);
    // This also waits for the calls that were made before, which a scan would overtake.
    const invalidateAll = (): Promise<boolean> => this.invalidate('all', '');
    return clearCache(partitions, this.cache, invalidateAll, (partition, id) =>
      this.invalidateIn(partition, 'key', id),
    );
  }

  /** For a call whose caller can do without it. */
  private takeIfRoom<T>(id: string, call: () => Promise<T>): Promise<T | Unconfirmed> {
    return this.budget.isSpent && this.turns.ahead(id) ? Promise.resolve(OVERLOADED) : this.turns.take(id, call);
  }

  /** Answers at once. The removal is owed in the change's own turn, or an earlier change would undo it. */
  private refuse<T>(id: string, fields: readonly string[] | undefined, answer: T): Promise<T> {
    const { partition } = this.feedOf(id);
    partition.session.client.outages.impaired(partition.serverName, 'slow', OVERLOADED.cause, true);
    void this.turns.take(id, async () => this.backlog.owe(partition, markName.key(this.cache.name, id), false, fields));
    return Promise.resolve(answer);
  }

  private feedOf(id: string): Feed {
    return this.feeds[this.layout.partitionOf(id)] as Feed;
  }

  private invalidate(type: 'tag' | 'all', subject: string): Promise<boolean> {
    return this.turns.take(undefined, async () => {
      const confirmations = this.feeds.map(({ partition }) => this.invalidateIn(partition, type, subject));
      return (await Promise.all(confirmations)).every(Boolean);
    });
  }

  private invalidateIn(partition: Partition, type: MarkName['type'], subject: string): Promise<boolean> {
    return this.backlog.invalidate(partition, { cache: this.cache.name, type, subject }, this.cache.kind === 'set');
  }
}

/** In characters, which is quicker to tell than bytes. */
function sizeOf({ content }: Entry): number {
  return typeof content === 'string' ? content.length : content.bytes;
}
