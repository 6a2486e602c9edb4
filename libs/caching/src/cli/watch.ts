import { setTimeout as sleep } from 'node:timers/promises';
import { type CacheListener, dispatch } from '../invalidation/records.js';
import type { MarkName } from '../local/marks.js';
import type { PartitionKeys } from '../redis/key-layout.js';
import { idBefore, isLater, parseEntry, type StreamEntry, timeOf } from '../redis/partition/position.js';
import { Stream } from '../redis/partition/stream.js';
import type { Invocation } from './arguments.js';
import { dependencyOn, describeDependency } from './inspect.js';
import { isMessage } from './sources.js';
import type { StoredApp } from './stored-app.js';
import type { Printer } from './terminal.js';

const POLL_INTERVAL = 200;
const PAGE = 256;

type RawEntry = [id: string, fields: string[]];

/** Polls the streams of invalidations. A subscription would be quicker, but the app takes one for a running process. */
export async function watch(app: StoredApp, { cache }: Invocation, printer: Printer): Promise<void> {
  const only = cache === undefined ? undefined : app.cacheNamed(cache).stored;
  const signal = printer.terminal.interruption();
  const readers = app.partitions.map((partition) => new PartitionWatcher(app, partition, only, printer));
  await Promise.all(readers.map((reader) => reader.start()));
  printer.note(`Watching ${app.settings.appName}. Press Ctrl-C to stop.`);
  for (let isFailing = false; await sleep(POLL_INTERVAL, true, { signal }).catch(() => false);) {
    // The registry comes first, since it tells a new source from a cache.
    const rounds: PromiseSettledResult<unknown>[] = await Promise.allSettled([app.refresh()]);
    if (rounds[0]?.status === 'fulfilled')
      rounds.push(...(await Promise.allSettled(readers.map((reader) => reader.catchUp(signal)))));
    const failure = rounds.find((round) => round.status === 'rejected');
    if (isFailing === !failure) printer.note(failure ? (failure.reason as Error).message : 'Redis answers again.');
    isFailing = !!failure;
  }
}

class PartitionWatcher {
  /** The last entry that was read of each stream. */
  private readonly cursors: Map<string, string> = new Map();
  /** A stream that joins later is read from where the others stood at the start. */
  private beginning: string = '0-0';

  constructor(
    private readonly app: StoredApp,
    private readonly partition: PartitionKeys,
    private readonly only: string | undefined,
    private readonly printer: Printer,
  ) {}

  async start(): Promise<void> {
    for (const { key } of this.streams()) {
      const [newest] = await this.app.send<RawEntry[]>(this.partition, 'XREVRANGE', [key, '+', '-', 'COUNT', 1]);
      if (newest) this.cursors.set(key, newest[0]);
      if (newest && isLater(newest[0], this.beginning)) this.beginning = newest[0];
    }
  }

  async catchUp(signal: AbortSignal): Promise<void> {
    for (const stream of this.streams()) while (!signal.aborted && (await this.readPage(stream)) === PAGE);
  }

  private streams(): Stream[] {
    const topics = new Set([...this.app.registry.values()].flatMap(({ uses }) => [...uses.keys()]));
    const settingsOf = this.app.client.streamSettingsOf;
    return [...topics].map((topic) => new Stream(this.partition.root, topic, 'invalidations', '', settingsOf(topic)));
  }

  /** Each read starts with the last entry again. If that is gone, so may others be. */
  private async readPage({ key, format, topic }: Stream): Promise<number> {
    const cursor = this.cursors.get(key);
    const args = ['COUNT', PAGE, 'STREAMS', key, cursor ? idBefore(cursor) : this.beginning];
    const page = (await this.app.send<[string, RawEntry[]][] | null>(this.partition, 'XREAD', args))?.[0]?.[1] ?? [];
    const entries = page.map((raw) => parseEntry(raw, format)).filter(({ id }) => id !== cursor);
    const [first] = entries;
    if (first && cursor && entries.length === page.length) this.printGap(first, topic);
    for (const entry of entries) {
      this.print(entry, topic);
      this.cursors.set(key, entry.id);
    }
    return page.length;
  }

  private print(entry: StreamEntry, topic: string): void {
    const invalidated = (mark: MarkName): void => {
      // A tag or a whole cache is invalidated in every partition, and a cache with two topics on both.
      const [firstTopic = topic] = this.app.registry.get(mark.cache)?.uses.keys() ?? [];
      const isRepeat = topic !== firstTopic || (mark.type !== 'key' && this.partition.index > 0);
      if (isRepeat || (this.only ?? mark.cache) !== mark.cache) return;
      if (this.app.sources.has(mark.cache) && isMessage(mark)) return;
      const [at, subject] = [timeAt(entry), dependencyOn(this.app, mark)];
      this.printer.result({ at, scope: mark.type, ...subject }, [`${at}  ${describeDependency(subject)}`]);
    };
    const listener: CacheListener = { invalidated };
    if (!dispatch(entry.data ?? '?', this.partition.index, { get: () => listener }, false)) this.printGap(entry, topic);
  }

  private printGap(entry: StreamEntry, stored: string): void {
    const [at, topic] = [timeAt(entry), decodeURIComponent(stored)];
    this.printer.result({ at, scope: 'gap', topic }, [`${at}  a gap: Redis has lost or trimmed a part of ${topic}`]);
  }
}

function timeAt({ id }: StreamEntry): string {
  return new Date(timeOf(id)).toISOString();
}
