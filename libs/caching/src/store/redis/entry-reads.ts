import { NO_SOURCES } from '../../local/entry.js';
import { HashItem, Items } from '../../local/items.js';
import { type Mark, markName } from '../../local/marks.js';
import { NO_TAGS } from '../../options/call-options.js';
import type { Partition } from '../../redis/partition/partition.js';
import type { Read, ReadRequest } from '../../redis/partition/read-batch.js';
import type { Route } from '../../redis/partition/route.js';
import { US } from '../../redis/scripts/prelude.lua.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Found, StoredEntry } from '../entry-store.js';
import type { Backlog } from './backlog.js';
import { MOST_ITEMS } from './chunks.js';
import { inflate } from './compression.js';
import { type Header, lifetimeLeft, marksOf, readHeader, readRenewal } from './header.js';
import type { StoredCache } from './stored-cache.js';

export const DISTRUSTED: Unconfirmed = new Unconfirmed('an invalidation of this key has not been delivered yet');

const UNREADABLE: Found = { header: '*' };

/** The marks of this many tags that were met lately are read with each batch, which spares most a second read. */
const LIKELY_TAGS = 4;
/** A reply of this size counts as one more call, so that large entries are decoded while the next are being read. */
const BYTES_PER_CALL = 2048;
const HEAVIEST_READ = 32;

/** One cache, as one batch of reads finds it. */
class View {
  readonly route: Route;
  /** The stamps of entries without tags that stand, and the server's time. They are set with the first reply. */
  written: string = '';
  loaded: string = '';
  now: number | undefined;

  constructor(
    readonly request: ReadRequest,
    cache: string,
  ) {
    this.route = request.routeOf(cache);
    request.share(this.route.all);
  }

  look(): number {
    if (this.now !== undefined) return this.now;
    const { session } = this.request;
    const token = this.request.sharedValue(this.route.all);
    this.written = `${session.written},${token}`;
    this.loaded = `${session.loaded},${token}`;
    return (this.now = session.clock.now());
  }
}

class EntryRead implements Read {
  readonly size: number;
  readonly width: number;
  view!: View;
  place: number = 0;

  constructor(
    private readonly reads: EntryReads,
    readonly partition: Partition,
    readonly cache: string,
    readonly id: string,
    readonly weight: number,
    readonly wanted: readonly string[] | undefined,
    readonly tags: readonly string[],
    private readonly settle: (found: Found) => void,
  ) {
    this.size = id.length;
    // With the marks of its cache, in case it is the first of that cache.
    this.width = 2 + LIKELY_TAGS + tags.length;
  }

  ask(request: ReadRequest): void {
    this.reads.ask(this, request);
  }

  answer(): void {
    this.settle(this.reads.interpret(this));
  }

  fail(failure: Unconfirmed): void {
    this.settle(failure);
  }
}

/** Reads one cache's entries with plain commands, and holds each against the marks that came with it. */
export class EntryReads {
  private readonly likelyTags: string[] = [];
  private view: View | undefined;
  /** It follows a run of large entries, and not a single one. */
  private typicalSize: number = 0;

  constructor(
    private readonly cache: StoredCache,
    private readonly backlog: Backlog,
    /** Whether a read of a part also finds the size of the whole, and the renewal of an entry. */
    private readonly needs: { readonly count: boolean; readonly renewal: boolean },
  ) {}

  /** `tags` are those that the entry probably has. */
  read(
    partition: Partition,
    id: string,
    wanted: readonly string[] | undefined,
    tags: readonly string[],
    settle: (found: Found) => void,
  ): void {
    const weight = Math.min(1 + Math.floor(this.typicalSize / BYTES_PER_CALL), HEAVIEST_READ);
    const part = wanted && wanted.length <= MOST_ITEMS ? wanted : undefined;
    partition.read(new EntryRead(this, partition, this.cache.name, id, weight, part, tags, settle));
  }

  expectTag(tag: string): void {
    if (!this.likelyTags.includes(tag) && this.likelyTags.push(tag) > LIKELY_TAGS) this.likelyTags.shift();
  }

  ask(read: EntryRead, request: ReadRequest): void {
    if (this.view?.request !== request) {
      this.view = new View(request, this.cache.name);
      for (const tag of this.likelyTags) request.share(this.view.route.markOfTag(tag));
    }
    const { route } = (read.view = this.view);
    const { wanted } = read;
    const key = route.entryOf(read.id);
    for (const tag of read.tags) request.share(route.markOfTag(tag));
    if (route.kind === 'value') {
      read.place = request.get(key);
    } else if (route.kind === 'hash') {
      read.place = request.command(wanted ? 'HMGET' : 'HGETALL', wanted ? [key, US, HashItem.null, ...wanted] : [key]);
      if (wanted && this.needs.count) request.command('HLEN', [key]);
    } else if (wanted?.length) {
      read.place = request.command('SMISMEMBER', [key, ...wanted]);
      if (this.needs.count) request.command('SCARD', [key]);
    } else {
      read.place = request.command(wanted ? 'SCARD' : 'SMEMBERS', [key]);
      request.command('PTTL', [key]);
    }
  }

