import { isIP } from 'node:net';
import { z } from 'zod';
import type { RedisAddress, RedisOptions } from './caching-options.interface.js';
import {
  type Field,
  field,
  flag,
  integer,
  isRecord,
  number,
  secret,
  section,
  switchable,
  text,
  withoutUnset,
} from './fields.js';

/** Braces would choose the cluster slot, which the library's key layout decides. */
export function withoutBraces(value: Field<string>): Field<string> {
  return value.refine((prefix) => !/[{}]/.test(prefix ?? ''), 'must not contain braces.');
}

const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([^\s:/@]+))(?::(\d+))?$/;

const port = integer(1, 65_535);

/** Anything else would be looked up as a name, and then stand in the log with any password that it holds. */
const host = text.refine(
  (value = '') => isIP(value) !== 0 || !/[\s:/@,="']/.test(value),
  'must be a host name or an address alone. A whole URL goes in redis.url.',
);

function addresses(defaultPort: number): Field<RedisAddress[]> {
  const address = z
    .preprocess((input) => {
      if (typeof input !== 'string') return input;
      const match = HOST_AND_PORT.exec(input.trim());
      return match ? { host: match[1] ?? match[2], port: match[3] } : {};
    }, section({ host, port }))
    .refine((value) => value?.host !== undefined, "must be { host, port } or 'host:port'.")
    .transform((value): RedisAddress => ({ host: value!.host!, port: value!.port ?? defaultPort }));
  const message = "must be a list of { host, port }, or 'host:port,host:port'.";
  return field(z.array(address, message).min(1, message), toList);
}

function toList(input: unknown): unknown {
  if (typeof input === 'string') return input.split(',').filter((item) => item.trim() !== '');
  const indexed = isRecord(input) && Object.keys(input).every((key) => /^\d+$/.test(key));
  return indexed ? Object.values(input) : input;
}

// Node.js would take the string "false" for true. The other keys are its own to check.
const tls: Field<object | false> = switchable(
  z
    .looseObject({ rejectUnauthorized: flag }, 'must be true, false or the options of tls.connect.')
    .transform(withoutUnset),
);

const redisShape = {
  url: text,
  cluster: addresses(6379),
  sentinels: addresses(26_379),
  name: text,
  keyPrefix: withoutBraces(text),
  partitions: integer(1, 1024),
  host,
  port,
  path: text,
  family: number((value) => [0, 4, 6].includes(value), '0, 4 or 6'),
  username: text,
  password: secret,
  credentials: field(z.custom<() => unknown>((value) => typeof value === 'function', 'must be a function.')),
  db: integer(0),
  tls,
  protocol: integer(2, 3),
  connectTimeout: integer(1),
  keepAlive: integer(0),
  noDelay: flag,
  connectionName: text,
  disableClientInfo: flag,
  clientInfoTag: text,
  showFriendlyErrorStack: flag,
  natMap: field(
    z.custom((value) => isRecord(value) || typeof value === 'function', 'must be an object or a function.'),
  ),
  sentinelUsername: text,
  sentinelPassword: secret,
  sentinelTLS: tls,
} satisfies Record<keyof RedisOptions, z.ZodType>;

const OWNED_BY_THE_LIBRARY: Record<string, string[]> = {
  'a command that is queued or sent again could overwrite a newer value': [
    'autoResendUnfulfilledCommands',
    'enableOfflineQueue',
    'offlineQueue',
    'commandQueue',
    'maxRetriesPerRequest',
    'reconnectOnError',
  ],
  'the root option "timeout" bounds every wait, and does not mistake a busy process for a dead server': [
    'commandTimeout',
    'socketTimeout',
    'blockingTimeout',
    'blockingTimeoutGrace',
    'disconnectTimeout',
    'maintRelaxedCommandTimeout',
    'maintRelaxedSocketTimeout',
  ],
  'the library connects, reconnects and subscribes by itself, so that it knows when invalidations may be lost': [
    'lazyConnect',
    'retryStrategy',
    'sentinelRetryStrategy',
    'sentinelReconnectStrategy',
    'autoResubscribe',
    'enableReadyCheck',
    'maxLoadingRetryTime',
    'failoverDetector',
    'maintNotifications',
    'maintEndpointType',
    'Connector',
    'monitor',
  ],
  'the library batches its own commands and reads their replies': [
    'enableAutoPipelining',
    'autoPipeliningIgnoredCommands',
    'stringNumbers',
    'replyMapping',
    'scripts',
    'himportFieldsets',
  ],
  'the library asks the listed sentinels itself, and "tls" and "sentinelTLS" are all that TLS needs': [
    'enableTLSForSentinelMode',
    'sentinelCommandTimeout',
    'sentinelMaxConnections',
    'updateSentinels',
  ],
  'a replica may still hold a value that was removed': ['role', 'readOnly', 'preferredSlaves', 'scaleReads'],
};

export const refusedClientOptions: ReadonlyMap<string, string> = new Map(
  Object.entries(OWNED_BY_THE_LIBRARY).flatMap(([reason, keys]) =>
    keys.map((key) => [key, `cannot be set: ${reason}.`] as const),
  ),
);

export function isRedisOption(name: string): boolean {
  return Object.hasOwn(redisShape, name) || refusedClientOptions.has(name);
}

export const redisSchema = section(redisShape, refusedClientOptions);

export type RedisFields = NonNullable<z.output<typeof redisSchema>>;
