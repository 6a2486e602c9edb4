import type { JoinExpr, Node, RangeVar, ResTarget, SelectStmt, WithClause } from 'libpg-query';
import { equality, restrict } from './conditions.js';
import {
  type Condition,
  type Item,
  namesOf,
  need,
  type Output,
  type Repeats,
  Scope,
  type TableUse,
  usesOf,
} from './scope.js';

/** What a SELECT needs of the analysis of its text. */
export interface TextAnalysis {
  open(name: RangeVar, scope: Scope, repeats: Repeats): { item: Item; use?: TableUse };
  walk(tree: unknown, scope: Scope, mentions?: TableUse[]): void;
  readWhole(select: SelectStmt, scope: Scope): void;
  conditionOf(node: Node | undefined, scope: Scope): Condition;
  writes(): void;
  refuse(reason: string): void;
}

/** A part of a FROM clause. `uses` are the tables that stand in it directly, and not in a subquery. */
interface From {
  readonly items: readonly Item[];
  readonly uses: readonly TableUse[];
}

const UNKNOWN: Item = { alias: undefined, outputs: undefined };

/** Reads one SELECT: which tables it uses, what restricts each, and what its columns are for. */
export class SelectReader {
  private readonly base: Scope;
  private readonly repeats: Repeats;
  /** Whether each row of its FROM clause is a row of its result. */
  private readonly isPlain: boolean;

  /** `around` says what the query around it does with a repeated row. */
  constructor(
    private readonly analysis: TextAnalysis,
    private readonly select: SelectStmt,
    outer: Scope | undefined,
    around: Repeats,
  ) {
    this.base = this.readCtes(select.withClause, outer);
    this.isPlain = !(select.distinctClause ?? select.groupClause ?? select.havingClause);
    this.repeats = repeatsIn(select, around);
  }

  /** Gives its columns, if they are known. The caller decides what those with a slot are needed for. */
  read(): readonly Output[] | undefined {
    const { analysis } = this;
    const {
      larg,
      rarg,
      fromClause = [],
      targetList = [],
      sortClause = [],
      withClause: _,
      lockingClause,
      ...rest
    } = this.select;
    if (rest.intoClause) analysis.writes();
    if (lockingClause?.some((node) => 'LockingClause' in node && node.LockingClause.waitPolicy === 'LockWaitSkip'))
      analysis.refuse('It skips locked rows, and no trigger tells of locks.');
    if (larg && rarg) for (const side of [larg, rarg]) analysis.readWhole(side, this.base);
    let from: From = { items: larg ? [UNKNOWN] : [], uses: [] };
    for (const node of fromClause) from = joined(from, this.readFrom(node, from.items));
    const scope = new Scope(from.items, this.base);
    restrict(from.uses, analysis.conditionOf(rest.whereClause, scope));
    analysis.walk(rest, scope);
    const lists = targetList.map((node) => this.readTarget((node as { ResTarget: ResTarget }).ResTarget, scope));
    const known = lists.flatMap((list) => list ?? []);
    const outputs = larg || rest.valuesLists || lists.includes(undefined) ? undefined : known;
    if (!outputs || !this.isPlain) need(usesOf(known));
    for (const node of sortClause) this.readSortKey(node, known, scope);
    return outputs;
  }

  private readCtes({ ctes = [], recursive }: WithClause = {}, outer: Scope | undefined): Scope {
    const definitions = ctes.flatMap((node) => ('CommonTableExpr' in node ? node.CommonTableExpr : []));
    const names = definitions.map(({ ctename }) => ctename as string);
    for (const [at, { ctequery }] of definitions.entries())
      this.analysis.walk(ctequery, new Scope([], outer, recursive ? names : names.slice(0, at)));
    return new Scope([], outer, names);
  }

  /** `preceding` are what LATERAL can see. */
  private readFrom(node: Node, preceding: readonly Item[]): From {
    const { analysis, base } = this;
    if ('JoinExpr' in node) return this.readJoin(node.JoinExpr, preceding);
    if ('RangeVar' in node) {
      const { item, use } = analysis.open(node.RangeVar, base, this.repeats);
      return { items: [item], uses: use ? [use] : [] };
    }
    if ('RangeSubselect' in node) {
      const { subquery, lateral, alias } = node.RangeSubselect;
      const select = (subquery as { SelectStmt: SelectStmt }).SelectStmt;
      const around = this.repeats === 'dropped' ? 'dropped' : 'counted';
      const outputs = new SelectReader(analysis, select, new Scope(lateral ? preceding : [], base), around).read();
      if (alias?.colnames) need(usesOf(outputs ?? []));
      return { items: [{ alias: alias?.aliasname, outputs: alias?.colnames ? undefined : outputs }], uses: [] };
    }
    analysis.walk(node, new Scope(preceding, base));
    return { items: [{ alias: nameOfOther(node), outputs: undefined }], uses: [] };
  }

