import type { ResolvedPolicy } from '../options/settings.js';
import { Unconfirmed } from '../redis/failures.js';
import type { Argument } from '../redis/link.js';
import type { Partition } from '../redis/partition.js';
import { SEPARATOR } from '../redis/scripts/assembly.js';
import { LEASE_BEYOND_LOCK } from '../redis/scripts/leases.lua.js';
import { type Operation, ReadStatus, Shape } from '../redis/scripts/operations.js';
import { MOST_ITEMS } from './chunks.js';
import { type Entry, NO_TAGS } from './copy.js';
import { type Header, readHeader, readLife, writeTags } from './header.js';
import type { RedisTier } from './redis-tier.js';

const { MISSING, LATER, LEASED, DETAILED, UNBOUNDED } = ReadStatus;
const { PART, LARGE } = Shape;

type CollectionReply = [shape: number, header: string, count: number, items: string[]];

type Details = [pttl: number, entry: unknown, lease: string | [holder: string, timeLeft: number], failures: number];

const DISTRUSTED: Unconfirmed = new Unconfirmed('an invalidation of this key has not been delivered yet');
/** Passing this much through a script costs Redis about as much as an ordinary call. */
const BYTES_PER_CALL = 2048;
const NO_ITEMS: readonly string[] = [];
const SET_HEADER: Header = { grace: 0, tags: NO_TAGS, version: '', life: '', payload: '' };

/** Another caller is loading the key, or its rehydration is cooling down. */
export interface Lock {
  readonly holder: string;
  readonly timeLeft: number;
}

export interface Reading<Content> {
  /** With a `ttl` of zero or less, only its grace is left. */
  entry: Entry<Content> | undefined;
  /** Only the fields or members that were asked for. */
  isPart: boolean;
  /** Redis has something under the key, whether or not it could be read. */
  occupied: boolean;
  /** The token of the lease that was granted. */
  lease: string | undefined;
  lock: Lock | undefined;
  /** Of earlier rehydrations. */
  failures: number;
}

/** `miss` takes a lease only when there is no entry. The others take one in any case. */
export type LeaseReason = 'miss' | 'replace' | 'rehydrate';
/** What to do when the key is locked: ask to be woken, load as well, or leave it. */
type LeaseMode = 'wait' | 'share' | 'skip';

/** Reads one cache's entries from Redis, with or without a lease. */
export class RedisReads<Content> {
  private readonly usualScope: string;
  /** Stands for the next entry's size. Large ones go in small batches, so that one is decoded while the next is read. */
  private lastSize: number = 0;

  constructor(
    private readonly tier: RedisTier<Content>,
    private readonly policy: ResolvedPolicy,
  ) {
    this.usualScope = this.scopeOf('miss', 'wait', NO_TAGS);
  }

  /** `wanted` names the fields or members that are needed. A small key comes whole, so that L1 can keep it. */
  read(partition: Partition, id: string, wanted?: readonly string[]): Promise<Reading<Content> | Unconfirmed> {
    const args: Argument[] = [id];
    if (wanted) args.push(Number(this.policy.provider === 'multilayer'), ...(wanted.length > MOST_ITEMS ? [] : wanted));
    return this.ask(partition, this.tier.operations.read, this.tier.scope, args, wanted, 0);
  }

  lease(
    partition: Partition,
    id: string,
    reason: LeaseReason,
    mode: LeaseMode,
    tags: readonly string[],
  ): Promise<Reading<Content> | Unconfirmed> {
    const usual = reason === 'miss' && mode === 'wait' && tags.length === 0;
    const scope = usual ? this.usualScope : this.scopeOf(reason, mode, tags);
    return this.ask(partition, this.tier.operations.lease, scope, [id], undefined, tags.length);
  }

  /** The request for a lease follows the scope, so a run of calls states it once. */
  private scopeOf(reason: LeaseReason, mode: LeaseMode, tags: readonly string[]): string {
    const { lock, rehydrate } = this.policy;
    const request = [reason, mode, lock.expiry + LEASE_BEYOND_LOCK, rehydrate?.maxCooldown ?? 0, writeTags(tags)];
    return [this.tier.scope, ...request].join(SEPARATOR);
  }

