import { Coalesced } from '../coalesced.js';
import type { Database } from '../database.js';
import { KEY, markId } from '../marks.js';
import { MAKE_ROOM, TIDY } from '../triggers/log.sql.js';
import { Position } from './position.js';

/** What the function `changes` gives. */
interface Page {
  readonly log: string;
  readonly snapshot: string;
  /** The rows that this snapshot shows are gone. */
  readonly trimmed: string | null;
  /** Transactions below this may have found no room in the log. */
  readonly unloggedBelow: string;
  readonly isVoid: boolean;
  readonly isTrimDue: boolean;
  /** By table. Without keys, any row may have changed. */
  readonly changes: readonly [relation: string, keys: string | null][];
}

/** How far this process has read by itself, since it last took another's word. */
export interface Bookmark {
  position: Position | undefined;
}

/**
 * Reads the log, and invalidates what it names.
 *
 * A process skips what another has invalidated in Redis, and hears of that a moment later. That is too late for its own
 * writes: another process may have read the log right after the commit. So a writer notes the bookmark before it commits,
 * and has the log read from there.
 */
export class LogReader {
  bookmark: Bookmark = { position: undefined };

  private readonly reads: Coalesced<boolean> = new Coalesced(() => this.readPage());
  private readonly tidying: Coalesced<void> = new Coalesced(async () => {
    await this.database.run(MAKE_ROOM);
    await this.database.run(TIDY);
  });
  private readonly wanted: Set<Bookmark> = new Set();

  constructor(
    private readonly database: Database,
    private readonly invalidate: (ids: Iterable<string> | 'all') => void,
  ) {}

  /** Resolves with whether anything had changed. If it fails, the next read makes up for it. */
  read(from: Bookmark = this.bookmark): Promise<boolean> {
    this.wanted.add(from);
    return this.reads.run();
  }

  /** Takes the word of a process that has got this far. */
  adopt(offered: Position): void {
    const { position } = this.bookmark;
    if (!position || (position.log === offered.log && position.isBefore(offered)))
      this.bookmark = { position: offered };
  }

  private async readPage(): Promise<boolean> {
    const bookmarks = [...new Set([this.bookmark, ...this.wanted])];
    const from = bookmarks.map(({ position }) => position).reduce(earlierOf);
    this.wanted.clear();
    const page = await this.fetch(from).catch((error: unknown) => {
      this.wanted.add({ position: from });
      throw error;
    });
    const reached = new Position(page.log, page.snapshot);
    const isLost = !from || !covers(page, from, reached);
    if (isLost || page.changes.length > 0) this.invalidate(isLost ? 'all' : idsOf(page));
    for (const bookmark of bookmarks) bookmark.position = reached;
    if (page.isTrimDue) this.tidying.run().catch(() => undefined);
    return isLost || page.changes.length > 0;
  }

  private async fetch(from: Position | undefined): Promise<Page> {
    const sql = `SELECT coherent_cache.changes(${from ? `'${from.snapshot}'` : 'NULL'})`;
    const page = await this.database.json<Page>(sql);
    if (!page.isVoid) return page;
    await this.tidying.run();
    return this.fetch(from);
  }
}

function earlierOf(some: Position | undefined, other: Position | undefined): Position | undefined {
  return some && some.log === other?.log ? (other.isBefore(some) ? other : some) : undefined;
}

/** Whether the page has every change between the two. */
function covers({ log, trimmed, unloggedBelow }: Page, from: Position, reached: Position): boolean {
  if (from.log !== log || reached.isBefore(from) || from.seesEndBelow(BigInt(unloggedBelow), reached)) return false;
  return trimmed === null || !from.isBefore(new Position(log, trimmed));
}

function idsOf({ changes }: Page): string[] {
  return changes.flatMap(([relation, text]) => {
    const keys = [...new Set(text?.split(' '))].filter(Boolean);
    // Any role can add to the log.
    const isByRow = text !== null && keys.every((key) => KEY.test(key));
    return [
      markId.anyRow(relation),
      ...(isByRow ? keys.map((key) => markId.rows(relation, key)) : [markId.everyRow(relation)]),
    ];
  });
}
