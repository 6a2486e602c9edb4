import { LocalStore } from '../local/local-store.js';
import type { ResolvedPolicy } from '../options/settings.js';
import { expirationOf } from '../time/lifetime.js';
import type { TimeProvider } from '../time/time-provider.js';
import { Term } from '../topics/term.js';
import { type Claim, Claims } from './claims.js';
import { Copy, type Entry, type Rehydration } from './copy.js';
import type { Format } from './format.js';

/** More copies than this under one tag are voided at once and left to eviction, so that there is no long pause. */
const MOST_EAGER_REMOVALS = 20_000;
const ENDED = new Term().end();

/** One cache's L1, with the claims of the calls that may add to it. For the `memory` provider it is the only tier. */
export class LocalTier<Content> {
  readonly store: LocalStore<Copy<Content>>;
  readonly claims: Claims;

  private tagged: Map<string, Set<Copy<Content>>> = new Map<string, Set<Copy<Content>>>();
  private readonly keepsCopies: boolean;
  /** With Redis, an expired value is asked of Redis, which knows whether it has been removed. */
  private readonly grace: number;
  private readonly origin: number;

  constructor(
    private readonly policy: ResolvedPolicy,
    private readonly format: Format<Content>,
    time: TimeProvider,
  ) {
    const limits = { maxEntries: policy.localMaxEntries, maxBytes: policy.localMaxBytes };
    this.store = new LocalStore(limits, time, (copy) => copy.extras && this.untag(copy));
    this.claims = new Claims(policy.localTtlDisconnected);
    this.origin = time.now();
    this.keepsCopies = policy.provider !== 'redis';
    this.grace = policy.provider === 'memory' ? policy.staleIfError : 0;
  }

  /** The copy that may be served now. With `expired`, also one that has only its grace left. */
  get(id: string, now: number, expired: boolean = false): Copy<Content> | undefined {
    const copy = this.store.get(id);
    if (copy === undefined || now >= copy.keepUntil || (now >= copy.expiresAt && !expired)) return undefined;
    return copy.term.vouchesFor(this.origin + copy.began, now, this.policy.localTtlDisconnected) ? copy : undefined;
  }

  /** `since` is when the entry had `ttl` left, or earlier, so that no copy outlives the entry in Redis. */
  copyOf(
    { key: id, began, term }: Pick<Claim, 'key' | 'began' | 'term'>,
    entry: Entry<Content>,
    since: number,
    bytes: number = this.format.bytesOf(entry.content),
  ): Copy<Content> {
    const { content, ttl, tags } = entry;
    const expiresAt = expirationOf(since, ttl);
    const keepUntil = Math.min(expiresAt + this.grace, since + this.policy.localTtl);
    const rehydration = this.policy.rehydrate && this.rehydrationOf(entry, expiresAt);
    const isPlain = expiresAt === keepUntil && tags.length === 0 && !rehydration;
    const extras = isPlain ? undefined : { expiresAt, tags, rehydration };
    return new Copy(id, bytes, keepUntil, content, began - this.origin, term, extras);
  }

  /** Keeps the copy, unless it has been invalidated on its way here. */
  offer(claim: Claim, copy: Copy<Content>): void {
    if (this.keepsCopies && this.claims.stands(claim, copy.tags)) this.keep(copy);
  }

  keep(copy: Copy<Content>): void {
    if (copy.extras) this.tag(copy);
    this.store.set(copy);
  }

  discard(copy: Copy<Content>): void {
    if (this.store.peek(copy.key) === copy) this.store.delete(copy.key);
  }

  invalidate(id: string): void {
    this.store.delete(id);
    this.claims.revoke(id);
  }

  invalidateTag(tag: string): void {
    this.claims.revokeTag(tag);
    const copies = this.tagged.get(tag) ?? [];
    this.tagged.delete(tag);
    let removals = 0;
    for (const copy of copies) {
      if (removals++ < MOST_EAGER_REMOVALS) this.store.delete(copy.key);
      else copy.term = ENDED;
    }
  }

  clear(): void {
    this.claims.revokeAll();
    this.store.clear();
    this.tagged = new Map<string, Set<Copy<Content>>>();
  }

  private tag(copy: Copy<Content>): void {
    for (const tag of copy.tags) this.tagged.set(tag, (this.tagged.get(tag) ?? new Set<Copy<Content>>()).add(copy));
  }

  private untag(copy: Copy<Content>): void {
    for (const tag of copy.tags) {
      const copies = this.tagged.get(tag);
      if (copies?.delete(copy) && copies.size === 0) this.tagged.delete(tag);
    }
  }

  /** Measured back from the expiration, with the lifetime before jitter, so every read in every process agrees. */
  private rehydrationOf({ life }: Entry<Content>, expiresAt: number): Rehydration | undefined {
    if (!life || life.duration === Infinity || expiresAt === Infinity) return undefined;
    const dueAt = expiresAt - life.duration * (1 - (this.policy.rehydrate?.threshold ?? 1));
    return { duration: life.duration, named: life.named, revision: life.revision, dueAt, failures: 0 };
  }
}
