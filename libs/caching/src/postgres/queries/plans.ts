import type { Catalogue } from '../catalogue/catalogue.js';
import { keyOf, type KeyType, markId, type WhyWhole } from '../marks.js';
import type { Parser } from '../peers.js';
import { Analysis } from './analysis.js';
import { type Binding, Narrowing } from './narrowing.js';
import type { Value } from './scope.js';

/** With more values than this, a query depends on the table as a whole. */
const MOST_VALUES = 250;
const LONGEST_TEXT = 2 ** 18;
/** Plans are kept for between one and two times this many characters of text, each counted with its overhead. */
const MOST_CHARACTERS = 2 ** 21;
const OVERHEAD = 256;

/** As `pg` gives it. */
export interface Result {
  readonly command: string | null;
  readonly rowCount: number | null;
  readonly fields: readonly { readonly name: string }[];
  readonly rows: readonly object[];
}

/** What one text reads. */
export class Plan {
  constructor(
    readonly findings: Pick<Analysis, 'refusal' | 'scopedBy' | 'isWrite'>,
    private readonly marks: readonly string[] = [],
    private readonly bound: readonly (readonly [table: string, bindings: readonly Binding[]])[] = [],
  ) {}

  /** The IDs of the marks of one run. */
  marksOf(parameters: readonly unknown[], result: Result | undefined): string[] {
    const ids = [...this.marks];
    for (const [table, bindings] of this.bound) {
      const keys = keysOf(bindings, parameters, result);
      if (typeof keys === 'string') ids.push(markId.anyRow(table), markId.why(table, keys));
      else for (const key of keys) ids.push(markId.rows(table, key));
    }
    return ids;
  }
}

/** Makes the plan of each text once, under one catalogue. */
export class Plans {
  private recent: Map<string, Plan> = new Map();
  private older: Map<string, Plan> = new Map();
  private characters: number = 0;

  constructor(
    readonly catalogue: Catalogue,
    private readonly parse: Parser,
  ) {}

  of(text: string): Plan {
    if (text.length > LONGEST_TEXT) return refused(`It ran a query of over ${LONGEST_TEXT} characters.`);
    let plan = this.recent.get(text);
    if (plan) return plan;
    plan = this.older.get(text) ?? this.make(text);
    this.characters += text.length + OVERHEAD;
    if (this.characters > MOST_CHARACTERS) [this.older, this.recent, this.characters] = [this.recent, new Map(), 0];
    this.recent.set(text, plan);
    return plan;
  }

  private make(text: string): Plan {
    const analysis = new Analysis(this.catalogue, this.parse);
    const bound: [string, readonly Binding[]][] = [];
    try {
      const outputs = analysis.readText(text) ?? [];
      const narrowing = new Narrowing(this.catalogue, outputs, analysis.hasWindow);
      for (const use of analysis.uses.toReversed()) {
        const bindings = narrowing.rowsOf(use);
        if (bindings) bound.push([use.relation.root, bindings]);
        else analysis.readAll(use.relation, 'unbound');
      }
    } catch {
      // The parser's message quotes the text, which may hold values.
      return refused('It ran a query that could not be parsed.');
    }
    const { refusal, scopedBy, isWrite, marks } = analysis;
    return new Plan({ refusal, scopedBy, isWrite }, [...marks], bound);
  }
}

function refused(refusal: string): Plan {
  return new Plan({ refusal, scopedBy: undefined, isWrite: false });
}

function keysOf(
  bindings: readonly Binding[],
  parameters: readonly unknown[],
  result: Result | undefined,
): string[] | WhyWhole {
  const [{ and, ...first } = {}] = bindings;
  if (and) return pairsOf(keysOf([first as Binding], parameters, result), keysOf([and], parameters, result));
  const keys: string[] = [];
  for (const { column, values } of bindings) {
    for (const value of new Set(values.flatMap((each) => valuesIn(each, parameters, result)))) {
      // Nothing is equal to null.
      if (value === null) continue;
      const key = keyOf(column.name, column.type as KeyType, value);
      if (key === undefined) return 'spelling';
      if (keys.push(key) > MOST_VALUES) return 'many';
    }
  }
  return keys;
}

/** The first column is a key by itself too. */
function pairsOf(firsts: string[] | WhyWhole, seconds: string[] | WhyWhole): string[] | WhyWhole {
  if (typeof firsts === 'string' || typeof seconds === 'string' || firsts.length * seconds.length > MOST_VALUES)
    return firsts;
  return firsts.flatMap((first) => seconds.map((second) => `${first},${second}`));
}

/** One that cannot be found is `undefined`. */
function valuesIn(value: Value, parameters: readonly unknown[], result: Result | undefined): readonly unknown[] {
  if ('literal' in value) return [value.literal];
  if ('parameter' in value) {
    const given = parameters[value.parameter];
    return !value.isList || given === null ? [given] : Array.isArray(given) ? given : [undefined];
  }
  const { output, name } = value;
  const { fields = [], rows = [] } = result ?? {};
  const isByName = !Array.isArray(rows[0]);
  // In a row that is an object, the last column of a name hides the others.
  const place = isByName && rows.length > 0 ? fields.findLastIndex((field) => field.name === name) : output;
  if (place !== output || name === undefined || fields[output]?.name !== name) return [undefined];
  return rows.map((row) => (row as Record<string | number, unknown>)[isByName ? name : output]);
}
