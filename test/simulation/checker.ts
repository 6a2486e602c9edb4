/**
 * Holds every answer against the promises.
 *
 * A write *supersedes* a value that certainly came before it, and whatever was built from such a value or from an
 * earlier read of what it changes. It *binds* a call once the promises say that the caller's app must know of it. No call
 * may give a value that a write which binds it supersedes. Where the order of two events is open, nothing is claimed.
 */
import { type CachePlan, type Change, type Key, nameOf, type Setting } from './plan.js';
import type { Call, Load, Origin, Read, Transaction, Violation, Write } from './records.js';
import { describeChange } from './story.js';
import { virtual } from './virtual-process.js';

export const STALENESS_BOUND = 6000;

export class Checker {
  readonly violations: Violation[] = [];
  readonly writes: Write[] = [];
  readonly loads: Load[] = [];
  readonly calls: Call[] = [];
  readonly origins: Origin[] = [];
  /** From this tick on rings may be lost, and loads repeated. */
  troubled = Infinity;
  /** No call was under way at this tick. */
  rested = 0;
  answers = 0;
  private ticks = 0;

  constructor(private readonly setting: Setting) {}

  tick(): number {
    return ++this.ticks;
  }

  beginWrite(app: string, what: Pick<Write, 'change' | 'within' | 'value' | 'version' | 'phase'>): Write {
    const never = { resolved: Infinity, confirmed: Infinity, confirmedAt: Infinity };
    const write = { ...what, ...never, app, began: this.tick(), turn: virtual.turn, heard: new Map() };
    this.writes.push(write);
    return write;
  }

  cacheOf(name: string): CachePlan {
    return this.setting.caches.find((cache) => cache.name === name)!;
  }

  isOnSet(change: Change): boolean {
    const name = 'key' in change ? change.key.cache : change.cache;
    return name !== undefined && this.cacheOf(name).kind === 'set';
  }

  reaches(write: Write, app: string, key: Key): boolean {
    return this.covers(write, app, key, undefined, key.tags);
  }

  report(rule: string, text: string): void {
    this.violations.push({ rule, text });
  }

  judge(read: Read): void {
    const { call, key } = read;
    this.answers++;
    for (const { origin, item } of read.seen) {
      const report = (rule: string, why: string): void =>
        this.report(rule, `${call.app}'s ${call.text} gave #${origin.number}, ${why}.`);
      const keys = 'load' in origin ? origin.load.keys : [(origin.write.change as { key: Key }).key];
      if (!keys.includes(key)) return report('Wrong key', `which is no value of ${nameOf(key)}`);
      // What its own loader has read was judged then.
      if ('load' in origin && origin.load.call === call) continue;
      if ('load' in origin && origin.load.isCheck && !call.isInCheck)
        return report('Value of a check', 'which was loaded only for the audit');
      if (this.isUncommitted(origin, call))
        return report(
          'load' in origin && !origin.load.transaction ? 'Promise 9, privacy of a source' : 'Promise 9, privacy',
          'which a transaction has not committed',
        );
      for (const write of this.writes) {
        const rule = this.binding(write, read, origin, item);
        const place = write.app !== call.app && isAppWide(write.change) && this.isInMemory(key) ? ', in memory' : '';
        const what = 'load' in origin && origin.load.outcome === 'nothing' && call.keys.length > 1 ? ', of a miss' : '';
        if (rule) return report(rule + place + what, `after ${write.app}'s ${describeWrite(write)}`);
      }
      for (const write of call.transaction?.writes ?? []) {
        const isOwn = 'write' in origin && origin.transaction === call.transaction;
        if (!isOwn && write.resolved < call.began && this.supersedes({ ...write, began: Infinity }, origin, key, item))
          return report('Promise 9, own changes', `after its transaction's ${describeChange(write.change)}`);
      }
    }
  }

