import type { MarkName } from '../local/marks.js';

/** A part of a database that entries are built on. With no table, it is the whole database. */
export interface SourcePart {
  readonly source: string;
  /** `definition` also goes when all of a table's rows change at once. */
  readonly part: 'database' | 'table' | 'rows' | 'definition';
  /** Or a view, or a function with `()`. */
  readonly table?: string;
  /** Or two, parted by a comma, and then there are two values. */
  readonly column?: string;
  /** An integer, or the hash of any other value. */
  readonly value?: string;
  /** Why an entry depends on more than some rows. */
  readonly why?: string;
}

/** The forms that postgres/marks.ts lists. */
const MARK_ID = /^([^:?]*)(?::(\*)|:(.*)|\?(.*))?$/;
const HASH = /\b(?=\d*[a-f])[\da-f]{16}\b/g;
const MOST_VALUES_SHOWN = 5;
const TOO_MANY = 'it read too many rows to list them';

/** What processes tell each other travels as the removal of such a key. */
export function isMessage({ type, subject }: MarkName): boolean {
  return type === 'key' && subject.startsWith('@');
}

export function partOf({ cache, type, subject }: MarkName): SourcePart {
  const source = decodeURIComponent(cache);
  if (type !== 'key') return { source, part: 'database' };
  const [, id = subject, star, key, why] = MARK_ID.exec(subject) ?? [];
  const table = decodeURIComponent(id);
  const sides = (at: number): string =>
    key
      ?.split(',')
      .map((each) => decodeURIComponent(each.split('=')[at] ?? ''))
      .join(', ') ?? '';
  if (key !== undefined) return { source, part: 'rows', table, column: sides(0), value: sides(1) };
  return { source, part: star ? 'definition' : 'table', table, ...(why && { why }) };
}

/** What an entry with these marks depends on, without the parts that others imply. */
export async function partsIn(marks: readonly MarkName[]): Promise<SourcePart[]> {
  if (marks.length === 0) return [];
  const reasons: Readonly<Record<string, string>> = (await import('../postgres/marks.js')).WHY_WHOLE;
  const tables = new Map<string, SourcePart[]>();
  for (const part of marks.map(partOf)) {
    // Every function that a query calls has a mark, even `count`.
    if (part.table?.endsWith('()')) continue;
    const id = JSON.stringify([part.source, part.table]);
    if (!tables.get(id)?.push(part)) tables.set(id, [part]);
  }
  return [...tables.values()].flatMap((parts) => {
    const whole = parts.find(({ part }) => part === 'table' || part === 'database');
    if (whole?.part === 'database') return { ...whole, why: TOO_MANY };
    if (whole) return { ...whole, why: parts.flatMap(({ why }) => (why ? (reasons[why] ?? why) : [])).join(', and ') };
    const rows = parts.filter(({ part }) => part === 'rows');
    return rows.length > 0 ? rows : parts;
  });
}

export function describePart(described: SourcePart): string {
  const { source, part, table, why } = described;
  if (part === 'rows') return describeRows([described]);
  const subject = {
    database: `the whole of ${source}`,
    table: `the whole table ${table} in ${source}`,
    definition: `the definition or all rows of ${table} in ${source}`,
  }[part];
  return why ? `${subject}, because ${why}` : subject;
}

/** Takes rows of one table. */
export function describeRows(rows: readonly SourcePart[]): string {
  const [{ source, table }] = rows as [SourcePart];
  const conditions = [...new Set(rows.map(({ column = '' }) => column))].sort().map((column) => {
    const values = rows.flatMap((row) => (row.column === column ? (row.value ?? '') : [])).sort(byNumber);
    const shown = values.slice(0, MOST_VALUES_SHOWN).map((value) => value.replaceAll(HASH, '(hashed) $&'));
    const more = values.length - shown.length;
    return `${column} = ${shown.join(column.includes(', ') ? ' or ' : ', ')}${more > 0 ? ` and ${more} more` : ''}`;
  });
  return `the rows of ${table} with ${conditions.join('; ')} in ${source}`;
}

function byNumber(one: string, other: string): number {
  return one.length - other.length || (one < other ? -1 : 1);
}
