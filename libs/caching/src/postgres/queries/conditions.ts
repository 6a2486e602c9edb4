import type { A_Expr, Node, TypeName } from 'libpg-query';
import type { KeyType } from '../marks.js';
import { namesOf, type Scope, type Slot } from './scope.js';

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

export const TRUE: Condition = { all: [] };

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
      return arg && this.keepsValue(typeName, type) ? this.valuesOf(arg, type, isList) : undefined;
    }
    if (!('A_Const' in node) || isList) return undefined;
    const { isnull, ival, fval, sval } = node.A_Const;
    if (isnull) return [];
    // What a backslash means depends on a setting of the connection.
    if (sval) return sval.sval?.includes('\\') ? undefined : [{ literal: sval.sval ?? '' }];
    return type === 'integer' && (ival ?? fval) ? [{ literal: String(fval?.fval ?? ival?.ival ?? 0) }] : undefined;
  }

  /** A cast to `varchar(3)` does not, nor does one from a number to text. */
  private keepsValue({ names, typmods }: TypeName, type: KeyType): boolean {
    const name = namesOf(names).at(-1);
    return !typmods && (CASTS.get(name) ?? (this.enums.has(name) ? 'text' : undefined)) === type;
  }
}

/** Equal values have the same spelling only in columns of the same type. */
export function equality(some: Slot | undefined, other: Slot | undefined): Condition {
  return some?.column.type && some.column.type === other?.column.type ? { equal: [some, other] } : TRUE;
}
