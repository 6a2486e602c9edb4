import type { A_Expr, Node, TypeName } from 'libpg-query';
import type { KeyType } from '../marks.js';
import { type Condition, namesOf, type Scope, type Slot, type TableUse, type Value } from './scope.js';

const TRUE: Condition = { all: [] };

const CASTS: ReadonlyMap<string | undefined, KeyType> = new Map([
  ['int2', 'integer'],
  ['int4', 'integer'],
  ['int8', 'integer'],
  ['uuid', 'uuid'],
  ['text', 'text'],
  ['varchar', 'text'],
]);

/** Reads the expressions of one level of a query. */
export class ConditionReader {
  constructor(
    private readonly scope: Scope,
    private readonly enums: ReadonlySet<string | undefined>,
    /** The numbers of the parameters that the text has more than once. */
    private readonly reused: ReadonlySet<number | undefined>,
  ) {}

  read(node: Node | undefined): Condition {
    if (node && 'A_Expr' in node) return this.comparison(node.A_Expr);
    if (!node || !('BoolExpr' in node) || node.BoolExpr.boolop === 'NOT_EXPR') return TRUE;
    const parts = (node.BoolExpr.args ?? []).map((part) => this.read(part));
    return node.BoolExpr.boolop === 'AND_EXPR' ? { all: parts } : { any: parts };
  }

  private comparison({ kind, name, lexpr, rexpr }: A_Expr): Condition {
    if (namesOf(name).join() !== '=' || !lexpr || !rexpr) return TRUE;
    if (kind === 'AEXPR_IN' && 'List' in rexpr) return this.binding(lexpr, rexpr.List.items ?? [], false) ?? TRUE;
    if (kind === 'AEXPR_OP_ANY') return this.binding(lexpr, [rexpr], true) ?? TRUE;
    if (kind !== 'AEXPR_OP') return TRUE;
    const [left, right] = [this.slotOf(lexpr), this.slotOf(rexpr)];
    if (left && right) return equality(left, right);
    return this.binding(lexpr, [rexpr], false) ?? this.binding(rexpr, [lexpr], false) ?? TRUE;
  }

  private binding(column: Node, nodes: readonly Node[], isList: boolean): Condition | undefined {
    const slot = this.slotOf(column);
    const values = slot?.column.type && this.valuesOfAll(nodes, slot.column.type, isList);
    return values ? { slot, values } : undefined;
  }

  private slotOf(node: Node): Slot | undefined {
    return 'ColumnRef' in node ? this.scope.resolve(node.ColumnRef)?.slot : undefined;
  }

  private valuesOfAll(nodes: readonly Node[], type: KeyType, isList: boolean): Value[] | undefined {
    const values = nodes.map((node) => this.valuesOf(node, type, isList));
    return values.includes(undefined) ? undefined : (values as Value[][]).flat();
  }

  private valuesOf(node: Node, type: KeyType, isList: boolean): Value[] | undefined {
    if ('ParamRef' in node) return [{ parameter: (node.ParamRef.number as number) - 1, isList }];
    if ('A_ArrayExpr' in node) return this.valuesOfAll(node.A_ArrayExpr.elements ?? [], type, false);
    if ('TypeCast' in node) {
      const { arg, typeName = {} } = node.TypeCast;
      // It may have got another type elsewhere: as an integer, '007' becomes the text '7'.
      if (!arg || (type === 'text' && 'ParamRef' in arg && this.reused.has(arg.ParamRef.number))) return undefined;
      return this.keepsValue(typeName, type, isList) ? this.valuesOf(arg, type, isList) : undefined;
    }
    if (!('A_Const' in node) || isList) return undefined;
    const { isnull, ival, fval, sval } = node.A_Const;
    if (isnull) return [];
    // What a backslash means depends on a setting of the connection.
    if (sval) return sval.sval?.includes('\\') ? undefined : [{ literal: sval.sval ?? '' }];
    return type === 'integer' && (ival ?? fval) ? [{ literal: String(fval?.fval ?? ival?.ival ?? 0) }] : undefined;
  }

  /** A cast to `varchar(3)` does not, nor does one from a number to text. */
  private keepsValue({ names, typmods, arrayBounds }: TypeName, type: KeyType, isList: boolean): boolean {
    const name = namesOf(names).at(-1);
    if (typmods || (arrayBounds !== undefined) !== isList) return false;
    return (CASTS.get(name) ?? (this.enums.has(name) ? 'text' : undefined)) === type;
  }
}

/** Gives each part of a condition to those of the uses that it speaks of. */
export function restrict(uses: readonly TableUse[], condition: Condition): void {
  if ('all' in condition) return condition.all.forEach((part) => restrict(uses, part));
  for (const use of new Set(subjectsOf(condition))) if (uses.includes(use)) use.conditions.push(condition);
}

function subjectsOf(condition: Condition): TableUse[] {
  if ('slot' in condition) return [condition.slot.use];
  if ('equal' in condition) return condition.equal.map(({ use }) => use);
  return ('all' in condition ? condition.all : condition.any.slice(0, 1)).flatMap(subjectsOf);
}

/** Equal values have the same spelling only in columns of the same type. */
export function equality(some: Slot | undefined, other: Slot | undefined): Condition {
  return some?.column.type && some.column.type === other?.column.type ? { equal: [some, other] } : TRUE;
}
