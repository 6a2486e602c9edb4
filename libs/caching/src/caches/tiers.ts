import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { ResolvedPolicy } from '../options/settings.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { CacheListener } from '../topics/records.js';
import { Term } from '../topics/term.js';
import type { Environment, TopicStream } from '../topics/topic-stream.js';
import type { Claim } from './claims.js';
import type { Format } from './format.js';
import { Lifetimes } from './lifetimes.js';
import { LocalTier } from './local-tier.js';
import { Monitor } from './monitor.js';
import { RedisReads } from './redis-reads.js';
import { type Identity, RedisTier } from './redis-tier.js';

export interface Blueprint extends Identity {
  readonly policy: ResolvedPolicy;
  readonly schema: StandardSchemaV1 | undefined;
  readonly enabled: boolean;
  readonly environment: Environment;
  /** `undefined` for the `memory` provider. */
  readonly topic: TopicStream | undefined;
}

/** What one cache's read path and write path work on. */
export class Tiers<Content> {
  readonly policy: ResolvedPolicy;
  readonly schema: StandardSchemaV1 | undefined;
  readonly enabled: boolean;
  readonly time: TimeProvider;
  readonly monitor: Monitor;
  readonly lifetimes: Lifetimes;
  readonly local: LocalTier<Content>;
  /** Both are `undefined` for the `memory` provider. */
  readonly redis: RedisTier<Content> | undefined;
  readonly redisReads: RedisReads<Content> | undefined;
  /** Without Redis there is nothing to fall behind. */
  readonly endlessTerm: Term = new Term(Infinity);

  constructor(
    blueprint: Blueprint,
    readonly format: Format<Content>,
  ) {
    const { policy, environment, topic } = blueprint;
    this.policy = policy;
    this.schema = blueprint.schema;
    this.enabled = blueprint.enabled;
    this.time = environment.time;
    this.monitor = new Monitor(blueprint.name, environment.reporter);
    this.lifetimes = new Lifetimes(policy);
    this.local = new LocalTier(policy, format, this.time);
    this.redis = topic && environment.network && new RedisTier(blueprint, policy, format, topic, environment.network);
    this.redisReads = this.redis && new RedisReads(this.redis, policy);
    this.redis?.listen(this.listener());
  }

  claim(id: string, now: number): Claim {
    return this.local.claims.open(id, this.redis ? this.redis.feedOf(id).term : this.endlessTerm, now);
  }

  private listener(): CacheListener {
    const { local, monitor } = this;
    return {
      keyChanged: (id) => {
        local.invalidate(id);
        monitor.invalidation('key', id);
      },
      tagInvalidated: (tag) => {
        local.invalidateTag(tag);
        monitor.invalidation('tag');
      },
      cleared: () => {
        local.clear();
        monitor.invalidation('all');
      },
      loadEnded: (id, load) => local.claims.loadEnded(id, load),
      termEnded: (everything) => (everything ? local.clear() : local.claims.wakeAll()),
      sweep: () => this.redis?.resumeSweeps(),
    };
  }
}
