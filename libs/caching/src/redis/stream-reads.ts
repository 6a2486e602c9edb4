import type { PartitionKeys } from './key-layout.js';
import type { Link } from './link.js';
import { idBefore, parseEntry, type StreamEntry } from './position.js';

type ReadReply = [stream: string, entries: [string, string[]][]][] | null;

interface JointRead {
  readonly link: Link;
  readonly count: number;
  readonly absent: string;
  /** The ID to start after, by stream. */
  readonly starts: Map<string, string>;
  readonly reply: Promise<ReadReply>;
}

/** Sends the stream reads of one tick as one `XREAD` for each slot, however many topics there are. */
export class StreamReads {
  private readonly gathering: Set<JointRead> = new Set<JointRead>();

  constructor(private readonly clustered: boolean) {}

  /** Up to `count` entries, from the entry `id` itself. */
  async read(link: Link, keys: PartitionKeys, id: string, count: number): Promise<StreamEntry[]> {
    const read = this.find(link, keys, count) ?? this.gather(link, keys.absent, count);
    read.starts.set(keys.stream, idBefore(id));
    const entries = (await read.reply)?.find(([stream]) => stream === keys.stream)?.[1];
    return entries?.map(parseEntry) ?? [];
  }

  private find(link: Link, { absent, stream }: PartitionKeys, count: number): JointRead | undefined {
    for (const read of this.gathering) {
      if (read.absent === absent && read.link === link && read.count === count && !read.starts.has(stream)) return read;
    }
    return undefined;
  }

  private gather(link: Link, absent: string, count: number): JointRead {
    // While a slot migrates nobody can announce a write, so its stream must not count as current either.
    const starts = new Map<string, string>(this.clustered ? [[absent, '0-0']] : []);
    const reply = new Promise<void>((resolve) => process.nextTick(resolve)).then(() => {
      this.gathering.delete(read);
      return link.send('XREAD', ['COUNT', count, 'STREAMS', ...starts.keys(), ...starts.values()]);
    }) as Promise<ReadReply>;
    const read: JointRead = { link, count, absent, starts, reply };
    this.gathering.add(read);
    return read;
  }
}
