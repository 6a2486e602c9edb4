import { HashItem } from '../local/items.js';
import { type Mark, type MarkName, parseMark } from '../local/marks.js';
import { readFields } from '../redis/partition/registry.js';
import { US } from '../redis/scripts/prelude.lua.js';
import { inflate } from '../store/redis/compression.js';
import { marksOf, readHeader } from '../store/redis/header.js';
import { decodeName } from '../values/keys.js';
import type { Invocation } from './arguments.js';
import { type Place, placesOf, printKey } from './keys.js';
import { readResponse, responseRows, type RouteResponse } from './route-response.js';
import { describePart, partOf, partsIn, type SourcePart } from './sources.js';
import type { NamedCache, StoredApp } from './stored-app.js';
import { type Printer, table } from './terminal.js';
import { lostMarks, timeToLiveOf } from './validity.js';

/** Something that an entry was made from. */
type Dependency = CachePart | SourcePart;

/** A key, a tag, or with neither the whole cache. */
interface CachePart {
  readonly cache: string;
  readonly key?: string;
  readonly tag?: string;
}

interface Findings {
  readonly valid: boolean;
  readonly reason: string;
  /** Milliseconds, or `null` for no end. */
  readonly timeToLive?: number | null;
  readonly writtenAt?: string;
  readonly version?: string;
  readonly bytes?: number;
  readonly members?: number;
  readonly tags?: string[];
  readonly dependencies?: Dependency[];
  /** In an app with a source: whether a loader made it while sources were watched. */
  readonly watched?: boolean;
  /** Encoded, but not compressed. */
  readonly value?: string | string[] | Record<string, string>;
}

const ABSENT: Findings = { valid: false, reason: 'there is no entry' };
const SOURCES_TAG = 'coherent-cache:sources:';
const UNWATCHED = 'none: no loader made it while the app had a source';
const ITEM_NAMES: Readonly<Record<string, string>> = { [HashItem.metadata]: '(metadata)' };
const FLAGS: readonly string[] = [US, HashItem.whole, HashItem.null];

export async function inspect(app: StoredApp, invocation: Invocation, printer: Printer): Promise<void> {
  const [name, text] = invocation.operands as [string, string];
  const cache = app.cacheNamed(name);
  const [place] = (await placesOf(app, cache, text, invocation.literal)) as [Place];
  const read = cache.kind === 'set' ? readSet(app, place, invocation.value) : readEntry(app, cache, place);
  const { value, ...findings } = (await read) ?? ABSENT;
  const shown = invocation.value && { value, response: readResponse(place.id, value) };
  const report = { cache: name, key: printKey(place.id), ...findings, ...shown };
  printer.result(report, table(rowsOf(report)));
}

async function readSet(app: StoredApp, place: Place, withMembers?: boolean): Promise<Findings | undefined> {
  const { partition, key, left } = place;
  const members = await app.send<number>(partition, 'SCARD', [key]);
  if (members === 0) return undefined;
  const value = withMembers ? await app.send<string[]>(partition, 'SMEMBERS', [key]) : undefined;
  return { valid: true, reason: 'a set is valid while it exists', timeToLive: left < 0 ? null : left, members, value };
}