  interpret(read: EntryRead): Found {
    const { partition, id, view, place } = read;
    // The last request holds every value that it has read.
    if (this.view === view) this.view = undefined;
    // A set's backlog holds only announcements, so Redis stays the authority on it.
    if (this.cache.kind === 'set') return this.setFrom(read);
    if (this.backlog.coversEntry(partition, this.cache.name, id, NO_TAGS)) return DISTRUSTED;
    if (this.cache.kind === 'hash') return this.hashFrom(read);
    const text = view.request.valueAt(place);
    if (text === null) return undefined;
    this.typicalSize = Math.min(text.length, 2 * this.typicalSize + BYTES_PER_CALL / 2);
    const header = readHeader(text);
    return header ? this.entryFrom(read, header, inflate(header.payload)) : UNREADABLE;
  }

  private hashFrom(read: EntryRead): Found {
    const { view, place, wanted } = read;
    const reply = (view.request.replyAt(place) ?? []) as (string | null)[];
    const names = wanted && [US, HashItem.null, ...wanted];
    const items = new Items();
    for (let at = 0; at < reply.length; at++) {
      const [name, text] = names ? [names[at], reply[at]] : [reply[at], reply[++at]];
      if (typeof text === 'string') items.set(name as string, inflate(text));
    }
    if (wanted) items.unread = this.needs.count ? (view.request.replyAt(place + 1) as number) - items.count : Infinity;
    const header = readHeader(items.texts.get(US) ?? '');
    items.delete(US);
    return header ? this.entryFrom(read, header, items) : items.texts.size > 0 ? UNREADABLE : undefined;
  }

  private setFrom({ view: { request }, place, wanted }: EntryRead): StoredEntry | undefined {
    const [reply = [], second] = [request.replyAt(place), request.replyAt(place + 1)];
    const content = new Items();
    let left = second as number;
    if (wanted?.length) {
      for (const [at, isMember] of (reply as number[]).entries()) if (isMember) content.set(wanted[at] as string);
      content.unread = this.needs.count ? Number(second ?? 0) - content.count : 0;
      left = -1;
    } else if (wanted) content.unread = Number(reply);
    else for (const member of reply as string[]) content.set(member);
    if (content.count <= 0 || left === -2) return undefined;
    const lifetime = left === -1 ? Infinity : Math.max(left, 1);
    const isPart = wanted !== undefined;
    const [tags, sources] = [NO_TAGS, NO_SOURCES];
    return { content, lifetime, tags, sources, renewal: undefined, header: '', isPart, unverified: undefined };
  }

  private entryFrom(read: EntryRead, header: Header, content: string | Items): Found {
    const { view } = read;
    const { stamp, tags } = header;
    const lifetime = lifetimeLeft(header, view.look());
    const isPlain = (stamp === view.written || stamp === view.loaded) && tags.length + header.sources.length === 0;
    const unverified = isPlain ? undefined : this.checkMarks(read, header);
    const { version, sourcesTag } = this.cache;
    const isUnwatched = sourcesTag !== undefined && stamp.startsWith(view.loaded) && !tags.includes(sourcesTag);
    if (unverified === false || header.version !== version || isUnwatched || Number.isNaN(lifetime))
      return { header: header.text };
    const sources = header.sources.length === 0 ? NO_SOURCES : header.sources.filter((_, at) => at % 2 === 0);
    const renewal = this.needs.renewal ? readRenewal(header.renewal) : undefined;
    return {
      content,
      lifetime,
      tags,
      sources,
      renewal,
      header: header.text,
      isPart: read.wanted !== undefined,
      unverified,
    };
  }

  /** `false` if a mark that came with the read has another token. Otherwise the marks that did not come. */
  private checkMarks({ partition, id, view }: EntryRead, header: Header): Map<Mark, string> | undefined | false {
    const { name } = this.cache;
    const { index } = partition.keys;
    if (this.backlog.coversEntry(partition, name, id, header.tags)) return false;
    const marks = marksOf(header, index, name);
    const all = index + markName.all(name);
    if (marks.get(all) !== view.written && marks.get(all) !== view.loaded) return false;
    marks.delete(all);
    for (const tag of header.tags) {
      const mark = index + markName.tag(name, tag);
      const token = view.request.sharedValue(view.route.markOfTag(tag));
      if (token === undefined) this.expectTag(tag);
      else if (token === marks.get(mark)) marks.delete(mark);
      else return false;
    }
    return marks.size > 0 ? marks : undefined;
  }
}
