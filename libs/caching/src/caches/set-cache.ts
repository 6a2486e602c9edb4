import { CacheArgumentError, CacheUnavailableError } from '../errors.js';
import type { ResolvedPolicy } from '../options/settings.js';
import type { Reply } from '../redis/batch.js';
import { Unconfirmed } from '../redis/failures.js';
import { Operations } from '../redis/scripts/operations.js';
import type { ValueCodec } from '../values/codec.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { LifetimeOptions, SetCache } from './cache.interface.js';
import { LIFETIME_OPTIONS, listOf, parseCallOptions } from './call-options.js';
import { type Copy, expirationIn, NO_TAGS, valueIn } from './copy.js';
import { CoreCache } from './core-cache.js';
import { decoderOf } from './format.js';
import { chunksOf, MOST_ITEMS } from './chunks.js';
import { SetContent, SetFormat } from './set-format.js';
import type { Blueprint } from './tiers.js';
import { type Change, entryOf } from './writer.js';

export class CoreSetCache<T> extends CoreCache<SetContent> implements SetCache<T> {
  readonly kind = 'set' as const;
  private readonly format: SetFormat;

  constructor(blueprint: Blueprint, codec: ValueCodec) {
    const format = new SetFormat(codec, decoderOf(codec, blueprint.policy));
    super({ ...blueprint, enabled: true, policy: policyForSets(blueprint.policy) }, format);
    this.format = format;
  }

  async add(key: CacheKey, member: T, options?: LifetimeOptions): Promise<boolean> {
    return (await this.addMany(key, [member], options)) === 1;
  }

