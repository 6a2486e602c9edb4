import type { Outages } from '../redis/outages.js';
import type { Partition } from '../redis/partition.js';
import type { ServerHealth } from '../reporting/reporting.interface.js';

/** A server is up while all its partitions are. One that is merely being joined anew still counts. */
export function serverHealth(partitions: readonly Partition[], outages: Outages): ServerHealth[] {
  const causes = new Map<string, string | undefined>();
  for (const partition of partitions) {
    const { serverName, isDown, failure, membership } = partition;
    const cause = isDown ? failure.cause : membership.witness() ? undefined : 'connecting';
    causes.set(serverName, causes.get(serverName) ?? cause);
  }
  return [...causes].map(([server, outage]) => {
    const cause = outage ?? outages.recentRefusal(server);
    return { server, up: outage === undefined, ...(cause !== undefined && { cause }) };
  });
}
