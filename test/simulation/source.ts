/**
 * The source of truth in a history with the audit. Each write stands for a commit to every row that it names, so the
 * invalidation is right unless the history says otherwise.
 *
 * A value has its version as the *name* of a property. So the paths of a mismatch say which two versions it is about.
 */
import type { CacheEvent } from 'nestjs-coherent-cache';
import { type Checker, STALENESS_BOUND } from './checker.js';
import { type Change, FIELDS, type Key, nameOf, type Setting } from './plan.js';
import type { Write } from './records.js';
import { virtual } from './virtual-process.js';

/** All that a strict check waits for an invalidation that Redis has not seen. */
const STRICT_PAUSE = 1500;

export interface Commit {
  readonly version: number;
  readonly change: Change;
  /** By the clock. */
  readonly at: number;
  /** What tells the cache, once that has been called. */
  write?: Write;
}

export class Source {
  /** Mismatches that were right, and those of them that nobody had even tried to invalidate. */
  reported = 0;
  forgotten = 0;
  /** Redis has lost keys, which may have been intents. */
  hasLostKeys = false;
  private readonly commits: Commit[] = [];
  /** By app: when it has lost or regained a connection. */
  private readonly outages = new Map<string, number[]>();
  private versions = 0;

  constructor(
    private readonly setting: Setting,
    private readonly checker: Checker,
  ) {}

  nextVersion(): number {
    return ++this.versions;
  }

  commit(change: Change, version: number, write?: Write): Commit {
    const commit = { version, change, at: virtual.elapsed, write };
    this.commits.push(commit);
    return commit;
  }

  versionOf(key: Key, field?: string): number {
    return this.commitsTo(key, field).at(-1)?.version ?? 0;
  }

  hear(app: string, event: CacheEvent): void {
    if (event.type === 'connection') this.outages.set(app, [...(this.outages.get(app) ?? []), virtual.elapsed]);
    if (event.type !== 'mismatch') return;
    const key = this.setting.keys.find(({ cache, id }) => cache === event.cache && id === event.key)!;
    const fields = this.checker.cacheOf(key.cache).kind === 'hash' ? FIELDS : [undefined];
    const missed = fields.map((field) => this.missedBy(app, key, field, event.paths));
    const commits = missed.flatMap((each) => each ?? []);
    if (commits.length === 0 || missed.includes(undefined)) {
      const text = `${app} reported ${nameOf(key)} for ${event.paths.join(', ')}, though its invalidation was right.`;
      return this.checker.report('False mismatch', text);
    }
    this.reported++;
    if (commits.every(({ write }) => !write)) this.forgotten++;
  }

  /** The commits between the two versions, or `undefined` if one of them was invalidated as it should be. */
  private missedBy(app: string, key: Key, field: string | undefined, paths: readonly string[]): Commit[] | undefined {
    const commits = this.commitsTo(key, field);
    const [cached, fresh] = paths
      .filter((path) => path.startsWith(field ?? ''))
      .map((path) => commits.findIndex(({ version }) => path.endsWith(`v${version}`)));
    if (cached === undefined) return [];
    const stored = commits[cached]?.write;
    // If the source changed during the check, the paths have only the cached version.
    const missed = commits.slice(cached + 1, (fresh ?? cached + 1) + 1);
    const isFlawed = (commit: Commit): boolean =>
      !commit.write ||
      !this.checker.reaches(commit.write, app, key) ||
      mayOvertake(stored, commit.write) ||
      this.isOverdue(commit.write, commit.at, app);
    return missed.every(isFlawed) ? missed : undefined;
  }

  /** Redis did not have it for a whole bound, in which the app that checked saw no outage. */
  private isOverdue(write: Write, committedAt: number, app: string): boolean {
    // An intent stands in for it, unless that was lost, or carried out early for an owner that was cut off.
    const wasCutOff = this.outages.get(write.app)?.some((at) => at > 1 && at <= committedAt);
    if (write.phase && write.accepted && !this.hasLostKeys && !wasCutOff) return false;
    const until = Math.min(write.confirmedAt, virtual.elapsed);
    const times = [committedAt, ...(this.outages.get(app) ?? []).filter((at) => at > committedAt && at < until), until];
    const bound = this.setting.audit === 'strict' ? STRICT_PAUSE : STALENESS_BOUND;
    return times.some((at, index) => times[index + 1]! - at >= bound);
  }

  private commitsTo(key: Key, field: string | undefined): Commit[] {
    return this.commits.filter(({ change }) => {
      if (change.do === 'clear') return change.cache === key.cache;
      if ('tag' in change) return (change.cache ?? key.cache) === key.cache && key.tags.includes(change.tag);
      return change.key === key && (!('item' in change) || change.item === field);
    });
  }
}

/** Nothing orders a `set` and another process's change. If the older one lands last, the entry is truly stale. */
function mayOvertake(stored: Write | undefined, later: Write): boolean {
  return stored?.value !== undefined && stored.app !== later.app && stored.confirmed > later.began;
}
