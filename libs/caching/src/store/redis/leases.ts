import type { Feed } from '../../invalidation/feed.js';
import { type Entry, NO_SOURCES } from '../../local/entry.js';
import type { Mark } from '../../local/marks.js';
import type { ResolvedPolicy } from '../../options/settings.js';
import { hideBraces } from '../../redis/key-layout.js';
import { Change } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import type { Position } from '../../redis/partition/position.js';
import { DELETE_KEY, SET_KEY } from '../../redis/scripts/housekeeping.lua.js';
import { FILL, LEASE, RELEASE } from '../../redis/scripts/leases.lua.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import { performance, sleep } from '../../time/real-time.js';
import {
  BEHIND,
  type Cooldown,
  type Filled,
  type Grant,
  type Lease,
  type LeaseRequest,
  OCCUPIED,
  type Tokens,
} from '../entry-store.js';
import type { Backlog } from './backlog.js';
import { type Preamble, storeRequest } from './entry-arguments.js';
import { DISTRUSTED } from './entry-reads.js';
import { writeIdentity, writeList } from './header.js';
import { keyOf } from './shared-marks.js';
import { graceOf, type StoredCache } from './stored-cache.js';

const RELEASE_RETRY_DELAY = 100;
const TOO_SLOW = new Unconfirmed('Redis is slow');

export class RedisLease implements Lease {
  /** `<holder> <stamp>`. */
  readonly text: string;
  readonly failures: number;

  constructor(
    readonly partition: Partition,
    readonly id: string,
    readonly tags: readonly string[],
    /** In real time. Later, the marks of its cache and tags may have expired although nothing has changed. */
    readonly pinnedUntil: number,
    reply: string,
  ) {
    const space = reply.lastIndexOf(' ');
    this.text = reply.slice(0, space);
    this.failures = Number(reply.slice(space + 1));
  }

  get holder(): string {
    return this.text.slice(0, this.text.indexOf(' '));
  }

  vouchesFor({ sources, tags }: Entry): boolean {
    return sources.length === 0 && tags === this.tags && performance.now() <= this.pinnedUntil;
  }
}

/** For an entry that its lease does not vouch for: the sources that are pinned already, and how far this process has heard. */
interface Proof {
  readonly tokens: Tokens;
  readonly feed: Feed;
  readonly heard: Position;
}

/** Takes, fills and gives back one cache's leases. */
export class Leases {
  constructor(
    private readonly cache: StoredCache,
    private readonly policy: Pick<ResolvedPolicy, 'lock' | 'rehydrate'>,
    private readonly backlog: Backlog,
  ) {}

  take(partition: Partition, id: string, { mode, tags, replaces }: LeaseRequest): Promise<Grant> {
    const { lock, rehydrate } = this.policy;
    const { name: cache } = this.cache;
    if (this.backlog.coversEntry(partition, cache, id, tags)) return Promise.resolve(DISTRUSTED);
    // After a slow look, the caller has no time left for a lease.
    if (replaces === '' && partition.slowness > 1 / 2) return Promise.resolve(TOO_SLOW);
    const pinnedUntil = performance.now() + lock.expiry;
    const keys = mode === 'rehydrate' ? [this.cooldownOf({ partition, id })] : undefined;
    const terms = `${mode} ${replaces ? 1 : 0} ${rehydrate?.maxCooldown ?? 0} ${writeList(tags)}`;
    const args = replaces ? [terms, replaces] : [terms];
    return new Promise((settle) => {
      const change = new Change({ operation: LEASE, cache, id, tags, lifetime: lock.expiry, keys, args }, (reply) => {
        if (typeof reply === 'string') return settle(new RedisLease(partition, id, tags, pinnedUntil, reply));
        if (Array.isArray(reply)) return settle({ holder: reply[0], timeLeft: reply[1] });
        if (!(reply instanceof Unconfirmed)) return settle(OCCUPIED);
        // Redis may yet grant it, and a lock runs from then.
        if (change.sentWith) void this.giveBack(partition, id, change.sentWith, '-', performance.now() + lock.expiry);
        settle(reply);
      });
      partition.change(change);
    });
  }

  /** Not `async`: while a loader runs, Node follows each promise. */
  fill(lease: RedisLease, entry: Entry, proof: Proof | undefined): Promise<Filled> {
    const { partition, id } = lease;
    const { backlog, cache } = this;
    const isProven = !proof || proof.tokens.size === entry.sources.length;
    const sources = isProven ? NO_SOURCES : entry.sources.filter((mark) => !proof.tokens.has(mark));
    return new Promise((resolve) => {
      // A lease may be intact although this process has since tried to remove the key.
      if (backlog.coversEntry(partition, cache.name, id, entry.tags) || backlog.coversAny(partition, sources)) {
        this.release(lease);
        return resolve(false);
      }
      const settle = (reply: unknown): void => {
        if (typeof reply === 'string') return resolve(proof?.feed.reach(reply).then((): Filled => BEHIND) ?? false);
        if (reply instanceof Unconfirmed) this.release(lease);
        resolve(reply instanceof Unconfirmed ? reply : reply === 1);
      };
      const preamble = proof ? this.preambleOf(lease, entry, proof, sources) : { args: [lease.text] };
      partition.change(new Change(storeRequest(FILL, cache, partition, id, entry, preamble), settle));
      if (lease.failures > 0) void partition.call({ operation: DELETE_KEY, keys: [this.cooldownOf(lease)] });
      // The caller has its value, and has waited long enough.
      if (partition.slowness > 1 / 4) resolve(TOO_SLOW);
    });
  }

  release(lease: RedisLease, foundNothing: boolean = false, cooldown?: Cooldown): void {
    const { partition, id, holder } = lease;
    if (cooldown) {
      // The count of failures is remembered for the longest cooldown beyond the pause.
      const args = [cooldown.failures, cooldown.pause + (this.policy.rehydrate?.maxCooldown ?? 0), 0];
      void partition.call({ operation: SET_KEY, keys: [this.cooldownOf(lease)], args });
    }
    void this.giveBack(partition, id, holder, foundNothing ? '0' : '-', lease.pinnedUntil);
  }

  private preambleOf(lease: RedisLease, entry: Entry, { tokens, heard }: Proof, sources: readonly Mark[]): Preamble {
    const { cache } = this;
    const pinned: string[] = [];
    for (const [mark, token] of tokens) pinned.push(mark, token);
    // An empty item makes a separator for the script to go on from.
    if (pinned.length > 0 && sources.length > 0) pinned.push('');
    const identity = writeIdentity(cache.version, graceOf(cache), entry.tags, pinned).slice(0, -1);
    const args = [`${lease.text} ${heard.id} ${heard.from}`, identity, sources.length, ...sources];
    return { keys: sources.map((mark) => keyOf(lease.partition.keys, mark)), args, headerAfterSources: true };
  }

  /** Tries for as long as the lock could keep others waiting. */
  private async giveBack(
    partition: Partition,
    id: string,
    holder: string,
    outcome: string,
    until: number,
  ): Promise<void> {
    const request = { operation: RELEASE, cache: this.cache.name, id, args: [holder, outcome] };
    while ((await partition.call(request)) instanceof Unconfirmed && performance.now() < until)
      await sleep(RELEASE_RETRY_DELAY, undefined, { ref: false });
  }

  private cooldownOf({ partition, id }: Pick<RedisLease, 'partition' | 'id'>): string {
    return `${partition.keys.root}@${this.cache.name}:cooldown:${hideBraces(id)}`;
  }
}
