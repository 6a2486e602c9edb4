import { nextTick } from '../../time/real-time.js';
import type { Connection } from '../connection/connection.js';
import type { PartitionKeys } from '../key-layout.js';
import { idBefore, parseEntry, type StreamEntry } from './position.js';
import type { Stream } from './stream.js';

type ReadReply = [stream: string, entries: [string, string[]][]][] | null;

interface JointRead {
  readonly connection: Connection;
  readonly count: number;
  /** The ID to start after, by stream. */
  readonly starts: Map<string, string>;
  readonly reply: Promise<ReadReply>;
}

export interface StreamPage {
  readonly entries: StreamEntry[];
  readonly beacon: string | undefined;
}

/** Sends one partition's stream reads of one tick as one `XREAD`, however many topics there are. */
export class StreamReads {
  private readonly gathering: Set<JointRead> = new Set<JointRead>();

  constructor(
    private readonly keys: PartitionKeys,
    private readonly topology: { readonly isCluster: boolean },
  ) {}

  /** Up to `count` entries, from the entry `id` itself. */
  async read(connection: Connection, { key, format }: Stream, id: string, count: number): Promise<StreamPage> {
    const fits = (read: JointRead): boolean =>
      read.connection === connection && read.count === count && !read.starts.has(key);
    const read = [...this.gathering].find(fits) ?? this.gather(connection, count);
    read.starts.set(key, idBefore(id));
    const reply = new Map(await read.reply);
    const entries = reply.get(key)?.map((entry) => parseEntry(entry, format)) ?? [];
    return { entries, beacon: reply.get(this.keys.beacon)?.at(-1)?.[1][3] };
  }

  private gather(connection: Connection, count: number): JointRead {
    const starts = new Map<string, string>([[this.keys.beacon, '0-0']]);
    // While a slot migrates nobody can announce a write, so its stream must not count as current either.
    if (this.topology.isCluster) starts.set(this.keys.scratch, '0-0');
    const reply = new Promise<void>((resolve) => nextTick(resolve)).then(() => {
      this.gathering.delete(read);
      return connection.send('XREAD', ['COUNT', count, 'STREAMS', ...starts.keys(), ...starts.values()]);
    }) as Promise<ReadReply>;
    const read: JointRead = { connection, count, starts, reply };
    this.gathering.add(read);
    return read;
  }
}
