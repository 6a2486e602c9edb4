import { z } from 'zod';
import { LONGEST_SYSTEM_DELAY } from '../time/time-provider.js';
import type { CachePolicy, CachingOptions, TopicOptions } from './caching-options.interface.js';
import {
  byName,
  duration,
  field,
  finiteDuration,
  flag,
  integer,
  name,
  number,
  oneOf,
  section,
  switchable,
  toBoolean,
} from './fields.js';
import { withoutBraces } from './redis-schema.js';
import { sourcesSchema } from './sources.js';

// The schemas fill in no defaults: layers merge field by field, so each has to show what it left unset.

export const rehydrateSchema = section({
  threshold: number((value) => value > 0 && value < 1, 'a number between 0 and 1'),
  baseCooldown: finiteDuration,
  maxCooldown: finiteDuration,
  timeoutFraction: number((value) => value > 0 && value <= 1, 'a number above 0 and at most 1'),
});

const AUDIT = "must be a share of hits from 0 to 1, such as 0.01, or 'strict', or false.";

/** `true` is refused, since it could mean either. */
const audit = field(z.union([z.number().min(0, AUDIT).max(1, AUDIT), z.literal('strict')], AUDIT), (input) => {
  if (toBoolean(input) === false) return 0;
  if (typeof input !== 'string') return input;
  return input.trim().toLowerCase() === 'strict' ? 'strict' : Number(input);
});

export const policySchema = section({
  provider: oneOf('memory', 'redis', 'multilayer'),
  topic: name,
  ttl: duration,
  jitter: finiteDuration,
  localTtl: duration,
  localTtlDisconnected: duration,
  localMaxEntries: integer(1),
  localMaxBytes: integer(1),
  nullTtl: duration,
  loadTimeout: duration,
  lock: section({ distributed: flag, wait: finiteDuration, expiry: finiteDuration }),
  rehydrate: switchable(rehydrateSchema),
  replicaLag: finiteDuration,
  scopedKeys: flag,
  staleIfError: finiteDuration,
  softTimeout: duration,
  values: oneOf('frozen', 'copy'),
  compress: switchable(section({ above: integer(0) })),
  audit,
} satisfies Record<keyof CachePolicy, z.ZodType>);

export const topicSchema = section({
  pollInterval: finiteDuration,
  notifiedPollInterval: finiteDuration,
  notifyEnabled: flag,
  maxLength: integer(1),
  maxBytes: integer(1),
  maxAge: duration,
  pollBatchSize: integer(1),
  consumerGroup: name,
} satisfies Record<keyof TopicOptions, z.ZodType>);

const realTime = duration.refine((value = 0) => value <= LONGEST_SYSTEM_DELAY, 'must be finite, and at most 24 days.');
const provider = section({ defaultTtl: duration });

/** Habits from other modules, for which the nearest key would be no help. */
const MISPLACED = new Map<string, string>([
  ['ttl', 'is not an option here. Did you mean "defaultPolicy.ttl"?'],
  ['isGlobal', 'is not an option, since the module is always global.'],
  ['redisUrl', 'is not an option. Did you mean "redis", which is CACHING__REDIS in the environment?'],
  ...['url', 'host', 'port', 'password'].map(
    (key) => [key, `is not an option here. Did you mean "redis.${key}"?`] as const,
  ),
]);

export const optionsSchema = section(
  {
    // Read by `parseRedis`, to which an absent key and an undefined one differ.
    redis: z.unknown().optional(),
    appName: withoutBraces(name),
    enabled: flag,
    followTransactions: flag,
    clients: z.array(z.unknown(), 'must be a list of database clients.').nullish(),
    sources: sourcesSchema,
    timeout: realTime,
    shutdownTimeout: realTime,
    localMaxBytes: integer(1),
    classes: z.array(z.unknown(), 'must be a list of classes.').nullish(),
    defaultPolicy: policySchema,
    policies: byName(policySchema),
    providers: section({ memory: provider, redis: provider, multilayer: provider }),
    streams: topicSchema,
    topics: byName(topicSchema),
  } satisfies Record<keyof CachingOptions, z.ZodType>,
  MISPLACED,
);

export type PolicyFields = NonNullable<z.output<typeof policySchema>>;
export type TopicFields = NonNullable<z.output<typeof topicSchema>>;
export type OptionFields = NonNullable<z.output<typeof optionsSchema>>;
