import { didYouMean } from '../options/fields.js';
import type { RedisSettings } from '../options/settings.js';
import type { Connection } from '../redis/connection/connection.js';
import { describeFailure } from '../redis/connection/failures.js';
import type { Argument } from '../redis/connection/request.js';
import { escapeGlob, escapeName, type PartitionKeys } from '../redis/key-layout.js';
import { readFields, readRegistry, type RegisteredCache, type Registry } from '../redis/partition/registry.js';
import { resolveStream, type StreamSettings } from '../redis/partition/stream.js';
import { RedisClient, settingsWithCount } from '../redis/redis-client.js';
import { Reporter } from '../reporting/reporter.js';
import { pagesOf } from '../store/redis/scan.js';
import { NOTE_LIFETIME, noteKey } from '../store/redis/source-note.js';
import { SystemTimeProvider } from '../time/time-provider.js';
import type { Invocation } from './arguments.js';

/** A hint is not worth a walk through all of a large server. */
const MOST_SCANS = 200;
const MOST_NAMES_SHOWN = 20;

export interface NamedCache extends RegisteredCache {
  readonly name: string;
  /** Percent-encoded. */
  readonly stored: string;
}

/** An app as Redis has it. It only reads, and shakes no hands, so looking changes nothing. */
export class StoredApp {
  readonly client: RedisClient;
  registry: Registry = new Map();
  /** The names in the registry that are no caches. Percent-encoded. */
  sources: ReadonlySet<string> = new Set();
  private readonly connections: Map<number, Promise<Connection>> = new Map();

  constructor(readonly settings: Invocation['settings']) {
    const { redis, appName, timeout } = settings;
    // The command reports trouble as its result.
    const reporter = new Reporter({ log: () => undefined, warn: () => undefined, error: () => undefined });
    // Only the app knows how long its streams may be, and it trims them with its next write.
    const uncapped = { maxLength: Number.MAX_SAFE_INTEGER, maxBytes: 0 };
    const streamOf = (topic: string): StreamSettings => ({ ...resolveStream(settings, topic), ...uncapped });
    this.client = new RedisClient(redis, appName, timeout, streamOf, reporter, new SystemTimeProvider());
  }

  get partitions(): PartitionKeys[] {
    const { layout } = this.client;
    return Array.from({ length: layout.partitions }, (_, index) => layout.keysOf(index));
  }

  caches(): NamedCache[] {
    // No cache's name starts with `#`, which stands for what the library keeps for itself.
    const caches = [...this.registry]
      .filter(([stored]) => !stored.startsWith('#'))
      .map(([stored, cache]) => ({
        ...cache,
        ...(this.sources.has(stored) && { kind: 'source' }),
        stored,
        name: decodeURIComponent(stored),
      }));
    return caches.sort((one, other) => one.name.localeCompare(other.name));
  }

  cachesWithTags(): NamedCache[] {
    return this.caches().filter(({ kind }) => kind !== 'set' && kind !== 'source');
  }

  cacheNamed(name: string): NamedCache {
    const caches = this.caches();
    const cache = caches.find(({ stored }) => stored === escapeName(name));
    if (cache) return cache;
    const names = caches.map((known) => known.name);
    throw new Error(`The app "${this.settings.appName}" has no cache "${name}" in Redis.${offer(name, names)}`);
  }

  async send<Reply>({ index, slot }: PartitionKeys, command: string, args: Argument[]): Promise<Reply> {
    const connecting = this.connections.get(index) ?? this.client.locate(slot).then((server) => server.connect());
    this.connections.set(index, connecting);
    let connection: Connection | undefined;
    try {
      connection = await connecting;
      return (await connection.send(command, args)) as Reply;
    } catch (error) {
      this.connections.delete(index);
      throw this.failure(describeFailure(connection?.failure ?? error));
    }
  }

  failure(cause: string): Error {
    return new Error(`Redis at ${this.client.topology.name} failed: ${cause}. "coherent-cache doctor" may say more.`);
  }

  async headOf(partition: PartitionKeys): Promise<ReadonlyMap<string, string>> {
    return readFields(await this.send(partition, 'HGETALL', [partition.head]));
  }

  /** Reads the registry anew. Returns the partition count that Redis has, if it has the app. */
  async refresh(): Promise<string | undefined> {
    const head = await this.headOf(this.client.layout.keysOf(0));
    const registry = readRegistry(head);
    // A user who may not read the notes is left to `doctor`.
    this.sources = await this.findSources([...registry.keys()]).catch(() => this.sources);
    this.registry = registry;
    return head.get('partitions');
  }

  /** Milliseconds since a process read the source's changes. Each read renews the note. */
  async lagOf(source: string): Promise<number> {
    const first = this.client.layout.keysOf(0);
    return NOTE_LIFETIME - (await this.send<number>(first, 'PTTL', [noteKey(first.root, source)]));
  }

  /** The other apps that have their first partition where this one would. */
  async neighbours(): Promise<string[]> {
    const first = this.client.layout.keysOf(0);
    const { keyPrefix } = this.settings.redis;
    const ending = first.head.slice(first.head.lastIndexOf(':{'));
    const pattern = `${escapeGlob(keyPrefix)}*${ending}`;
    const heads: string[] = [];
    let scans = 0;
    for await (const page of pagesOf(pattern, (args) => this.send(first, 'SCAN', args))) {
      heads.push(...(page as string[]));
      if (++scans === MOST_SCANS) break;
    }
    return heads.map((head) => head.slice(keyPrefix.length, -ending.length));
  }

  /** The registry lists a source as a cache of values. Only a source has a note. */
  private async findSources(names: readonly string[]): Promise<Set<string>> {
    const first = this.client.layout.keysOf(0);
    const keys = names.map((name) => noteKey(first.root, name));
    const notes = keys.length === 0 ? [] : await this.send<(string | null)[]>(first, 'MGET', keys);
    return new Set([...this.sources, ...names.filter((_, at) => notes[at] !== null)]);
  }
}

/** Takes the app's layout from Redis, so that a plain URL serves for any cluster and any partition count. */
export async function findApp(settings: Invocation['settings']): Promise<StoredApp> {
  const opened: StoredApp[] = [];
  const open = (redis: RedisSettings): StoredApp => {
    opened.push(new StoredApp({ ...settings, redis }));
    return opened.at(-1) as StoredApp;
  };
  let found: StoredApp | undefined;
  try {
    found = await search(settings.redis, open);
    if (found) return found;
    const names = await Promise.all(opened.map((app) => app.neighbours().catch(() => [])));
    const hint = offer(settings.appName, [...new Set(names.flat())]) || ' Check the database number and the keyPrefix.';
    throw new Error(`Redis has no app "${settings.appName}".${hint}`);
  } finally {
    for (const app of opened) if (app !== found) app.client.close();
  }
}

async function search(redis: RedisSettings, open: (redis: RedisSettings) => StoredApp): Promise<StoredApp | undefined> {
  const { cluster, sentinels } = redis;
  const configured = open(redis);
  let count = await configured.refresh();
  if (!cluster) {
    if (count !== undefined) return configured;
    if (sentinels || !configured.client.topology.isCluster) return undefined;
    count = await open(settingsWithCount(redis, '1')).refresh();
  }
  if (count === undefined) return undefined;
  const app = open(settingsWithCount(redis, count));
  return (await app.refresh()) === undefined ? undefined : app;
}

function offer(name: string, names: readonly string[]): string {
  const shown = names.slice(0, MOST_NAMES_SHOWN).map((known) => `"${known}"`);
  return didYouMean(name, names) || (names.length > 0 ? ` It has ${shown.join(', ')}.` : '');
}