  /** Promise 4, for when all loaders have ended. */
  judgeLoads(): void {
    const { rested } = this;
    this.rested = this.tick();
    for (const key of this.setting.keys) {
      const loads = this.loads.filter((load) => load.began > rested && load.keys.includes(key));
      const related = loads.length > 1 && this.sourcesOf(key);
      if (!related) continue;
      // What is built on a memory cache is loaded by each process.
      const isLocal = related.some((source) => this.isInMemory(source));
      for (const [index, second] of loads.entries()) {
        const earlier = loads.slice(0, index);
        const first = earlier.find((load) => load.ended > second.began && (!isLocal || load.app === second.app));
        if (!first || second.began > this.troubled) continue;
        if ([...earlier, second].some((load) => load.outcome !== 'value' || this.transactionsOf(load).length > 0))
          break;
        // A load that was invalidated, and still runs, can open the lock of its successor.
        const overlapping = [...earlier, second].filter((load) => load.ended > first.call.began);
        const since = Math.min(...overlapping.map((load) => load.call.began));
        const isExcused = (write: Write): boolean =>
          write.began < second.began &&
          (write.phase !== undefined ||
            [first, second].some(({ app }) => !((write.heard.get(app) ?? Infinity) < since))) &&
          related.some((source) => this.covers(write, write.app, source, undefined, source.tags));
        if (!this.writes.some(isExcused))
          return this.report('Promise 4', `${first.app} and ${second.app} ran loaders for ${nameOf(key)} at once.`);
      }
    }
  }

  private binding(write: Write, read: Read, origin: Origin, item: string | undefined): string | undefined {
    const { call, key } = read;
    const { change } = write;
    if (write.began > call.began || !this.takesEffect(write)) return undefined;
    const isOwn = write.app === call.app;
    const rule = promiseBinding(write, call);
    if (rule && this.supersedesDirectly(write, origin, key, item)) return rule;
    if (rule && this.supersedes(write, origin, key, item)) return `Promise 8, under ${rule.toLowerCase()}`;
    if (rule && this.followsInSameTick(write, origin, key, item)) return 'Call order, of a load';
    if (rule && this.overtakes(write, origin, key, item)) return 'Promise 9, held write';
    const isOrdered = change.do === 'invalidateTag' ? !!change.cache : !this.isScan(change);
    if (isOwn && isOrdered && !write.phase && this.supersedesDirectly(write, origin, key, item)) return 'Call order';
    return undefined;
  }

  private isInMemory(key: Key): boolean {
    return this.cacheOf(key.cache).policy.provider === 'memory';
  }

  /** A change to a set that Redis has not confirmed is not retried, and a transaction's `set` waits for its end. */
  private takesEffect({ change, phase, accepted }: Write): boolean {
    if (this.isOnSet(change)) return accepted === true;
    return phase !== 'inside' || !['set', 'put', 'drop'].includes(change.do);
  }

  /** A cache of sets is cleared in parts, and other calls come between them. */
  private isScan(change: Change): boolean {
    return change.do === 'clear' && this.isOnSet(change);
  }

  private supersedes(write: Write, origin: Origin, key: Key, item: string | undefined): boolean {
    if (this.supersedesDirectly(write, origin, key, item)) return true;
    if (!('load' in origin) || isAuthor(origin.load, write)) return false;
    // A loader's own write may have taken a set out of the way of a scan.
    if (this.isScan(write.change) && this.writes.some((other) => isAuthor(origin.load, other))) return false;
    return origin.load.reads.some((read) => this.outdates(write, read));
  }

  private supersedesDirectly(write: Write, origin: Origin, key: Key, item: string | undefined): boolean {
    if ('load' in origin) {
      const { load } = origin;
      return (
        load.began < write.began &&
        !isAuthor(load, write) &&
        this.covers(write, load.app, key, item, tagsOf(origin, key))
      );
    }
    const earlier = origin.write;
    if (write.value === origin.number || !this.covers(write, earlier.app, key, item, tagsOf(origin, key))) return false;
    if (earlier.confirmed < write.began) return true;

    return earlier.app === write.app && earlier.began < write.began && !this.isScan(write.change);
  }

  /** What a transaction stores at its end is as old as its snapshot, so a change by another in between supersedes it. */
  private overtakes(write: Write, origin: Origin, key: Key, item: string | undefined): boolean {
    if ('load' in origin || !origin.transaction || origin.write.phase !== 'end') return false;
    const { transaction, write: end } = origin;
    if (write.began < transaction.began || transaction.writes.includes(write) || write.change.do === 'drop')
      return false;
    // Nothing makes a process catch up before it writes to its own memory.
    const heard = this.isInMemory(key) ? (write.heard.get(end.app) ?? Infinity) : write.confirmed;
    const known = write.app === end.app ? write.resolved : heard;
    return known < end.began && this.covers(write, end.app, key, item, tagsOf(origin, key));
  }

