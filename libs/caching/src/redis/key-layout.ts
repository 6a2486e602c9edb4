import calculateSlot from 'cluster-key-slot';

const SLOTS = 16_384;
const SLOT_BITS = 14;
/** Keeps the slots off the round numbers at which clusters are usually split. */
const SLOT_OFFSET = 7;
const EVENT_PARTITIONS = 32;

/** Where one partition of one topic lives. All its keys share a hash tag, so one script can reach them all. */
export interface PartitionKeys {
  readonly slot: number;
  /** Starts every key of the partition. */
  readonly base: string;
  readonly head: string;
  readonly stream: string;
  /** Never exists. Naming it makes a cluster refuse the whole command while the slot is migrating. */
  readonly absent: string;
  readonly channel: string;
}

/** Names keys: `<keyPrefix><appName>:{<hash tag>}:<topic>:<cache>:<role>:<key>`. */
export class KeyLayout {
  private readonly hashTags: readonly string[];

  constructor(
    private readonly prefix: string,
    readonly partitions: number,
    private readonly clustered: boolean,
    private readonly database: number,
  ) {
    this.hashTags = clustered ? spreadHashTags(Math.max(partitions, EVENT_PARTITIONS)) : ['0'];
  }

  keysOf(topic: string, partition: number): PartitionKeys {
    const hashTag = this.hashTags[partition] as string;
    const root = `${this.prefix}:{${hashTag}}:`;
    const base = `${root}${escapeName(topic)}:`;
    return {
      slot: calculateSlot(hashTag),
      base,
      head: `${base}head`,
      stream: `${base}stream`,
      absent: `${root}absent`,
      // Channels, unlike keys, are shared by all databases.
      channel: `${base}doorbell:${this.database}`,
    };
  }

  /** A `SCAN` pattern for the topic's keys that continue with `rest`, in every partition. It may match more. */
  patternOf(topic: string, rest: string): string {
    return `${escapeGlob(this.prefix)}:{*}:${escapeGlob(`${escapeName(topic)}:${rest}`)}*`;
  }

  partitionOf(id: string): number {
    return this.partitions === 1 ? 0 : hashOf(id) % this.partitions;
  }

  /** It does not depend on the partition count, so processes that disagree about that meet there and notice. */
  partitionOfEvents(topic: string): number {
    return this.clustered ? hashOf(topic) % EVENT_PARTITIONS : 0;
  }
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

function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]]/g, '\\$&');
}

/**
 * Hash tags whose slots halve the slot range again and again: 0, 1/2, 1/4, 3/4 and so on. Any count is spread evenly,
 * and two processes with different counts meet in the first partitions, where the difference is noticed.
 */
function spreadHashTags(count: number): string[] {
  const wanted = new Map(Array.from({ length: count }, (_, index) => [(mirror(index) + SLOT_OFFSET) % SLOTS, index]));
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

function mirror(index: number): number {
  let mirrored = 0;
  for (let bit = 0; bit < SLOT_BITS; bit++) mirrored = (mirrored << 1) | ((index >> bit) & 1);
  return mirrored;
}
