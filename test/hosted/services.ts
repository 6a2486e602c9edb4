import { randomUUID } from 'node:crypto';
import type { RedisOptions } from 'nestjs-coherent-cache';
import { type Differences, type Imitation, startImitation } from '../rig/imitation.js';
import { onCleanup, startCluster, startRedis, type RedisServer } from '../rig/index.js';

export interface Service {
  readonly redis: RedisOptions;
  readonly masters: [RedisServer, ...RedisServer[]];
  readonly imitation: Imitation;
}

export const SERVERLESS: Differences = {
  routesByName: true,
  virtualCluster: true,
  hashTag: /^[^{]*\{([^}]+)\}/,
  mostArguments: 3999,
  refusedInScripts: ['TIME'],
  hidesRunId: true,
};
export const ENTERPRISE: Differences = { routesByName: true, hashTag: /.*\{(.*)\}/s };
export const DRAGONFLY: Differences = {
  declaredKeysOnly: true,
  hidesRunId: true,
  outOfMemoryText: 'ERR Out of memory',
};
export const UPSTASH: Differences = { routesByName: true, mostRequestBytes: 10_000_000 };

export async function startService(differences: Differences, options: RedisOptions = {}): Promise<Service> {
  const server = await startRedis();
  const imitation = await startImitation(server, { ...differences });
  const redis = { url: imitation.url, ...(imitation.ca && { tls: { ca: imitation.ca } }), ...options };
  return { redis, masters: [server], imitation };
}

/** Azure Managed Redis as it comes: with the OSS Cluster API, so that the endpoint redirects to the shards. */
export async function startAzure(
  options: RedisOptions = {},
  differences: Differences = {},
  shard = 0,
): Promise<Service> {
  const cluster = await startCluster({ masters: 2, replicas: 0, nodeTimeout: 15_000 });
  const masters = cluster.nodes as Service['masters'];
  const imitation = await startImitation(masters[shard]!, { ...ENTERPRISE, ...differences }, masters);
  return { redis: { url: imitation.url, tls: { ca: imitation.ca }, ...options }, masters, imitation };
}

/** Issues the passwords of one user, as IAM and Entra ID do. A connection is dropped when its token expires. */
export class Tokens {
  readonly issued: string[] = [];

  constructor(private readonly service: Service) {}

  async issue() {
    const password = `token-${randomUUID()}`;
    await this.service.masters[0].client.call('ACL', 'SETUSER', 'app', 'on', `>${password}`, '~*', '&*', '+@all');
    this.issued.push(password);
    return password;
  }

  async expire(password: string) {
    await this.service.masters[0].client.call('ACL', 'SETUSER', 'app', `<${password}`);
    this.service.imitation.expire(password);
  }
}

/** Each renewal gets a new token. They are always due, so connections log in again whenever the fake clock moves. */
async function startWithTokens() {
  const service = await startService({ routesByName: true });
  const tokens = new Tokens(service);
  const credentials = async () => ({ username: 'app', password: await tokens.issue(), expiresAt: new Date(0) });
  return { ...service, redis: { ...service.redis, credentials } };
}

export async function startWithoutTimeAndInfo() {
  const server = await startRedis();
  await server.client.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', '-time', '-info');
  return { redis: { url: server.url, username: 'app', password: 'secret' }, masters: [server] };
}

/** The library must not get by on retries and misses, so a single refusal fails the suite. */
function strictly(start: () => Promise<Service>) {
  return async () => {
    const service = await start();
    onCleanup(() => {
      if (service.imitation.refusals.length > 0) throw new Error(`Refused: ${service.imitation.refusals.join('; ')}`);
    });
    return service;
  };
}

export const IMITATIONS = [
  ['an imitation of ElastiCache Serverless', strictly(() => startService(SERVERLESS, { partitions: 4 }))],
  ['an imitation of IAM and Entra ID', strictly(startWithTokens)],
  ['an imitation of Redis Enterprise', strictly(() => startService(ENTERPRISE))],
  ['an imitation of Azure Managed Redis', strictly(() => startAzure({ partitions: 4 }))],
  ['an imitation of Dragonfly', strictly(() => startService(DRAGONFLY))],
  ['an imitation of Upstash', strictly(() => startService(UPSTASH))],
  ['a user without TIME and INFO', startWithoutTimeAndInfo],
] as const;