async function readEntry(app: StoredApp, cache: NamedCache, place: Place): Promise<Findings | undefined> {
  const { partition, key, left } = place;
  if (left === -2) return undefined;
  // `MGET` has nothing for a hash, so this also serves where the kind is unknown.
  const [text] = await app.send<[string | null]>(partition, 'MGET', [key]);
  const items = text === null ? readFields(await app.send(partition, 'HGETALL', [key])) : new Map([[US, text]]);
  if (items.size === 0) return undefined;
  const header = readHeader(items.get(US) ?? '');
  if (!header) return { valid: false, reason: 'what Redis has there is no entry of this release' };

  const fields = [...items].filter(([field]) => !FLAGS.includes(field));
  const timeToLive = timeToLiveOf(header, left);
  const [lost] = await lostMarks(app, [marksOf(header, partition.index, cache.stored)]);
  const fault = lost ? describeLoss(app, lost, cache) : timeToLive === 0 ? 'it has expired' : undefined;
  const sources = header.sources.filter((_, at) => at % 2 === 0).flatMap((mark) => parseMark(mark) ?? []);
  const tags = header.tags.map(decodeName);
  const ownTags = tags.filter((tag) => !tag.startsWith(SOURCES_TAG));
  return {
    valid: fault === undefined,
    reason: fault ?? 'it has not expired, and nothing that it was made under has been invalidated',
    timeToLive,
    writtenAt: new Date(header.writtenAt).toJSON(),
    ...(header.version && { version: decodeName(header.version) }),
    bytes: fields.flat().reduce((sum, part) => sum + Buffer.byteLength(part), Buffer.byteLength(header.payload)),
    tags: ownTags,
    dependencies: await dependenciesIn(app, sources),
    ...(app.sources.size > 0 && { watched: ownTags.length < tags.length }),
    value:
      text === null
        ? Object.fromEntries(fields.map(([field, stored]) => [ITEM_NAMES[field] ?? decodeName(field), inflate(stored)]))
        : inflate(header.payload),
  };
}

function describeLoss(app: StoredApp, mark: Mark, own: NamedCache): string {
  const name = parseMark(mark);
  if (!name) return 'its header is damaged';
  const subject = describeDependency(dependencyOn(app, name));
  if (name.type === 'all' && app.sources.has(name.cache))
    return `${subject} was invalidated, as after a restart of the database, or Redis has lost data`;
  if (name.type === 'all') return `${subject} was cleared, or Redis has restarted or lost data`;
  const isOwnTag = name.cache === own.stored && name.type === 'tag';
  return `${isOwnTag ? subject : `it depends on ${subject}, which`} was invalidated, or Redis has evicted its mark`;
}

/** Whatever depends on a key also depends on its cache not being cleared, which goes without saying. */
async function dependenciesIn(app: StoredApp, sources: readonly MarkName[]): Promise<Dependency[]> {
  const marks = sources.filter(({ type }) => type !== 'all');
  const dependencies = [
    ...marks.filter(({ cache }) => !app.sources.has(cache)).map((mark) => dependencyOn(app, mark)),
    ...(await partsIn(marks.filter(({ cache }) => app.sources.has(cache)))),
  ];
  return [...new Map(dependencies.map((dependency) => [JSON.stringify(dependency), dependency])).values()];
}

export function dependencyOn(app: StoredApp, mark: MarkName): Dependency {
  const { cache, type, subject } = mark;
  if (app.sources.has(cache)) return partOf(mark);
  return {
    cache: decodeURIComponent(cache),
    ...(type === 'key' && { key: printKey(subject) }),
    ...(type === 'tag' && { tag: decodeName(subject) }),
  };
}

export function describeDependency(dependency: Dependency): string {
  if ('source' in dependency) return describePart(dependency);
  const { cache, key, tag } = dependency;
  if (key !== undefined) return `the key ${key} of ${cache}`;
  return tag === undefined ? `the cache ${cache}` : `the tag ${tag} of ${cache}`;
}

function rowsOf(report: Findings & { cache: string; key: string; response?: RouteResponse }): string[][] {
  const { timeToLive, value, bytes, members, response } = report;
  const isFields = typeof value === 'object' && !Array.isArray(value);
  const rows = {
    cache: report.cache,
    key: report.key,
    valid: `${report.valid ? 'yes' : 'no'}: ${report.reason}`,
    lifetime: timeToLive === null ? 'no end' : timeToLive === undefined ? [] : `${Math.ceil(timeToLive / 1000)} s left`,
    written: report.writtenAt,
    version: report.version,
    size: bytes === undefined ? members && `${members} members` : `${bytes} bytes`,
    tag: report.tags,
    'depends on': report.dependencies?.map(describeDependency),
    tables: report.watched === false ? UNWATCHED : [],
    ...(response
      ? responseRows(response)
      : { value: isFields ? Object.entries(value).map(([field, text]) => `${field}: ${text}`) : value }),
  };
  return Object.entries(rows).flatMap(([label, texts]) => [texts ?? []].flat().map((text) => [label, String(text)]));
}
