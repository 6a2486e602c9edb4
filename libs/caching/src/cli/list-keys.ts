import type { Mark } from '../local/marks.js';
import { escapeGlob, type PartitionKeys, showBraces } from '../redis/key-layout.js';
import { US } from '../redis/scripts/prelude.lua.js';
import { type Header, marksOf, readHeader } from '../store/redis/header.js';
import { pagesOf } from '../store/redis/scan.js';
import type { Invocation } from './arguments.js';
import { matcherOf } from './key-pattern.js';
import { type Place, printKey, routeOf } from './keys.js';
import type { NamedCache, StoredApp } from './stored-app.js';
import type { Printer } from './terminal.js';
import { lostMarks, timeToLiveOf } from './validity.js';

/** Most headers fit, and a page of large values is not fetched for their sake. */
const FIRST_READ = 512;

type Found = Omit<Place, 'left'>;

/** Prints the keys of valid entries, and reads a page only when the reader has taken the one before. */
export async function listKeys(app: StoredApp, { operands, match }: Invocation, printer: Printer): Promise<void> {
  const matches = match === undefined ? () => true : matcherOf(match);
  const cache = app.cacheNamed(operands[0] as string);
  let isEmpty = true;
  for await (const page of scanCache(app, cache)) {
    const wanted = page.filter(({ id }) => matches(id));
    for (const { id } of cache.kind === 'set' ? wanted : await validAmong(app, cache, wanted)) {
      const key = printKey(id);
      printer.result({ key }, [key]);
      isEmpty = false;
    }
    if (!(await printer.terminal.flush())) return;
  }
  if (isEmpty) printer.note(`Redis has no valid entry of ${cache.name}${match ? ` that matches ${match}` : ''}.`);
}

/** `SCAN` covers a whole server, so one pass serves all the partitions that it has. */
async function* scanCache(app: StoredApp, cache: NamedCache): AsyncGenerator<Found[]> {
  const places = app.partitions.map((partition) => ({ partition, start: routeOf(partition, cache).entries }));
  const homes = await Promise.all(places.map(({ partition }) => app.client.locate(partition.slot)));
  for (const server of new Set(homes)) {
    const here = places.filter((_, at) => homes[at] === server);
    const [{ partition: scanner, start: sample }] = here as [{ partition: PartitionKeys; start: string }];
    const pattern = app.client.layout.patternOf(`${escapeGlob(sample.slice(scanner.root.length))}*`);
    for await (const keys of pagesOf(pattern, (args) => app.send(scanner, 'SCAN', args))) {
      yield (keys as string[]).flatMap((key) => {
        const place = here.find(({ start }) => key.startsWith(start));
        return place ? { partition: place.partition, key, id: showBraces(key.slice(place.start.length)) } : [];
      });
    }
  }
}

async function validAmong(app: StoredApp, cache: NamedCache, page: readonly Found[]): Promise<Found[]> {
  const marksIfAlive = async (found: Found): Promise<Map<Mark, string> | undefined> => {
    const header = await headerOf(app, cache, found).catch((error: Error) => {
      // What has the wrong type is a miss to the app too.
      if (!error.message.includes('WRONGTYPE')) throw error;
    });
    if (!header) return undefined;
    const left = header.grace ? await app.send<number>(found.partition, 'PTTL', [found.key]) : -1;
    return timeToLiveOf(header, left) === 0 ? undefined : marksOf(header, found.partition.index, cache.stored);
  };
  const marks = await Promise.all(page.map(marksIfAlive));
  const lost = await lostMarks(
    app,
    marks.map((tokens) => tokens ?? new Map()),
  );
  return page.filter((_, at) => marks[at] && !lost[at]);
}

async function headerOf(app: StoredApp, { kind }: NamedCache, { partition, key }: Found): Promise<Header | undefined> {
  if (kind === 'hash') return readHeader((await app.send<string | null>(partition, 'HGET', [key, US])) ?? '');
  for (let size = FIRST_READ; ; size *= 8) {
    const start = await app.send<string>(partition, 'GETRANGE', [key, 0, size - 1]);
    const header = readHeader(start);
    if (header || Buffer.byteLength(start) < size) return header;
  }
}
