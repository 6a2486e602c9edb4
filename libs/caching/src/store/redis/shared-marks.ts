import type { Feed } from '../../invalidation/feed.js';
import { type Mark, nameOfMark, parseMark, partitionOfMark, typeOfMark } from '../../local/marks.js';
import { hideBraces, type PartitionKeys } from '../../redis/key-layout.js';
import type { ReadRequest } from '../../redis/partition/read-batch.js';
import { PIN } from '../../redis/scripts/marks.lua.js';
import { US } from '../../redis/scripts/prelude.lua.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Tokens } from '../entry-store.js';
import type { Backlog } from './backlog.js';
import { chunksOf } from './chunks.js';

/** Some marks of one cache in one partition. */
interface Group {
  readonly feed: Feed;
  readonly cache: string;
  readonly marks: readonly Mark[];
}

/** Reads and pins the marks of any of an app's caches, in whichever partitions they are. */
export class SharedMarks {
  constructor(
    private readonly backlog: Backlog,
    /** The feeds on which this process hears of a cache, by partition. They are opened if need be. */
    private readonly feedsOf: (cache: string) => readonly Feed[],
  ) {}

  /** Whether each mark still has its token. A missing mark has none. */
  async stand(tokens: Tokens): Promise<boolean | Unconfirmed> {
    const groups = this.group(tokens.keys());
    if (!groups) return false;
    const verdicts = await Promise.all(groups.map((group) => this.check(group, tokens)));
    return verdicts.includes(false) ? false : (verdicts.find((verdict) => verdict !== true) ?? true);
  }

  /**
   * Makes the marks last for this long, and gives their tokens. By then this process has heard of every invalidation that
   * came before them, and any later one deletes them.
   */
  async pin(marks: Iterable<Mark>, lifetime: number): Promise<Map<Mark, string> | undefined> {
    const tokens = new Map<Mark, string>();
    const pinned = this.group(marks)?.map((group) => this.pinGroup(group, lifetime, tokens));
    return pinned && !(await Promise.all(pinned)).includes(false) ? tokens : undefined;
  }

  /** The same for a cache that has no marks in Redis. Says whether it could. */
  catchUp(feed: Feed, cache: string, lifetime: number): Promise<boolean> {
    return this.pinGroup({ feed, cache, marks: [] }, lifetime, new Map());
  }

  /** Whether this process hears of the mark on this feed. */
  isOn(feed: Feed, mark: Mark): boolean {
    return this.feedsOf(mark.slice(mark.indexOf('@') + 1, mark.indexOf(':')))[partitionOfMark(mark)] === feed;
  }

  private check({ feed: { partition }, marks }: Group, tokens: Tokens): Promise<boolean | Unconfirmed> {
    const keys = marks.map((mark) => keyOf(partition.keys, mark));
    const stands = (request: ReadRequest): boolean =>
      !findLost(marks, tokens, (at) => request.sharedValue(keys[at] as string), request.session) &&
      !this.backlog.coversAny(partition, marks);
    return new Promise((resolve) =>
      partition.read({
        id: undefined,
        weight: 1,
        size: keys.reduce((sum, key) => sum + key.length, 0),
        width: keys.length + 2,
        ask: (request) => keys.forEach((key) => request.share(key)),
        answer: (request) => resolve(stands(request)),
        fail: resolve,
      }),
    );
  }

  private async pinGroup({ feed, cache, marks }: Group, lifetime: number, tokens: Map<Mark, string>): Promise<boolean> {
    const { partition } = feed;
    if (this.backlog.coversAny(partition, marks)) return false;
    const keys = marks.map((mark) => keyOf(partition.keys, mark));
    const reply = await partition.call({ operation: PIN, cache, lifetime, keys, args: [keys.length] });
    if (reply instanceof Unconfirmed) return false;
    const [newest, generation, ...pinned] = reply as [string, string, ...string[]];
    for (const [at, mark] of marks.entries())
      tokens.set(mark, isOfWholeCache(mark) ? `${generation},${pinned[at]}` : (pinned[at] as string));
    return feed.reach(newest);
  }

  /** `undefined` if one of them is no mark. */
  private group(marks: Iterable<Mark>): Group[] | undefined {
    const groups = new Map<string, Group & { marks: Mark[] }>();
    for (const mark of marks) {
      const place = mark.slice(0, mark.indexOf(':'));
      if (!groups.has(place)) {
        const cache = parseMark(mark)?.cache;
        const feed = cache && /^[\w%.!~*'()-]+$/.test(cache) && this.feedsOf(cache)[partitionOfMark(mark)];
        if (!feed) return undefined;
        groups.set(place, { feed, cache, marks: [] });
      }
      groups.get(place)?.marks.push(mark);
    }
    return [...groups.values()].flatMap((group) => chunksOf(group.marks).map((some) => ({ ...group, marks: some })));
  }
}

/** The first of these marks that no longer has its token, in a partition of these generations. */
export function findLost(
  marks: readonly Mark[],
  tokens: ReadonlyMap<Mark, string>,
  textAt: (place: number) => string | null | undefined,
  { written, loaded }: { readonly written: string; readonly loaded: string },
): Mark | undefined {
  return marks.find((mark, at) => {
    const held = textAt(at)?.split(US, 1)[0];
    const tokensNow = isOfWholeCache(mark) ? [`${written},${held}`, `${loaded},${held}`] : [held];
    return !held || !tokensNow.includes(tokens.get(mark));
  });
}

export function keyOf({ root }: PartitionKeys, mark: Mark): string {
  return root + hideBraces(nameOfMark(mark));
}

/** Such a token also names its partition's generation, so that a rollback there invalidates entries elsewhere. */
function isOfWholeCache(mark: Mark): boolean {
  const type = typeOfMark(mark);
  return type === 'all' || type === 'any';
}