  /** An outer join's ON restricts only its nullable side, and a full join's neither. */
  private readJoin(join: JoinExpr, preceding: readonly Item[]): From {
    const { jointype, quals, usingClause, isNatural, alias, join_using_alias: usingAlias } = join;
    const left = this.readFrom(join.larg as Node, preceding);
    const right = this.readFrom(join.rarg as Node, [...preceding, ...left.items]);
    const both = joined(left, right);
    const scope = new Scope(both.items, this.base);
    const slotIn = ({ items }: From, name: string = ''): Output['slot'] => new Scope(items).findColumn(name)?.slot;
    const pairs = namesOf(usingClause).map((name) => ({
      name,
      same: equality(slotIn(left, name), slotIn(right, name)),
    }));
    const on = usingClause ? { all: pairs.map(({ same }) => same) } : this.analysis.conditionOf(quals, scope);
    const [isInner, isLeft] = [jointype === 'JOIN_INNER', jointype === 'JOIN_LEFT'];
    if (isInner || jointype === 'JOIN_RIGHT') restrict(left.uses, on);
    if (isInner || isLeft) restrict(right.uses, on);

    const alone = (isInner || isLeft) && 'RangeVar' in (join.rarg as Node) ? right.uses[0] : undefined;
    const mentions: TableUse[] = [];
    if (alone) alone.join = { isLeft, on, mentions };
    this.analysis.walk(quals, scope, alone && mentions);
    if (!usingClause && !isNatural && !alias) return both;
    need(usesOf(both.items.flatMap(({ outputs }) => outputs ?? [])));
    const side = isInner || isLeft ? 0 : jointype === 'JOIN_RIGHT' ? 1 : undefined;
    const outputs = pairs.map(({ name, same }) => ({
      name,
      slot: 'equal' in same && side !== undefined ? same.equal[side] : undefined,
    }));
    const merged: Item = { alias: usingAlias?.aliasname, outputs, merges: true };
    return {
      items: alias ? [{ alias: alias.aliasname, outputs: undefined }] : [...both.items, merged],
      uses: both.uses,
    };
  }

  private readTarget({ name, val }: ResTarget, scope: Scope): readonly Output[] | undefined {
    const reference = val && 'ColumnRef' in val ? val.ColumnRef : undefined;
    // A column of a query around this one is passed on only if this one has a row, so it counts as an expression.
    const own = new Scope(scope.items);
    const column = reference && own.resolve(reference);
    const outputs = column ? [{ ...column, name: name ?? column.name }] : reference && own.expand(reference);
    if (outputs) return outputs;
    this.analysis.walk(val, scope);
    // A star may also stand behind an expression, as in `(f()).*`.
    const parts = reference?.fields ?? (val && 'A_Indirection' in val ? val.A_Indirection.indirection : undefined);
    return parts?.some((part) => 'A_Star' in part) ? undefined : [{ name: name ?? namesOf(reference?.fields).at(-1) }];
  }

  /** A bare name or a number means a column of the result. */
  private readSortKey(node: Node, outputs: readonly Output[], scope: Scope): void {
    const key = 'SortBy' in node ? node.SortBy.node : undefined;
    const [name, ...more] = key && 'ColumnRef' in key ? namesOf(key.ColumnRef.fields) : [];
    const place = key && 'A_Const' in key ? key.A_Const.ival?.ival : undefined;
    const meant = outputs.filter(
      (output, at) => at + 1 === place || (name && more.length === 0 && output.name === name),
    );
    if (meant.length > 0) need(usesOf(meant));
    else this.analysis.walk(node, scope);
  }
}

function joined(left: From, right: From): From {
  return { items: [...left.items, ...right.items], uses: [...left.uses, ...right.uses] };
}

/** Of a function or a sample of a table. */
function nameOfOther(node: Node): string | undefined {
  if ('RangeTableSample' in node) return nameOfOther(node.RangeTableSample.relation as Node);
  const { alias, relname, functions } = Object.values(node)[0] as {
    alias?: { aliasname?: string };
    relname?: string;
    functions?: Node[];
  };
  const call = functions?.[0] && 'List' in functions[0] ? functions[0].List.items?.[0] : undefined;
  return (
    alias?.aliasname ?? relname ?? (call && 'FuncCall' in call ? namesOf(call.FuncCall.funcname).at(-1) : undefined)
  );
}

function repeatsIn(select: SelectStmt, around: Repeats): Repeats {
  const {
    targetList = [],
    sortClause = [],
    distinctClause,
    groupClause,
    havingClause,
    limitCount,
    limitOffset,
  } = select;
  if (groupClause ?? havingClause) return 'counted';
  const values = [
    ...targetList.map((node) => ('ResTarget' in node ? node.ResTarget.val : undefined)),
    ...sortClause.map((node) => ('SortBy' in node ? node.SortBy.node : undefined)),
  ];
  const areColumns = values.every((value) => value && 'ColumnRef' in value);
  // DISTINCT has one empty entry, and DISTINCT ON its expressions.
  if (distinctClause) return areColumns && Object.keys(distinctClause[0] ?? {}).length === 0 ? 'dropped' : 'counted';
  if (values.length > 0 && values.every((value) => value && 'FuncCall' in value && value.FuncCall.agg_distinct))
    return 'dropped';
  if (limitOffset) return 'counted';
  return around === 'dropped' && (limitCount || !areColumns) ? 'counted' : around;
}
