import { filter, firstValueFrom } from 'rxjs';
import type { ResolvedPolicy } from '../options/settings.js';
import type { Reply } from '../redis/batch.js';
import { escapeName } from '../redis/key-layout.js';
import type { Argument } from '../redis/link.js';
import type { Network } from '../redis/network.js';
import type { Partition } from '../redis/partition.js';
import {
  COLLECTION_OPERATIONS,
  type EntryOperations,
  type Operation,
  Operations,
  VALUE_OPERATIONS,
} from '../redis/scripts/operations.js';
import { roleOf, scopeOf } from '../redis/scripts/scope.js';
import type { Feed } from '../topics/feed.js';
import { type CacheListener, RecordType } from '../topics/records.js';
import type { TopicStream } from '../topics/topic-stream.js';
import { Backlog } from './backlog.js';
import type { CacheKind } from './cache.interface.js';
import { chunksOf } from './chunks.js';
import type { Entry, Life } from './copy.js';
import type { Format } from './format.js';
import { writeHeader } from './header.js';
import { Sweeper } from './sweeper.js';

export interface Identity {
  readonly name: string;
  readonly kind: CacheKind;
  /** Encoded, and empty for none. */
  readonly version: string;
}

/** One cache's side of Redis: where its keys go, how its entries are written, and what it still owes. */
export class RedisTier<Content> {
  readonly operations: EntryOperations;
  readonly scope: string;
  readonly backlog: Backlog;
  readonly sweeper: Sweeper;
  readonly partitions: readonly Partition[];
  /** How long an entry outlives its lifetime, as the header has it. */
  readonly grace: string;

  private readonly feeds: readonly Feed[];
  private readonly escapedName: string;
  private readonly infix: string;

  constructor(
    readonly identity: Identity,
    private readonly policy: ResolvedPolicy,
    readonly format: Format<Content>,
    private readonly topic: TopicStream,
    private readonly network: Network,
  ) {
    const { name, kind, version } = identity;
    const { layout } = network;
    this.escapedName = escapeName(name);
    this.infix = `${this.escapedName}:${roleOf(kind)}`;
    this.scope = scopeOf(this.escapedName, kind, version);
    this.operations = kind === 'value' ? VALUE_OPERATIONS : COLLECTION_OPERATIONS;
    this.grace = policy.staleIfError > 0 ? String(policy.staleIfError) : '';
    this.feeds = Array.from({ length: layout.partitions }, (_, index) => topic.feed(network, index));
    this.partitions = this.feeds.map(({ partition }) => partition);
    this.backlog = new Backlog((partition, record) => this.invalidate(partition, record));
    const pattern = layout.patternOf(topic.name, this.infix);
    this.sweeper = new Sweeper({ partitions: this.partitions, scope: this.scope, infix: this.infix, pattern });
    for (const partition of this.partitions) {
      partition.state$.pipe(filter((state) => state === 'up')).subscribe(() => this.backlog.deliver(partition));
    }
  }

  listen(listener: CacheListener): void {
    this.topic.listeners.set(this.escapedName, listener);
  }

  feedOf(id: string): Feed {
    return this.feeds[this.network.layout.partitionOf(id)] as Feed;
  }

  keyOf(partition: Partition, id: string): string {
    return partition.keys.base + this.infix + id;
  }

  /** Sends a change of one key, behind any invalidations that its partition is owed. */
  change(partition: Partition, operation: Operation, args: readonly Argument[], tags: number = 0): Promise<Reply> {
    if (this.backlog.size > 0) this.backlog.deliver(partition);
    return partition.call(operation, this.scope, args, tags);
  }

  /** As the scripts take a lifetime: with the grace, and 0 for unbounded. */
  lifetimeOf(ttl: number): number {
    return ttl === Infinity ? 0 : ttl + this.policy.staleIfError;
  }

  /** Appends the arguments that store an entry. All but the last part of a large hash is sent ahead. */
  withEntry(partition: Partition, args: Argument[], { content, ttl, tags, life }: Entry<Content>): Argument[] {
    const header = writeHeader(this.grace, tags, this.identity.version, life as Life);
    args.push(this.lifetimeOf(ttl), header + this.format.payloadOf(content));
    const items = this.format.itemsOf(content);
    if (!items) return args;
    const chunks = chunksOf(items);
    const last = chunks.pop() ?? [];
    const staging = chunks.length > 0 ? this.network.nextToken() : '';
    for (const chunk of chunks) void partition.call(Operations.stage, this.scope, [staging, ...chunk]);
    args.push(staging, (items.length - last.length) / 2, ...last);
    return args;
  }

  /** Applies a stream record in Redis. A set's records are only announced, since a set must never lose members late. */
  async invalidate(partition: Partition, record: string): Promise<Reply> {
    const { scope } = this;
    const subject = [record.slice(1)];
    if (this.identity.kind === 'set') return partition.call(Operations.announce, scope, [record]);
    if (record.startsWith(RecordType.key)) return partition.call(Operations.drop, scope, subject);
    const isClear = record === RecordType.clear;
    const reply = await partition.call(
      isClear ? Operations.clear : Operations.invalidateTag,
      scope,
      isClear ? [] : subject,
    );
    if (reply === 1) void (isClear ? this.sweeper.sweep() : this.sweeper.emptyTrash(partition));
    return reply;
  }

  /** Takes up whatever sweeping has been left unfinished. */
  resumeSweeps(): void {
    // The mark is that of an earlier cache of this name, and a sweep would find no set standing.
    if (this.identity.kind === 'set') return;
    void this.sweeper.sweep();
    for (const partition of this.partitions) void this.sweeper.emptyTrash(partition);
  }

  /** Lets the calls under way finish, and tries the undelivered invalidations once more. */
  async finish(): Promise<void> {
    await Promise.all(this.partitions.map((partition) => partition.idle()));
    // The writes that have just failed join the backlog within this turn.
    await new Promise(setImmediate);
    await this.backlog.finish(({ state$ }) => firstValueFrom(state$.pipe(filter((state) => state === 'up'))));
  }
}
