import calculateSlot from 'cluster-key-slot';

const SLOTS = 16_384;
const SLOT_BITS = 14;
/** Keeps the slots off the round numbers at which clusters are usually split. */
const SLOT_OFFSET = 7;
const EVENT_PARTITIONS = 32;

/** Where one partition lives. All its keys share a hash tag, so one command can reach them all. */
export interface PartitionKeys {
  readonly index: number;
  readonly slot: number;
  /** Starts every key of the partition. */
  readonly root: string;
  readonly head: string;
  /** The fence and the count of scripts, where `MGET` can see them. */
  readonly guard: string;
  /** A stream of one token, where `XREAD` can see it. The token changes when an idle process has to shake hands anew. */
  readonly beacon: string;
  /** Exists only within a script. Naming it makes a cluster refuse the whole command while the slot is migrating. */
  readonly scratch: string;
}

/** Names keys. Each starts with `<keyPrefix><appName>:{<hash tag>}:`. */
export class KeyLayout {
  private readonly hashTags: readonly string[];

  constructor(
    private readonly prefix: string,
    readonly partitions: number,
    readonly clustered: boolean,
    private readonly database: number,
  ) {
    this.hashTags = clustered ? spreadHashTags(Math.max(partitions, EVENT_PARTITIONS)) : ['0'];
  }

  /** The same app as `redis.cluster` lays it out. */
  spread(partitions: number): KeyLayout {
    return new KeyLayout(this.prefix, partitions, true, this.database);
  }

  keysOf(index: number): PartitionKeys {
    const hashTag = this.hashTags[index] as string;
    const root = `${this.prefix}:{${hashTag}}:`;
    const slot = calculateSlot(hashTag);
    const beacon = `${root}absent`;
    return { index, slot, root, head: `${root}@head`, guard: `${root}@guard`, beacon, scratch: `${root}@scratch` };
  }

  /** Channels, unlike keys, are shared by all databases. */
  channelOf({ root }: PartitionKeys, topic: string): string {
    return `${root}${escapeName(topic)}:doorbell:${this.database}`;
  }

  /** A `SCAN` pattern for the keys of any partition whose root is followed by what `glob` matches. */
  patternOf(glob: string): string {
    return `${escapeGlob(this.prefix)}:{*}:${glob}`;
  }

  partitionOf(id: string): number {
    return this.partitions === 1 ? 0 : hashOf(id) % this.partitions;
  }

  /** It does not depend on the partition count, so processes that disagree about that meet there and notice. */
  partitionOfEvents(topic: string): number {
    return this.clustered ? hashOf(topic) % EVENT_PARTITIONS : 0;
  }
}

/** Format 1 has a topic's head here. A string in its place says that the topic has been migrated. */
export function sealOf({ root }: PartitionKeys, topic: string): string {
  return `${root}${topic}:head`;
}

/** FNV-1a over UTF-16 units, with the high bits folded down. Part of the stored format. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash ^ (hash >>> 16)) >>> 0;
}

/** A cache or topic name as it stands in a key: without colons or braces. */
export function escapeName(name: string): string {
  return encodeURIComponent(name);
}

/** Some services take all from the first `{` to the last `}` as the hash tag. No key or tag has a control character. */
export function hideBraces(text: string): string {
  return text.includes('{') || text.includes('}') ? text.replaceAll('{', '\x01').replaceAll('}', '\x02') : text;
}

export function showBraces(text: string): string {
  return text.replaceAll('\x01', '{').replaceAll('\x02', '}');
}

export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]]/g, '\\$&');
}

/**
 * Hash tags whose slots halve the slot range again and again: 0, 1/2, 1/4, 3/4 and so on. Any count is spread evenly,
 * and two processes with different counts meet in the first partitions, where the difference is noticed.
 */
function spreadHashTags(count: number): string[] {
  const wanted = new Map(
    Array.from({ length: count }, (_, index) => [(reverseBits(index) + SLOT_OFFSET) % SLOTS, index]),
  );
  const hashTags = Array.from<string>({ length: count });
  for (let candidate = 0; wanted.size > 0; candidate++) {
    const hashTag = candidate.toString(36);
    const slot = calculateSlot(hashTag);
    const index = wanted.get(slot);
    if (index !== undefined) hashTags[index] = hashTag;
    wanted.delete(slot);
  }
  return hashTags;
}

function reverseBits(index: number): number {
  let reversed = 0;
  for (let bit = 0; bit < SLOT_BITS; bit++) reversed = (reversed << 1) | ((index >> bit) & 1);
  return reversed;
}