  private ask(
    partition: Partition,
    operation: Operation,
    scope: string,
    args: Argument[],
    wanted: readonly string[] | undefined,
    tags: number,
  ): Promise<Reading<Content> | Unconfirmed> {
    const id = args[0] as string;
    if (this.distrusts(partition, id, NO_TAGS)) return Promise.resolve(DISTRUSTED);
    return new Promise((resolve) => {
      const onReply = (reply: unknown, detail: unknown): void => {
        if (typeof reply !== 'number') resolve(reply as Unconfirmed);
        else if (reply === LATER) resolve(this.ask(partition, operation, scope, args, wanted, tags));
        else resolve(this.interpret(partition, id, reply, detail, wanted));
      };
      partition.send(operation, scope, args, onReply, tags + Math.floor(this.lastSize / BYTES_PER_CALL));
    });
  }

  private interpret(
    partition: Partition,
    id: string,
    pttl: number,
    found: unknown,
    wanted: readonly string[] | undefined,
  ): Reading<Content> | Promise<Reading<Content> | Unconfirmed> {
    const reading: Reading<Content> = {
      entry: undefined,
      isPart: false,
      occupied: false,
      lease: pttl === LEASED ? (found as string) : undefined,
      lock: undefined,
      failures: 0,
    };
    if (pttl === DETAILED) {
      let lease: Details[2];
      [pttl, found, lease, reading.failures] = found as Details;
      if (typeof lease === 'string') reading.lease = lease;
      else reading.lock = { holder: lease[0], timeLeft: lease[1] };
    }
    if (pttl === MISSING || pttl === LEASED) return reading;
    reading.occupied = true;
    if (typeof found === 'string') return this.complete(reading, partition, id, pttl, found, NO_ITEMS, 0);
    return this.completeCollection(reading, partition, id, pttl, found as CollectionReply, wanted);
  }

  private async completeCollection(
    reading: Reading<Content>,
    partition: Partition,
    id: string,
    pttl: number,
    [shape, header, count, items]: CollectionReply,
    wanted: readonly string[] | undefined,
  ): Promise<Reading<Content> | Unconfirmed> {
    reading.isPart = shape === PART;
    const tooMany = shape === PART && (wanted?.length ?? 0) > MOST_ITEMS;
    if (shape !== LARGE && !tooMany) return this.complete(reading, partition, id, pttl, header, items, count);
    // By the time that the rest has come, an invalidation that is owed now may have been delivered.
    if (this.distrusts(partition, id, readHeader(header)?.tags ?? NO_TAGS)) return reading;
    const all = await this.fetch(partition, id, tooMany ? wanted : undefined);
    if (all instanceof Unconfirmed) return all;
    if (all.length === 0) return reading;
    // The key may have been replaced since the script saw it, so the header that counts is the one that came with it.
    const newHeader = this.tier.identity.kind === 'set' ? '' : (all[all.indexOf(SEPARATOR) + 1] as string);
    return this.complete(reading, partition, id, pttl, newHeader, all, 0);
  }

  /** One plain command, which is atomic and many times quicker than the same reply through Lua. */
  private async fetch(
    partition: Partition,
    id: string,
    fields: readonly string[] | undefined,
  ): Promise<string[] | Unconfirmed> {
    const key = this.tier.keyOf(partition, id);
    const whole = this.tier.identity.kind === 'set' ? 'SMEMBERS' : 'HGETALL';
    if (!fields) return partition.command(whole, [key]) as Promise<string[] | Unconfirmed>;
    const names = [SEPARATOR, ...fields];
    const values = (await partition.command('HMGET', [key, ...names])) as (string | null)[] | Unconfirmed;
    if (values instanceof Unconfirmed) return values;
    return values.flatMap((value, index) => (value === null ? [] : [names[index] as string, value]));
  }

  private complete(
    reading: Reading<Content>,
    partition: Partition,
    id: string,
    pttl: number,
    text: string,
    items: readonly string[],
    count: number,
  ): Reading<Content> {
    const { identity, format } = this.tier;
    this.lastSize = text.length;
    const header = identity.kind === 'set' ? SET_HEADER : readHeader(text);
    if (header?.version !== identity.version || this.distrusts(partition, id, header.tags)) return reading;
    reading.entry = {
      content: format.fromRedis(header.payload, items, count),
      ttl: pttl === UNBOUNDED ? Infinity : pttl - header.grace,
      tags: header.tags,
      life: this.policy.rehydrate && readLife(header.life),
    };
    return reading;
  }

  /** A set's backlog holds only announcements, so Redis stays the authority on it. */
  private distrusts(partition: Partition, id: string, tags: readonly string[]): boolean {
    const { backlog, identity } = this.tier;
    return backlog.covers(partition, id, tags) && identity.kind !== 'set';
  }
}
