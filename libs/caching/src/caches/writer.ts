import type { Reply } from '../redis/batch.js';
import { Unconfirmed } from '../redis/failures.js';
import type { Argument } from '../redis/link.js';
import { type Operation, Operations } from '../redis/scripts/operations.js';
import { RecordType } from '../topics/records.js';
import type { CallOptions } from './call-options.js';
import type { Copy, Entry } from './copy.js';
import { writeLife } from './header.js';
import type { RedisTier } from './redis-tier.js';
import type { Tiers } from './tiers.js';

/** A change of one key, told twice: as calls to Redis, and for the `memory` provider. Both give the same reply. */
export interface Change<Content> {
  readonly operation: Operation;
  /** The arguments of each call, after the key. A large change takes several. */
  calls(redis: RedisTier<Content>): Argument[][];
  /** Gets the live copy, if there is one, and may change its content in place. */
  inMemory(copy: Copy<Content> | undefined, now: number): { reply: Reply; entry: Entry<Content> | undefined };
  /** Set when the stored value is right whether or not the change arrives. */
  readonly harmless?: boolean;
}

/**
 * The write path. Each write first invalidates the key in this process, and then changes Redis and tells the others in
 * one script. When Redis does not confirm, the key is invalidated again, and its removal is owed.
 */
export class Writer<Content> {
  constructor(private readonly tiers: Tiers<Content>) {}

  async put(id: string, content: Content, options: CallOptions): Promise<boolean> {
    const { local, redis, lifetimes, time, enabled, endlessTerm } = this.tiers;
    const now = time.now();
    const { ttl, life } = lifetimes.ofWrite(options, now);
    if (ttl <= 0 || !enabled) return this.remove(id);
    const entry: Entry<Content> = { content, ttl, tags: options.tags, life };
    local.invalidate(id);
    if (!redis) {
      local.keep(local.copyOf({ key: id, began: now, term: endlessTerm }, entry, now));
      return true;
    }
    const { partition } = redis.feedOf(id);
    const claim = this.tiers.claim(id, now);
    const reply = await redis.change(
      partition,
      redis.operations.put,
      redis.withEntry(partition, [id], entry),
      entry.tags.length,
    );
    if (reply instanceof Unconfirmed) return this.owe(redis, id);
    local.offer(claim, local.copyOf(claim, entry, now));
    local.claims.close(claim);
    return true;
  }

  async remove(id: string): Promise<boolean> {
    const { local, redis } = this.tiers;
    local.invalidate(id);
    if (!redis) return true;
    const reply = await redis.change(redis.feedOf(id).partition, Operations.drop, [id]);
    return reply instanceof Unconfirmed ? this.owe(redis, id) : true;
  }

  /** The reply to each of the change's calls. */
  async change(id: string, change: Change<Content>): Promise<Reply[]> {
    const { local, redis } = this.tiers;
    if (!redis) return [this.changeInMemory(id, change)];
    local.invalidate(id);
    const { partition } = redis.feedOf(id);
    const calls = change.calls(redis).map((args) => redis.change(partition, change.operation, [id, ...args]));
    const replies = await Promise.all(calls);
    if (replies.some((reply) => reply instanceof Unconfirmed)) {
      if (change.harmless) local.invalidate(id);
      else this.owe(redis, id);
    }
    return replies;
  }

  async refresh(id: string, options: CallOptions): Promise<boolean> {
    const { lifetimes, time, enabled, redis } = this.tiers;
    const { ttl, life } = lifetimes.ofWrite(options, time.now());
    if (ttl <= 0 || !enabled) return (await this.remove(id)) && enabled;
    const [reply] = await this.change(id, {
      operation: redis?.operations.refresh as Operation,
      harmless: true,
      calls: (tier) => [[tier.lifetimeOf(ttl), tier.grace, writeLife(life)]],
      inMemory: (copy) => ({ reply: Number(!!copy), entry: copy && { ...entryOf(copy, 0), ttl, life } }),
    });
    return reply === 1;
  }

  invalidateTag(tag: string): Promise<boolean> {
    return this.broadcast(RecordType.tag + tag, () => this.tiers.local.invalidateTag(tag));
  }

  clear(): Promise<boolean> {
    return this.broadcast(RecordType.clear, () => this.tiers.local.clear());
  }

  private async broadcast(record: string, applyLocally: () => void): Promise<boolean> {
    const { redis } = this.tiers;
    applyLocally();
    if (!redis) return true;
    const confirmations = redis.partitions.map(async (partition) => {
      if (!((await redis.invalidate(partition, record)) instanceof Unconfirmed)) return true;
      redis.backlog.add(partition, record);
      // A read that was sent after it may have found the old entry.
      applyLocally();
      return false;
    });
    return (await Promise.all(confirmations)).every(Boolean);
  }

  private owe(redis: RedisTier<Content>, id: string): false {
    this.tiers.local.invalidate(id);
    redis.backlog.add(redis.feedOf(id).partition, RecordType.key + id);
    return false;
  }

  private changeInMemory(id: string, change: Change<Content>): Reply {
    const { local, time, endlessTerm } = this.tiers;
    const now = time.now();
    const before = local.get(id, now);
    const { reply, entry } = change.inMemory(before, now);
    if (!change.harmless) local.invalidate(id);
    if (!entry) return reply;
    // A decoded value has let go of its text, so a new lifetime takes over the value and its size.
    const same = change.harmless ? before : undefined;
    const after = local.copyOf({ key: id, began: now, term: endlessTerm }, entry, now, same?.bytes);
    if (same) after.value = same.value;
    local.keep(after);
    return reply;
  }
}

/** The entry that a copy stands for, as it is at `now`. */
export function entryOf<Content>(
  { content, expiresAt, tags, rehydration }: Copy<Content>,
  now: number,
): Entry<Content> {
  return { content, ttl: expiresAt - now, tags, life: rehydration };
}
