import { setTimeout as sleep } from 'node:timers/promises';
import { type CacheListener, dispatch } from '../invalidation/records.js';
import type { PartitionKeys } from '../redis/key-layout.js';
import { idBefore, isLater, parseEntry, type StreamEntry, timeOf } from '../redis/partition/position.js';
import { Stream } from '../redis/partition/stream.js';
import type { Invocation } from './arguments.js';
import { ChangeLines } from './change-lines.js';
import type { StoredApp } from './stored-app.js';
import type { Printer } from './terminal.js';

const POLL_INTERVAL = 200;
const PAGE = 256;
/** Lines wait in memory for the end of a round, so a busy stream must not draw it out. */
const MOST_PAGES = 16;

type RawEntry = [id: string, fields: string[]];

/** Polls the streams of invalidations. A subscription would be quicker, but the app takes one for a running process. */
export async function watch(app: StoredApp, { cache }: Invocation, printer: Printer): Promise<void> {
  const only = cache === undefined ? undefined : app.cacheNamed(cache).stored;
  const signal = printer.terminal.interruption();
  const lines = new ChangeLines(app, printer);
  const readers = app.partitions.map((partition) => new PartitionWatcher(app, partition, only, lines));
  await Promise.all(readers.map((reader) => reader.start()));
  printer.note(`Watching ${app.settings.appName}. Press Ctrl-C to stop.`);
  let [isFailing, pause] = [false, POLL_INTERVAL];
  while ((await printer.terminal.flush()) && (await sleep(pause, true, { signal }).catch(() => false))) {
    const began = performance.now();
    // The registry comes first, since it tells a new source from a cache.
    const rounds: PromiseSettledResult<unknown>[] = await Promise.allSettled([app.refresh()]);
    if (rounds[0]?.status === 'fulfilled')
      rounds.push(...(await Promise.allSettled(readers.map((reader) => reader.catchUp()))));
    const failure = rounds.find((round) => round.status === 'rejected');
    if (isFailing === !failure) printer.note(failure ? (failure.reason as Error).message : 'Redis answers again.');
    isFailing = !!failure;
    pause = !failure && readers.some(({ isBehind }) => isBehind) ? 0 : POLL_INTERVAL;
    lines.print(began);
  }
  lines.print(Infinity);
}

class PartitionWatcher {
  isBehind: boolean = false;
  /** The last entry that was read of each stream. */
  private readonly cursors: Map<string, string> = new Map();
  /** A stream that joins later is read from where the others stood at the start. */
  private beginning: string = '0-0';

  constructor(
    private readonly app: StoredApp,
    private readonly partition: PartitionKeys,
    private readonly only: string | undefined,
    private readonly lines: ChangeLines,
  ) {}

  async start(): Promise<void> {
    for (const { key } of this.streams()) {
      const [newest] = await this.app.send<RawEntry[]>(this.partition, 'XREVRANGE', [key, '+', '-', 'COUNT', 1]);
      if (newest) this.cursors.set(key, newest[0]);
      if (newest && isLater(newest[0], this.beginning)) this.beginning = newest[0];
    }
  }

  async catchUp(): Promise<void> {
    this.isBehind = false;
    for (const stream of this.streams()) {
      let pages = 0;
      while (pages < MOST_PAGES && (await this.readPage(stream)) === PAGE) pages++;
      this.isBehind ||= pages === MOST_PAGES;
    }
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
    if (first && cursor && entries.length === page.length) this.lines.addGap(timeAt(first), topic);
    for (const entry of entries) {
      this.hear(entry, topic);
      this.cursors.set(key, entry.id);
    }
    return page.length;
  }

  private hear(entry: StreamEntry, topic: string): void {
    const at = timeAt(entry);
    const listener: CacheListener = { invalidated: (mark) => this.lines.add(at, mark) };
    const get = (cache: string): CacheListener | undefined => ((this.only ?? cache) === cache ? listener : undefined);
    if (!dispatch(entry.data ?? '?', this.partition.index, { get }, false)) this.lines.addGap(at, topic);
  }
}

function timeAt({ id }: StreamEntry): string {
  return new Date(timeOf(id)).toISOString();
}
