import type { ResolvedPolicy } from '../options/settings.js';
import { DEFAULT_LIFETIME, expirationOf, lifetimeUntil } from '../time/lifetime.js';
import { type CallOptions, parseTtl } from './call-options.js';
import type { Life } from './copy.js';

/** The lifetime of one write. A `ttl` of zero or less means that the expiration has passed. */
interface Lifetime {
  /** With jitter. */
  readonly ttl: number;
  readonly life: Life;
}

/** The lifetime chain: the call's, the policy's or its provider's, and then one hour. */
export class Lifetimes {
  constructor(private readonly policy: ResolvedPolicy) {}

  ofWrite({ ttl, expiresAt }: CallOptions, now: number): Lifetime {
    if (expiresAt !== undefined) return this.exactly(Math.floor(lifetimeUntil(now, expiresAt)), now);
    return this.namedOrPolicy(ttl as number | undefined, now);
  }

  /** `undefined` when the value is not to be cached. `previous` belongs to the entry that a rehydration replaces. */
  ofLoad(options: CallOptions, value: unknown, now: number, previous: Life | undefined): Lifetime | undefined {
    const { ttl, expiresAt } = options;
    const { nullTtl } = this.policy;
    if (value === null && nullTtl !== undefined) return this.jittered(nullTtl, now);
    if (value === null || value === undefined) return undefined;
    if (typeof ttl === 'function') return this.namedOrPolicy(parseTtl(ttl(value)), now);
    if (ttl === undefined && previous?.named) return this.exactly(previous.duration, now);
    const lifetime = this.ofWrite(options, now);
    return expiresAt !== undefined && lifetime.ttl <= 0 ? undefined : lifetime;
  }

  private namedOrPolicy(named: number | undefined, now: number): Lifetime {
    return named === undefined ? this.jittered(this.policy.ttl ?? DEFAULT_LIFETIME, now) : this.exactly(named, now);
  }

  private exactly(named: number, now: number): Lifetime {
    const duration = saturate(named, now);
    return { ttl: duration, life: { duration, named: true, revision: this.revision() } };
  }

  private jittered(configured: number, now: number): Lifetime {
    const duration = saturate(configured, now);
    const { jitter } = this.policy;
    const spread = jitter === 0 ? duration : saturate(duration + Math.floor(Math.random() * jitter), now);
    return {
      ttl: spread === Infinity ? duration : spread,
      life: { duration, named: false, revision: this.revision() },
    };
  }

  private revision(): string {
    return this.policy.rehydrate ? Math.random().toString(36).slice(2, 10) : '';
  }
}

function saturate(lifetime: number, now: number): number {
  return expirationOf(now, lifetime) === Infinity ? Infinity : lifetime;
}
