import type { ColumnRef, Node } from 'libpg-query';
import type { Column, Relation } from '../catalogue/rows.js';

/** Where a value comes from: the query's text, a parameter, or a column of the result. */
export type Value =
  | { readonly literal: string }
  | { readonly parameter: number; readonly isList: boolean }
  | { readonly output: number; readonly name: string | undefined };

/** What a WHERE or an ON certainly implies. Anything that is not understood is `TRUE`. */
export type Condition =
  | { readonly all: readonly Condition[] }
  | { readonly any: readonly Condition[] }
  | { readonly slot: Slot; readonly values: readonly Value[] }
  | { readonly equal: readonly [Slot, Slot] };

/** One appearance of a watched table in a FROM clause. */
export class TableUse {
  /** Rows that fail one of these have no bearing on the result. */
  readonly conditions: Condition[] = [];
  /** Its columns may decide which rows the result has, or their order. */
  isNeeded: boolean = false;
  /** Its columns appear in the result as they are, or decide only what other shown columns hold. */
  isShown: boolean = false;
  /** Set if it stands alone on the right of a left or inner join. `mentions` are the uses that the ON refers to. */
  join: { readonly isLeft: boolean; readonly on: Condition; readonly mentions: readonly TableUse[] } | undefined;

  constructor(
    readonly relation: Relation,
    /** What becomes of a row that a join repeats. */
    readonly repeats: Repeats,
  ) {}
}

/** Repeats are `dropped`, as by DISTINCT, or `shown` as further rows of the result, or `counted` in some other way. */
export type Repeats = 'dropped' | 'shown' | 'counted';

/** A column of one use. */
export interface Slot {
  readonly use: TableUse;
  readonly column: Column;
}

/** A column of a FROM item. It has a slot if it is a table's column unchanged. PostgreSQL makes up a missing name. */
export interface Output {
  readonly name: string | undefined;
  readonly slot?: Slot | undefined;
}

/** One entry of a FROM clause. */
export interface Item {
  readonly alias: string | undefined;
  /** Of a table without an alias, which a column may be qualified by. */
  readonly schema?: string | undefined;
  /** `undefined` where they are unknown. */
  readonly outputs: readonly Output[] | undefined;
  /** It stands for a join by USING or NATURAL, which makes one column of two. Its outputs are those that USING names. */
  readonly merges?: boolean;
}

/** The names that one level of a query can see. What it cannot resolve for certain, it leaves unresolved. */
export class Scope {
  constructor(
    readonly items: readonly Item[],
    readonly outer?: Scope,
    private readonly ctes: readonly string[] = [],
  ) {}

  hasCte(name: string): boolean {
    return this.ctes.includes(name) || this.outer?.hasCte(name) === true;
  }

  /** The one column that a reference certainly means. */
  resolve({ fields }: ColumnRef): Output | undefined {
    const names = namesOf(fields);
    const name = names.pop();
    if (name === undefined) return undefined;
    return names.length === 0 ? this.findColumn(name) : only(this.findItem(names)?.outputs, name);
  }

  /** The columns that a star stands for, in their order. */
  expand({ fields }: ColumnRef): readonly Output[] | undefined {
    const names = namesOf(fields);
    if (names.pop() !== undefined) return undefined;
    if (names.length > 0) return this.findItem(names)?.outputs;
    return this.items.every(({ outputs, merges }) => outputs && !merges)
      ? this.items.flatMap(({ outputs }) => outputs ?? [])
      : undefined;
  }

  /** Every use that a reference may read. */
  reach(reference: ColumnRef): TableUse[] {
    const column = this.resolve(reference);
    if (column) return usesOf([column]);
    const item = this.findItem(namesOf(reference.fields).slice(0, -1));
    return usesOf((item ? [item] : this.allItems()).flatMap(({ outputs }) => outputs ?? []));
  }

  findColumn(name: string): Output | undefined {
    const { items } = this;
    const merged = only(items.findLast(({ merges }) => merges)?.outputs, name);
    if (merged) return merged;
    const matches = items.flatMap(({ outputs }) => outputs?.filter((output) => output.name === name) ?? []);
    const isOpen = items.some(({ outputs }) => !outputs || outputs.some((output) => output.name === undefined));
    if (matches.length === 0) return isOpen ? undefined : this.outer?.findColumn(name);
    // PostgreSQL refuses a name that two items have, unless a join has merged them.
    return matches.length === 1 && !(isOpen && items.some(({ merges }) => merges)) ? matches[0] : undefined;
  }

  private findItem(qualifiers: readonly (string | undefined)[]): Item | undefined {
    const [alias, schema] = [qualifiers.at(-1), qualifiers.at(-2)];
    if (alias === undefined) return undefined;
    const named = this.items.filter((item) => item.alias === alias);
    if (named.length === 0) return this.outer?.findItem(qualifiers);
    return named.find((item) => schema === undefined || item.schema === schema);
  }

  private allItems(): readonly Item[] {
    return [...this.items, ...(this.outer?.allItems() ?? [])];
  }
}

export function need(uses: readonly TableUse[]): void {
  for (const use of uses) use.isNeeded = true;
}

export function usesOf(outputs: readonly Output[]): TableUse[] {
  return outputs.flatMap(({ slot }) => slot?.use ?? []);
}

/** A star has no name. */
export function namesOf(nodes: readonly Node[] = []): (string | undefined)[] {
  return nodes.map((node) => ('String' in node ? node.String.sval : undefined));
}

function only(outputs: readonly Output[] | undefined, name: string): Output | undefined {
  return outputs?.find((output) => output.name === name);
}
