import { HashItem } from '../../local/items.js';
import { markName } from '../../local/marks.js';
import { NO_TAGS, uniteTags } from '../../options/call-options.js';
import { lifetimeArgument } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import { EDIT, EDIT_SET } from '../../redis/scripts/edits.lua.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import { type Edit, type Edited, isRefresh, itemsChangedBy } from '../entry-store.js';
import type { Backlog } from './backlog.js';
import { chunksOf } from './chunks.js';
import { pairsOf } from './entry-arguments.js';
import { type Header, lifetimeLeft, marksOf, readHeader, writeIdentity, writeTiming } from './header.js';
import type { SharedMarks } from './shared-marks.js';
import { graceOf, type StoredCache } from './stored-cache.js';

const MOST_ATTEMPTS = 16;
const OVERDUE = new Unconfirmed('a change waited too long behind earlier ones of its key');
const CONTENDED = new Unconfirmed('other processes keep replacing the entry');

/** As much of an edit as fits in one call. */
interface Part {
  readonly put: readonly string[];
  readonly remove: readonly string[];
}

/** What an edit takes the entry to be. */
interface Expectation extends Pick<Header, 'grace' | 'tags' | 'sources'> {
  /** The digest of a header that has been found invalid. */
  readonly invalid: string;
}

/** Applies edits to one cache's entries in Redis. */
export class Edits {
  constructor(
    private readonly cache: StoredCache,
    private readonly marks: SharedMarks,
    private readonly backlog: Backlog,
  ) {}

  /** A set has no header, so all parts go at once. */
  async ofSet(partition: Partition, id: string, edit: Edit): Promise<Edited> {
    const { name: cache } = this.cache;
    const lifetime = edit.timing?.lifetime;
    const owe = (): unknown => isRefresh(edit) || this.backlog.owe(partition, markName.key(cache, id), true);
    this.backlog.deliver(partition);
    const calls = partsOf([...(edit.put?.texts.keys() ?? [])], 1, edit).map((part) => {
      const args = [lifetime ? lifetimeArgument(lifetime) : '', ...argumentsOf(part), edit.pop ?? 0];
      return partition.call({ operation: EDIT_SET, cache, id, lifetime, args }, owe);
    });
    const replies = await Promise.all(calls);
    const failure = replies.find((reply) => reply instanceof Unconfirmed);
    if (failure) return failure;
    return edit.pop ? (replies[0] as [string, string[]])[1] : (replies as number[]).reduce((sum, count) => sum + count);
  }

  /**
   * The script changes an entry only if it is what is expected. The first guess is an entry with the edit's own tags.
   * If the script finds another header, that is judged here, as a read would judge it.
   */
  async ofEntry(partition: Partition, id: string, edit: Edit, isOverdue: boolean): Promise<Edited> {
    const parts = partsOf(edit.put ? pairsOf(edit.put, this.cache) : [], 2, edit);
    // An entry with a grace may have expired, which the script cannot tell.
    let expected: Expectation | Unconfirmed = { grace: '', tags: edit.tags ?? NO_TAGS, sources: NO_TAGS, invalid: '' };
    if (isOverdue) {
      expected = OVERDUE;
      partition.session.client.outages.impaired(partition.serverName, 'slow', OVERDUE.cause, true);
    }
    for (let sent = 0, attempts = 0; attempts < MOST_ATTEMPTS && !(expected instanceof Unconfirmed); attempts++) {
      const reply = await this.send(partition, id, edit, parts[sent] as Part, expected);
      if (Array.isArray(reply)) expected = await this.judge(partition, edit, reply[0], reply[1]);
      else if (reply instanceof Unconfirmed) expected = reply;
      else if (reply === 0 || ++sent === parts.length) return reply as number;
      else attempts = 0;
    }
    if (!isRefresh(edit)) this.backlog.owe(partition, markName.key(this.cache.name, id), false, itemsChangedBy(edit));
    return expected instanceof Unconfirmed ? expected : CONTENDED;
  }

  private send(partition: Partition, id: string, edit: Edit, part: Part, expected: Expectation): Promise<unknown> {
    const { name: cache, version } = this.cache;
    const { timing, tags: added = NO_TAGS } = edit;
    const tags = uniteTags(expected.tags, added);
    const grace = timing ? graceOf(this.cache) : expected.grace;
    const lifetime = timing && timing.lifetime + this.cache.grace;
    const args = [
      expected.tags.length,
      writeIdentity(version, expected.grace, expected.tags, expected.sources),
      expected.invalid,
      isRefresh(edit) ? '' : HashItem.null,
      edit.creates ? writeIdentity(version, grace, tags) : '',
      writeIdentity(version, grace, tags, expected.sources),
      timing ? writeTiming(timing) : '',
      lifetimeArgument(lifetime ?? 0),
      ...argumentsOf(part),
    ];
    this.backlog.deliver(partition);
    return partition.call({ operation: EDIT, cache, id, tags, lifetime, args });
  }

  private async judge(
    partition: Partition,
    edit: Edit,
    text: string,
    digest: string,
  ): Promise<Expectation | Unconfirmed> {
    const { name, version, grace } = this.cache;
    const header = readHeader(text);
    const isLive = header?.version === version && lifetimeLeft(header, partition.session.clock.now()) > 0;
    const stands = isLive && (await this.marks.stand(marksOf(header, partition.keys.index, name)));
    if (stands instanceof Unconfirmed) return stands;
    if (!stands) return { grace: '', tags: edit.tags ?? NO_TAGS, sources: NO_TAGS, invalid: digest };
    const sources = header.sources.filter((_, at) => at % 2 === 0);
    // The marks of its sources have to last as long as the entry now will.
    if (edit.timing) await this.marks.pin(sources, edit.timing.lifetime + grace);
    return { grace: header.grace, tags: header.tags, sources: header.sources, invalid: '' };
  }
}

function partsOf(put: readonly string[], step: number, { remove = [] }: Edit): Part[] {
  const [puts, removals] = [chunksOf(put, step), chunksOf(remove)];
  const length = Math.max(puts.length, removals.length, 1);
  return Array.from({ length }, (_, at) => ({ put: puts[at] ?? [], remove: removals[at] ?? [] }));
}

function argumentsOf({ put, remove }: Part): (string | number)[] {
  return [put.length, ...put, remove.length, ...remove];
}
