import type { Catalogue } from '../catalogue/catalogue.js';
import type { Column } from '../catalogue/rows.js';
import type { Condition, Output, Slot, TableUse, Value } from './scope.js';

/** The rows of a table that have one of these values in this column. */
export interface Binding {
  readonly column: Column;
  readonly values: readonly Value[];
  /** They also match this, and the trigger logs the two columns together. */
  readonly and?: Binding;
}

/**
 * Finds, for each use of a table, the rows that the result can depend on. There are two arguments for leaving rows out.
 *
 * - **Conditions.** A row that fails a condition of its use could as well not exist. Once that holds for one table, its
 *   values bind each table that is joined to it, and so on. No step may rest on itself.
 * - **Joins that only show.** If a joined table's columns decide nothing about which rows the result has, only the rows
 *   that the result refers to matter, whether or not they were found.
 */
export class Narrowing {
  constructor(
    private readonly catalogue: Catalogue,
    /** The columns of the result. */
    private readonly outputs: readonly Output[],
    private readonly hasWindow: boolean,
  ) {
    for (const { slot } of outputs) if (slot) slot.use.isShown = true;
  }

  /** `undefined` is the whole table. Ask from the last use to the first, since a join decides what those before it are for. */
  rowsOf(use: TableUse): readonly Binding[] | undefined {
    const { keys } = this.catalogue.familyOf(use.relation);
    const keyColumns = new Set(keys.filter((key) => key.length === 1).flat());
    const shown = this.rowsByJoin(use, keyColumns);
    const bound = this.bind(use, { all: use.conditions }, ({ name }) => keyColumns.has(name), new Set());
    const pairs = keys.filter((key) => key.length === 2 && keyColumns.has(key[0] as string));
    return this.narrowest([bound, shown, ...pairs.map((pair) => this.bindBoth(use, pair))]);
  }

  private bindBoth(use: TableUse, pair: readonly string[]): readonly Binding[] | undefined {
    const [first, second] = pair.map((wanted) => {
      const bindings = this.bind(use, { all: use.conditions }, ({ name }) => name === wanted, new Set());
      return bindings?.[0] && { column: bindings[0].column, values: bindings.flatMap(({ values }) => values) };
    });
    return first && second && [{ ...first, and: second }];
  }

  private rowsByJoin(use: TableUse, keyColumns: ReadonlySet<string>): readonly Binding[] | undefined {
    if (!use.join) return undefined;
    const { isLeft, on, mentions } = use.join;
    const links = linksOf(use, on).filter(
      ([own, referring]) => isLeft || ('equal' in on && alwaysFinds(referring, own)),
    );
    const isSingle = links.some(([own]) => own.column.isUnique);
    const repeats = use.repeats === 'shown' && this.hasWindow ? 'counted' : use.repeats;
    const onlyShows = !use.isNeeded && (isLeft || links.length > 0) && (isSingle || repeats !== 'counted');
    const isIdle = onlyShows && !use.isShown && (isSingle || repeats === 'dropped');
    // An inner join drops a row whose referring value is null.
    const mayDrop =
      !isLeft && !links.every(([, { use: from, column }]) => column.isNotNull && from.join?.isLeft === false);
    for (const other of mentions.filter((each) => each !== use)) {
      if (!onlyShows || mayDrop) other.isNeeded = true;
      else if (!isIdle) other.isShown = true;
    }
    if (!onlyShows) return undefined;
    if (isIdle) return [];
    return this.narrowest(
      links.map(([own, referring]) => {
        const output = this.placeOf(referring) ?? (isLeft ? undefined : this.placeOf(own));
        return output === undefined || !keyColumns.has(own.column.name)
          ? undefined
          : [{ column: own.column, values: [{ output, name: this.outputs[output]?.name }] }];
      }),
    );
  }

  private placeOf({ use, column }: Slot): number | undefined {
    const place = this.outputs.findIndex(({ slot }) => slot?.use === use && slot.column === column);
    return place < 0 ? undefined : place;
  }

  /** What a condition says of the accepted columns of a use. `asked` are the slots that this search has been through. */
  private bind(
    use: TableUse,
    condition: Condition,
    accepts: (column: Column) => boolean,
    asked: Set<Slot>,
  ): readonly Binding[] | undefined {
    const ofParts = (parts: readonly Condition[]): (readonly Binding[] | undefined)[] =>
      parts.map((part) => this.bind(use, part, accepts, asked));
    // Of two that seem alike, the later wins, since a tenant tends to come first.
    if ('all' in condition) return this.narrowest(ofParts(condition.all).reverse());
    if ('any' in condition) {
      const branches = ofParts(condition.any);
      return branches.includes(undefined) ? undefined : (branches as Binding[][]).flat();
    }
    if ('values' in condition) {
      const { slot, values } = condition;
      return slot.use === use && accepts(slot.column) ? [{ column: slot.column, values }] : undefined;
    }
    const [own, other] = linksOf(use, condition)[0] ?? [];
    if (!own || !other || !accepts(own.column) || asked.has(other)) return undefined;
    asked.add(own).add(other);
    const bound = this.bind(other.use, { all: other.use.conditions }, (column) => column === other.column, asked);
    return bound?.map(({ values }) => ({ column: own.column, values }));
  }

  private narrowest(candidates: readonly (readonly Binding[] | undefined)[]): readonly Binding[] | undefined {
    const scoreOne = ({ column, and }: Binding): number =>
      and ? 0.25 + Math.max(scoreOne({ column, values: [] }), scoreOne(and)) : this.catalogue.selectivityOf(column);
    const score = (bindings: readonly Binding[] | undefined): number =>
      bindings?.reduce((least, binding) => Math.min(least, scoreOne(binding)), Infinity) ?? -1;
    return candidates.reduce(
      (best, next) => (score(next) > score(best) || next?.length === 0 ? next : best),
      undefined,
    );
  }
}

/** The equalities that a condition requires between this use and another, with this use's side first. */
function linksOf(use: TableUse, condition: Condition): (readonly [own: Slot, other: Slot])[] {
  if ('all' in condition) return condition.all.flatMap((part) => linksOf(use, part));
  if (!('equal' in condition)) return [];
  const [some, other] = condition.equal;
  if ((some.use === use) === (other.use === use)) return [];
  return [some.use === use ? [some, other] : [other, some]];
}

function alwaysFinds({ column: { references } }: Slot, { use: { relation }, column }: Slot): boolean {
  return references?.relation === relation.id && references.column === column.name && !relation.hasRowSecurity;
}