  async addMany(key: CacheKey, members: Iterable<T>, options?: LifetimeOptions): Promise<number> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, LIFETIME_OPTIONS);
    const texts = this.encodeMembers(members);
    const { ttl, life } = this.tiers.lifetimes.ofWrite(checked, this.tiers.time.now());
    if (ttl <= 0 && !(await this.writer.remove(id))) throw this.unavailable(new Unconfirmed('it did not confirm'));
    if (ttl <= 0 || texts.length === 0) return 0;
    return this.changeMembers(id, {
      operation: Operations.add,
      calls: (redis) => chunksOf(texts).map((chunk) => [redis.lifetimeOf(ttl), ...chunk]),
      inMemory: (copy) => {
        const content = copy?.content ?? new SetContent();
        return {
          reply: texts.filter((text) => content.add(text)).length,
          entry: { content, ttl, tags: NO_TAGS, life },
        };
      },
    });
  }

  members(key: CacheKey): Promise<T[]> {
    const copy = this.reader.hit(key);
    return (copy ? this.reader.answer(copy) : this.read(key)) as Promise<T[]>;
  }

  async hasMember(key: CacheKey, member: T): Promise<boolean> {
    const id = encodeKey(key);
    const text = this.format.encodeMember(member);
    return (await this.find(id, [text], ({ content }) => content.texts.has(text))) ?? false;
  }

  async count(key: CacheKey): Promise<number> {
    return (await this.find(encodeKey(key), [], ({ content }) => content.count)) ?? 0;
  }

  async pop(key: CacheKey): Promise<T | undefined> {
    return (await this.popMany(key, 1))[0];
  }

  async popMany(key: CacheKey, count: number): Promise<T[]> {
    const id = encodeKey(key);
    if (!(Number.isInteger(count) || count === Infinity) || count < 0) {
      throw new CacheArgumentError('The count must be a whole number, and not negative.');
    }
    const members: T[] = [];
    for (let left = count; left > 0; left -= MOST_ITEMS) {
      const wanted = Math.min(left, MOST_ITEMS);
      const reply = await this.popSome(id, wanted);
      // Members that have left the set must reach the caller, whatever happens to the rest.
      if (reply instanceof Unconfirmed && members.length === 0) throw this.unavailable(reply);
      if (!Array.isArray(reply)) break;
      members.push(...reply.flatMap((text) => this.decodePopped(id, text as string)));
      if (reply.length < wanted) break;
    }
    return members;
  }

  async removeMember(key: CacheKey, member: T): Promise<boolean> {
    return (await this.removeMembers(key, [member])) === 1;
  }

  async removeMembers(key: CacheKey, members: Iterable<T>): Promise<number> {
    const id = encodeKey(key);
    const texts = this.encodeMembers(members);
    if (texts.length === 0) return 0;
    return this.changeMembers(id, {
      operation: Operations.removeMembers,
      calls: () => chunksOf(texts),
      inMemory: (copy, now) => shrink(copy, now, (content) => texts.filter((text) => content.delete(text)).length),
    });
  }

  /** Removes the keys one by one. A stamp would be quicker, but its eviction would empty every set. */
  override async clear(): Promise<boolean> {
    const { redis, local } = this.tiers;
    // This also waits for the calls that were made before, which a scan would overtake.
    const announced = await super.clear();
    if (!redis || !announced) return announced;
    const removed = await this.traced('clear', 0, () => redis.sweeper.visit(Operations.drop));
    // A read during the scan may have put a set back into L1, and a process does not hear its own announcements.
    local.clear();
    return removed;
  }

  protected findExpiration(id: string): Promise<number | undefined> {
    return this.find(id, [], expirationIn);
  }

  private async find<Result>(
    id: string,
    wanted: readonly string[] | undefined,
    pick: (copy: Copy<SetContent>) => Result,
  ): Promise<Result | undefined> {
    const found = await this.reader.find(id, wanted, pick);
    if (found instanceof Unconfirmed) throw this.unavailable(found);
    return found;
  }

  private async read(key: CacheKey): Promise<unknown> {
    return (await this.find(encodeKey(key), undefined, valueIn)) ?? [];
  }

  private encodeMembers(members: Iterable<T>): string[] {
    return this.format.itemsOf(this.format.encode(listOf(members, 'members')));
  }

  private async changeMembers(id: string, change: Change<SetContent>): Promise<number> {
    const replies = await this.traced(change.operation.name, 1, () => this.writer.change(id, change));
    const failure = replies.find((reply) => reply instanceof Unconfirmed);
    if (failure) throw this.unavailable(failure);
    return (replies as number[]).reduce((sum, count) => sum + count, 0);
  }

  private async popSome(id: string, count: number): Promise<Reply> {
    const change: Change<SetContent> = {
      operation: Operations.pop,
      calls: () => [[count]],
      inMemory: (copy, now) => shrink(copy, now, (content) => content.pop(count)),
    };
    return (await this.traced('pop', 1, () => this.writer.change(id, change)))[0] as Reply;
  }

  private decodePopped(id: string, text: string): T[] {
    try {
      return [this.format.decodeMember(text) as T];
    } catch {
      this.tiers.monitor.corrupt(id);
      return [];
    }
  }

  private unavailable({ cause }: Unconfirmed): CacheUnavailableError {
    return new CacheUnavailableError(`The set cache "${this.name}" needs Redis, which failed: ${cause}.`, { cause });
  }
}

/** A set is no copy of a source, so it has no stale answers, and where L1 is its only tier nothing caps its life. */
function policyForSets(policy: ResolvedPolicy): ResolvedPolicy {
  const localTtl = policy.provider === 'memory' ? Infinity : policy.localTtl;
  return { ...policy, localTtl, staleIfError: 0, rehydrate: undefined };
}

/** As in Redis, a set that has lost its last member is gone. */
function shrink(
  copy: Copy<SetContent> | undefined,
  now: number,
  remove: (content: SetContent) => Reply,
): ReturnType<Change<SetContent>['inMemory']> {
  const reply = remove(copy?.content ?? new SetContent());
  return { reply, entry: copy?.content.count ? entryOf(copy, now) : undefined };
}
