import { type MarkName, MEMORY_CACHES } from '../local/marks.js';
import { decodeName } from '../values/keys.js';
import { dependencyOn, describeDependency } from './inspect.js';
import { describePart, describeRows, isMessage, partOf, type SourcePart } from './sources.js';
import type { StoredApp } from './stored-app.js';
import type { Printer } from './terminal.js';

/** How long a line waits for the rest of its change. */
const PATIENCE = 300;

interface Line {
  /** By the server's clock. */
  readonly at: string;
  /** By this process's clock. */
  readonly heardAt: number;
  /** Each once. A gap has none, and a topic instead. */
  readonly marks: Map<string, MarkName>;
  readonly topic?: string;
}

/**
 * Gathers records into a line for each key, tag, cache or table. One change leaves many: in each partition, topic and
 * cache that it reaches, for each key column of a row, and once more when its transaction ends.
 */
export class ChangeLines {
  private readonly waiting: Map<string, Line> = new Map();

  constructor(
    private readonly app: StoredApp,
    private readonly printer: Printer,
  ) {}

  add(at: string, mark: MarkName): void {
    const { cache, type, subject } = mark;
    const isSource = this.app.sources.has(cache);
    // A tag of the whole app is also sent to sources, where nothing has it.
    if (isSource ? isMessage(mark) || type === 'tag' : cache === MEMORY_CACHES && type !== 'tag') return;
    // A set cache is cleared one key at a time, after its marks.
    if (this.app.registry.get(cache)?.kind === 'set' && this.waiting.has(`all ${cache}`)) return;
    const key = isSource ? partOf(mark).table : subject;
    const name = type === 'key' ? `key ${cache} ${key}` : `${type} ${type === 'tag' ? subject : cache}`;
    this.lineOf(name, at).marks.set(`${cache} ${subject}`, mark);
  }

  addGap(at: string, topic: string): void {
    this.lineOf(`gap ${topic}`, at, decodeURIComponent(topic));
  }

  /** Prints the lines that are complete, given that every stream has been read since this time. */
  print(readSince: number): void {
    const due = [...this.waiting].filter(([, { heardAt }]) => heardAt + PATIENCE <= readSince);
    for (const [name] of due) this.waiting.delete(name);
    for (const [, line] of due.sort(([, one], [, other]) => one.at.localeCompare(other.at))) {
      const [data, text] = this.describe(line);
      this.printer.result({ at: line.at, ...data }, [`${line.at}  ${text}`]);
    }
  }

  private lineOf(name: string, at: string, topic?: string): Line {
    const line = this.waiting.get(name) ?? { at, heardAt: performance.now(), marks: new Map(), topic };
    this.waiting.set(name, line);
    return line;
  }

  private describe({ marks: heard, topic }: Line): [data: object, text: string] {
    const marks = [...heard.values()];
    const [mark] = marks;
    if (!mark) return [{ scope: 'gap', topic }, `a gap: Redis has lost or trimmed a part of ${topic}`];
    if (mark.type === 'tag') return this.describeTag(decodeName(mark.subject), marks);
    if (this.app.sources.has(mark.cache)) return describeTable(mark, marks.map(partOf));
    const subject = dependencyOn(this.app, mark);
    return [{ scope: mark.type, ...subject }, describeDependency(subject)];
  }

  private describeTag(tag: string, marks: readonly MarkName[]): [data: object, text: string] {
    const named = marks.filter(({ cache }) => cache !== MEMORY_CACHES);
    const caches = named.map(({ cache }) => decodeURIComponent(cache)).sort();
    // Only a tag of the whole app is sent to the memory caches.
    const isEverywhere =
      named.length < marks.length ||
      (caches.length > 1 && this.app.cachesWithTags().every(({ name }) => caches.includes(name)));
    const data = { scope: 'tag', ...(caches.length === 1 && { cache: caches[0] }), tag, caches };
    return [data, `the tag ${tag} of ${isEverywhere ? 'every cache' : caches.join(', ')}`];
  }
}

/** The mark of the whole table goes with any change, so it is named only when nothing more is known. */
function describeTable(first: MarkName, parts: readonly SourcePart[]): [data: object, text: string] {
  const scope = first.type;
  const rows = parts.filter(({ part }) => part === 'rows');
  const main = parts.find(({ part }) => part === 'definition') ?? rows[0] ?? partOf(first);
  if (main.part !== 'rows') return [{ scope, ...main }, describePart(main)];
  const { source, part, table } = main;
  return [
    { scope, source, part, table, rows: rows.map(({ column, value }) => ({ column, value })) },
    describeRows(rows),
  ];
}
