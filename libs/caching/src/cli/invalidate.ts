import { type MarkName, MEMORY_CACHES } from '../local/marks.js';
import { parseTag } from '../options/call-options.js';
import { Partition } from '../redis/partition/partition.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { migrateFormatOne } from '../store/migration/format-one.js';
import { chunksOf } from '../store/redis/chunks.js';
import { clearCache, invalidationOf } from '../store/redis/invalidation-requests.js';
import type { Invocation } from './arguments.js';
import { placesOf, routeOf } from './keys.js';
import type { NamedCache, StoredApp } from './stored-app.js';
import type { Printer } from './terminal.js';

export async function remove(app: StoredApp, { operands, literal }: Invocation, printer: Printer): Promise<void> {
  const [name, ...texts] = operands as [string, ...string[]];
  const cache = app.cacheNamed(name);
  const places = await Promise.all(texts.map((text) => placesOf(app, cache, text, literal)));
  await confirm(app, (writer) =>
    places
      .flat()
      .map(({ partition, id }) => writer.invalidateIn(writer.partition(partition.index), keyMark(cache.stored, id))),
  );
  const keys = texts.map((key, at) => ({ key, hadEntry: places[at]?.[0]?.left !== -2 }));
  printer.result(
    { cache: name, keys },
    keys.map(({ key, hadEntry }) => `Removed ${key} from ${name}.${hadEntry ? '' : ' Redis had no entry for it.'}`),
  );
}

export async function invalidateTag(app: StoredApp, { operands, cache }: Invocation, printer: Printer): Promise<void> {
  const [tag] = operands;
  const encoded = parseTag(tag);
  const only = cache === undefined ? undefined : app.cacheNamed(cache).stored;
  const caches = app.cachesWithTags().filter(({ stored }) => stored === (only ?? stored));
  const memoryCaches = only === undefined && app.registry.has(MEMORY_CACHES);
  if (caches.length === 0 && !memoryCaches)
    throw new Error('Only value and hash caches have tags, and there is none here.');
  // A look that fails must not keep the tag from being invalidated where that is possible.
  const usedIn = await findUsers(app, caches, encoded).catch(() => undefined);
  const markIn = (stored: string): MarkName => ({ cache: stored, type: 'tag', subject: encoded });
  await confirm(app, (writer) => [
    ...caches.map(({ stored }) => writer.invalidateEverywhere(markIn(stored))),
    ...(memoryCaches ? [writer.invalidateIn(writer.partition(0), markIn(MEMORY_CACHES))] : []),
  ]);
  const names = caches.map(({ name }) => name);
  const reached = [...names, ...(memoryCaches ? ['the memory caches'] : [])].join(', ');
  printer.result(
    { tag, caches: names, memoryCaches, usedIn },
    usedIn?.length === 0
      ? [
          `No valid entry ${only ? `of ${cache} ` : ''}in Redis had the tag ${tag}. Check its spelling.`,
          `Invalidated it anyway in ${reached}, since the command cannot see what is in memory or being loaded.`,
        ]
      : [`Invalidated the tag ${tag} in ${reached}.`, ...(usedIn ? [`It had been used in ${usedIn.join(', ')}.`] : [])],
  );
}

/** No entry with a tag is valid without the tag's mark. A mark outlasts its entries, so it proves only past use. */
async function findUsers(app: StoredApp, caches: readonly NamedCache[], tag: string): Promise<string[]> {
  const looks = app.partitions.map(async (partition) => {
    const marks = caches.map((cache) => routeOf(partition, cache).markOfTag(tag));
    return (await Promise.all(chunksOf(marks).map((some) => app.send<unknown[]>(partition, 'MGET', some)))).flat();
  });
  const tokens = await Promise.all(looks);
  return caches.filter((_, at) => tokens.some((found) => found[at] !== null)).map(({ name }) => name);
}

export async function clear(app: StoredApp, { operands }: Invocation, printer: Printer): Promise<void> {
  const { name, stored, kind } = app.cacheNamed(operands[0] as string);
  await confirm(app, (writer) => [
    clearCache(
      writer.everyPartition(),
      { name: stored, kind },
      () => writer.invalidateEverywhere({ cache: stored, type: 'all', subject: '' }),
      (partition, id) => writer.invalidateIn(partition, keyMark(stored, id)),
    ),
  ]);
  printer.result({ cache: name }, [`Cleared ${name}.`]);
}

function keyMark(cache: string, subject: string): MarkName {
  return { cache, type: 'key', subject };
}

/** Throws unless Redis confirms each of the changes. */
async function confirm(app: StoredApp, change: (writer: Writer) => Promise<boolean>[]): Promise<void> {
  const writer = new Writer(app);
  try {
    if ((await Promise.all(change(writer))).includes(false))
      throw app.failure(writer.cause ?? 'it did not confirm the change');
  } finally {
    writer.close();
  }
}

/**
 * Invalidates as the app's processes do, but uses no cache: the registry says which topics have to hear of it. Unlike
 * them it keeps no backlog, and leaves sweeps and the registry's upkeep to the app.
 */
class Writer {
  /** Of the first change that was not confirmed. */
  cause: string | undefined;
  private readonly opened: Map<number, Partition> = new Map();

  constructor(private readonly app: StoredApp) {}

  partition(index: number): Partition {
    const partition = this.opened.get(index) ?? new Partition(this.app.client, index, migrateFormatOne);
    this.opened.set(index, partition);
    return partition;
  }

  everyPartition(): Partition[] {
    return this.app.partitions.map(({ index }) => this.partition(index));
  }

  async invalidateIn(partition: Partition, mark: MarkName): Promise<boolean> {
    const reply = await partition.call(invalidationOf(partition, mark));
    if (reply instanceof Unconfirmed) this.cause ??= reply.cause;
    return !(reply instanceof Unconfirmed);
  }

  async invalidateEverywhere(mark: MarkName): Promise<boolean> {
    return (await Promise.all(this.everyPartition().map((it) => this.invalidateIn(it, mark)))).every(Boolean);
  }

  close(): void {
    for (const partition of this.opened.values()) partition.close();
  }
}