  /** A load that nobody contends for counts from its call, though its loader starts later. */
  private followsInSameTick(write: Write, origin: Origin, key: Key, item: string | undefined): boolean {
    if (!('load' in origin) || write.phase) return false;
    const { load } = origin;
    const { call } = load;
    if (call.app !== write.app || call.turn !== write.turn || call.began > write.began) return false;
    const contends = (other: Call): boolean =>
      other !== call && other.loads && other.keys.includes(key) && other.began < load.began && other.ended > call.began;
    if (load.began > this.troubled || isAuthor(load, write) || this.calls.some(contends)) return false;
    return this.covers(write, load.app, key, item, tagsOf(origin, key));
  }

  /** Whether what was built on this read has to go. */
  private outdates(write: Write, { call, key, item, seen }: Read): boolean {
    if (seen.some((it) => this.supersedes(write, it.origin, key, it.item))) return true;
    // To drop what is not there changes nothing.
    if (write.began < call.ended || write.change.do === 'drop') return false;
    return this.covers(
      write,
      call.app,
      key,
      item,
      seen.flatMap(({ origin }) => tagsOf(origin, key)),
    );
  }

  private covers(
    { change, app }: Write,
    holder: string,
    key: Key,
    item: string | undefined,
    tags: readonly string[],
  ): boolean {
    if (this.isInMemory(key) && app !== holder && !isAppWide(change)) return false;
    if (change.do === 'invalidateTag') return (change.cache ?? key.cache) === key.cache && tags.includes(change.tag);
    if (change.do === 'clear') return change.cache === key.cache;
    return change.key === key && (!('item' in change) || item === undefined || item === change.item);
  }

  private isUncommitted(origin: Origin, call: Call): boolean {
    const owners = 'load' in origin ? this.transactionsOf(origin.load) : origin.transaction ? [origin.transaction] : [];
    if ('write' in origin && origin.isUndone && origin.transaction !== call.transaction) return true;
    return owners.some((owner) => owner !== call.transaction && owner.committed === Infinity);
  }

  private transactionsOf(load: Load): Transaction[] {
    const seen = load.reads.flatMap((read) => read.seen);
    const inherited = seen.flatMap(({ origin }) => ('load' in origin ? this.transactionsOf(origin.load) : []));
    return load.transaction ? [load.transaction, ...inherited] : inherited;
  }

  /** The key, and all that its loaders have read at any depth. `undefined` if some of those read each other. */
  private sourcesOf(key: Key, path: readonly Key[] = []): Key[] | undefined {
    if (path.includes(key)) return undefined;
    const loads = this.loads.filter((load) => load.keys.includes(key));
    const direct = new Set(loads.flatMap((load) => load.calls.flatMap((call) => call.keys)));
    const sources = [...direct].map((source) => this.sourcesOf(source, [...path, key]));
    return sources.includes(undefined) ? undefined : [key, ...(sources as Key[][]).flat()];
  }
}

function promiseBinding(write: Write, call: Call): string | undefined {
  if (write.app === call.app && write.resolved < call.began) return 'Promise 3';
  if ((write.heard.get(call.app) ?? Infinity) < call.began) return 'Promise 1';
  if (call.beganAt > write.confirmedAt + STALENESS_BOUND) return 'Promise 2';
  return write.isInherited ? 'Promise 9, after a death' : undefined;
}

function isAppWide(change: Change): boolean {
  return change.do === 'invalidateTag' && change.cache === undefined;
}

/** A loader's own writes do not invalidate its result. */
function isAuthor(load: Load, write: Write): boolean {
  return write.within.includes(load) && write.turn <= load.endedInTurn;
}

/** A merge leaves the tags as they were, and only a value has tags that come from it. */
function tagsOf(origin: Origin, key: Key): readonly string[] {
  if ('write' in origin) return origin.write.change.do === 'set' ? key.tags : [];
  return key.hasResultTags && origin.load.outcome !== 'value' ? [] : key.tags;
}

function describeWrite({ change, phase }: Write): string {
  return describeChange(change) + (phase === 'end' ? ' at the end of its transaction' : '');
}
