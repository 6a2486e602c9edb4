import { type Mark, partitionOfMark } from '../local/marks.js';
import type { PartitionKeys } from '../redis/key-layout.js';
import { chunksOf } from '../store/redis/chunks.js';
import type { Header } from '../store/redis/header.js';
import { findLost, keyOf } from '../store/redis/shared-marks.js';
import type { StoredApp } from './stored-app.js';

type Tokens = ReadonlyMap<Mark, string>;
type Texts = (string | null)[];

/** For each entry, a mark that has lost the token which the entry recorded. A mark that they share is read once. */
export async function lostMarks(app: StoredApp, entries: readonly Tokens[]): Promise<(Mark | undefined)[]> {
  const marks = [...new Set(entries.flatMap((tokens) => [...tokens.keys()]))];
  const found = new Map<Mark, { text?: string | null; written: string; loaded: string }>();
  const read = async (partition: PartitionKeys, some: Mark[]): Promise<void> => {
    const keys = some.map((mark) => keyOf(partition, mark));
    const [[written, loaded], texts] = await Promise.all([
      app.send<Texts>(partition, 'HMGET', [partition.head, 'written', 'loaded']),
      app.send<Texts>(partition, 'MGET', keys),
    ]);
    some.forEach((mark, at) => found.set(mark, { text: texts[at], written: written ?? '', loaded: loaded ?? '' }));
  };
  await Promise.all(
    app.partitions.flatMap((partition) =>
      chunksOf(marks.filter((mark) => partitionOfMark(mark) === partition.index)).map((some) => read(partition, some)),
    ),
  );
  return entries.map((tokens) =>
    [...tokens.keys()].find((mark) => {
      const now = found.get(mark);
      return !now || findLost([mark], tokens, () => now.text, now);
    }),
  );
}

/** In milliseconds, or `null` for no end. `left` is from `PTTL`, and includes the time of `staleIfError`. */
export function timeToLiveOf({ grace }: Header, left: number): number | null {
  return left === -1 ? null : Math.max(0, left - Number(grace));
}
