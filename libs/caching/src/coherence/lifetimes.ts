import type { ResolvedPolicy } from '../options/settings.js';
import { DEFAULT_LIFETIME, expirationOf, lifetimeUntil } from '../time/lifetime.js';
import type { SteadyClock } from '../time/steady-clock.js';
import { type CallOptions, declines, parseTtl } from '../options/call-options.js';
import type { Renewal, Timing } from '../local/entry.js';
import type { Evidence } from './evidence.js';
import type { ReplicaLag } from './replica-lag.js';

/** The lifetime chain: the call's, the policy's or its provider's, and then one hour. */
export class Lifetimes {
  constructor(
    private readonly policy: ResolvedPolicy,
    private readonly time: SteadyClock,
    private readonly replicaLag: ReplicaLag | undefined,
  ) {}

  /** Whether a write with these options is a removal. */
  isOver({ expiresAt }: CallOptions, now: number): boolean {
    return expiresAt !== undefined && expiresAt - now < 1;
  }

  /** A lifetime of zero or less means that the expiration has passed. */
  ofWrite({ ttl, expiresAt }: CallOptions, now: number): Timing {
    if (expiresAt !== undefined) return this.exactly(Math.floor(lifetimeUntil(this.time.dateOf(now), expiresAt)), now);
    return this.namedOrPolicy(ttl as number | undefined, now);
  }

  /** `undefined` when the value is not to be cached. `previous` belongs to the entry that a rehydration replaces. */
  ofLoad(
    options: CallOptions,
    value: unknown,
    evidence: Evidence,
    now: number,
    previous?: Renewal,
  ): Timing | undefined {
    const timing = this.ofValue(options, value, now, previous);
    if (timing) this.replicaLag?.limit(evidence);
    const left = Math.floor((evidence.sources?.deadline ?? Infinity) - this.time.dateOf(now));
    if (!timing || left >= timing.lifetime) return timing;
    // A rehydration would only read the same replica again.
    return left > 0 ? { lifetime: left, renewal: { nominal: Infinity, named: false, revision: '' } } : undefined;
  }

  private ofValue(
    options: CallOptions,
    value: unknown,
    now: number,
    previous: Renewal | undefined,
  ): Timing | undefined {
    const { ttl, expiresAt } = options;
    const { nullTtl } = this.policy;
    if (value === null && nullTtl !== undefined) return this.jittered(nullTtl, now);
    if (value === null || value === undefined) return undefined;
    if (typeof ttl === 'function') {
      const named = ttl(value);
      return declines(named) ? undefined : this.namedOrPolicy(parseTtl(named), now);
    }
    if (ttl === undefined && previous?.named) return this.exactly(previous.nominal, now);
    const timing = this.ofWrite(options, now);
    return expiresAt !== undefined && timing.lifetime <= 0 ? undefined : timing;
  }

  private namedOrPolicy(named: number | undefined, now: number): Timing {
    return named === undefined ? this.jittered(this.policy.ttl ?? DEFAULT_LIFETIME, now) : this.exactly(named, now);
  }

  private exactly(named: number, now: number): Timing {
    const nominal = saturate(named, now);
    return { lifetime: nominal, renewal: { nominal, named: true, revision: this.revision() } };
  }

  private jittered(configured: number, now: number): Timing {
    const nominal = saturate(configured, now);
    const { jitter } = this.policy;
    const spread = jitter === 0 ? nominal : saturate(nominal + Math.floor(Math.random() * jitter), now);
    return {
      lifetime: spread === Infinity ? nominal : spread,
      renewal: { nominal, named: false, revision: this.revision() },
    };
  }

  private revision(): string {
    return this.policy.rehydrate ? Math.random().toString(36).slice(2, 10) : '';
  }
}

function saturate(lifetime: number, now: number): number {
  return expirationOf(now, lifetime) === Infinity ? Infinity : lifetime;
}
