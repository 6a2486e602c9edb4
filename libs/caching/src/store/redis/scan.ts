import type { Argument } from '../../redis/connection/request.js';
import { escapeGlob, showBraces } from '../../redis/key-layout.js';
import type { Partition } from '../../redis/partition/partition.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';

const KEYS_PER_SCAN = 1000;

export interface Scan {
  /** Matches what follows a partition's root. */
  readonly glob: string;
  /** Gets a key without its partition's root. */
  visit(partition: Partition, rest: string): Promise<unknown> | undefined;
  onPage?(partition: Partition): void;
}

/** Visits keys in small steps. Returns whether it reached them all, and no visit gave `false` or `Unconfirmed`. */
export async function scan(partitions: readonly Partition[], work: Scan): Promise<boolean> {
  const wereUp = await Promise.all(partitions.map((partition) => partition.settled()));
  const homes = partitions.map(({ server }) => server);
  const onServer = (server: unknown): Partition[] => partitions.filter((_, index) => homes[index] === server);
  const complete = await Promise.all([...new Set(homes)].map((server) => scanServer(onServer(server), work)));
  return [...wereUp, ...complete].every(Boolean) && partitions.every(({ server }, index) => server === homes[index]);
}

/** `scan`, for the sets of one cache. */
export function scanSets(
  partitions: readonly Partition[],
  cache: string,
  visit: (partition: Partition, id: string) => Promise<unknown>,
): Promise<boolean> {
  return scan(partitions, {
    glob: `*:${escapeGlob(cache)}:s1:*`,
    visit: (partition, rest) => {
      const [, name, role, ...id] = rest.split(':');
      return name === cache && role === 's1' ? visit(partition, showBraces(id.join(':'))) : undefined;
    },
  });
}

/** `SCAN` covers a whole server, so one pass serves all the partitions that it has. */
async function scanServer(partitions: readonly Partition[], work: Scan): Promise<boolean> {
  const [scanner] = partitions as [Partition];
  const pattern = scanner.session.client.layout.patternOf(work.glob);
  for await (const keys of pagesOf(pattern, (args) => scanner.command('SCAN', args))) {
    if (keys instanceof Unconfirmed) return false;
    const visits = keys.map(async (key) => {
      const partition = partitions.find(({ keys: { root } }) => key.startsWith(root));
      return partition && work.visit(partition, key.slice(partition.keys.root.length));
    });
    if ((await Promise.all(visits)).some((result) => result === false || result instanceof Unconfirmed)) return false;
    for (const partition of partitions) work.onPage?.(partition);
  }
  return true;
}

/** The keys of one server that match, a page for each `SCAN`. A failure is the last page. */
export async function* pagesOf(
  pattern: string,
  send: (args: Argument[]) => Promise<unknown>,
): AsyncGenerator<string[] | Unconfirmed> {
  let cursor = '0';
  do {
    const page = await send([cursor, 'MATCH', pattern, 'COUNT', KEYS_PER_SCAN]);
    if (page instanceof Unconfirmed) return yield page;
    const [next, keys] = page as [string, string[]];
    yield keys;
    cursor = next;
  } while (cursor !== '0');
}
