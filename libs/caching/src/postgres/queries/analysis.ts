import type { Node, RangeVar, SelectStmt, TypeName } from 'libpg-query';
import { type Catalogue, idOfRoutine } from '../catalogue/catalogue.js';
import { ANY_CAST } from '../catalogue/catalogue.sql.js';
import type { Relation } from '../catalogue/rows.js';
import { markId, type WhyWhole } from '../marks.js';
import type { Parser } from '../peers.js';
import { ConditionReader } from './conditions.js';
import {
  type Condition,
  type Item,
  namesOf,
  need,
  type Output,
  type Repeats,
  Scope,
  TableUse,
  usesOf,
} from './scope.js';
import { SelectReader, type TextAnalysis } from './select-reader.js';

/** PostgreSQL's own functions that read what no trigger watches: its catalogue, sequences, large objects, or any table. */
const READS_ELSEWHERE =
  /^(pg_(?!sleep|(try_)?advisory|typeof|column_size|size_|input_)|lo_|loread|has_|to_reg|txid_|ts_stat|ts_rewrite|enum_|(next|curr|set|last)val$)|_to_xml|_description$/;
const READS_CONNECTION = /^(current_(setting|schemas?|user)|(session|system)_user|row_security_active|inet_client_.*)$/;
const NAMES_CONNECTION = /USER|ROLE|SCHEMA/;
const COMPARISON = /^[<=>]{0,2}$/;
const WRITES: ReadonlySet<string> = new Set(['InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt']);
const READS_NOTHING: ReadonlySet<string> = new Set(['TransactionStmt', 'VariableSetStmt', 'LockStmt', 'NotifyStmt']);

/**
 * Walks the syntax trees of one query's text, and of the views and policies beneath it. It visits every node, so a table
 * or function in a place that nothing here knows of still counts, as a whole.
 */
export class Analysis implements TextAnalysis {
  readonly uses: TableUse[] = [];
  /** The marks that it has whatever its values. */
  readonly marks: Set<string> = new Set();
  /** Why nothing is certain about what it reads. */
  refusal: string | undefined;
  /** What makes its result depend on the connection. */
  scopedBy: string | undefined;
  isWrite: boolean = false;
  hasWindow: boolean = false;

  private readonly included: Set<Relation> = new Set();
  private readonly reused: Set<number> = new Set();

  constructor(
    private readonly catalogue: Catalogue,
    private readonly parse: Parser,
  ) {}

  /** Gives the columns of the result, where it is one SELECT and they are known. */
  readText(text: string): readonly Output[] | undefined {
    const seen = new Set<number>();
    for (const [, digits] of text.matchAll(/\$(\d+)/g))
      (seen.has(Number(digits)) ? this.reused : seen).add(Number(digits));
    if (this.catalogue.routines.has(ANY_CAST)) this.calls([ANY_CAST]);
    const statements = this.statementsOf(text);
    const [first] = statements;
    if (statements.length === 1 && first && 'SelectStmt' in first)
      return new SelectReader(this, first.SelectStmt, undefined, 'shown').read();
    for (const statement of statements) {
      const [type] = Object.keys(statement) as [string];
      if (type === 'VariableShowStmt') this.scopedBy ??= 'SHOW';
      else if (type === 'SelectStmt' || WRITES.has(type)) this.walk(statement, new Scope([]));
      else if (!READS_NOTHING.has(type)) this.refuse('It ran a statement that is no SELECT.');
    }
    return undefined;
  }

  /** For a SELECT all of whose rows and columns count. */
  readWhole(select: SelectStmt, scope: Scope): void {
    need(usesOf(new SelectReader(this, select, scope, 'counted').read() ?? []));
  }

  /** The uses that its columns refer to are needed, unless `mentions` is there to take them. */
  walk(tree: unknown, scope: Scope, mentions?: TableUse[]): void {
    if (typeof tree !== 'object' || tree === null) return;
    const node = tree as Node;
    if ('SelectStmt' in node) return this.readWhole(node.SelectStmt, scope);
    if ('RangeVar' in node) return need([this.open(node.RangeVar, scope, 'counted').use ?? []].flat());
    if ('ColumnRef' in node) {
      const name = namesOf(node.ColumnRef.fields).at(-1) ?? '';
      if (this.catalogue.routines.get(name)?.takesRow && !scope.resolve(node.ColumnRef)) this.calls([name]);
      const reached = scope.reach(node.ColumnRef);
      return mentions ? void mentions.push(...reached) : need(reached);
    }
    if ('FuncCall' in node) this.calls(namesOf(node.FuncCall.funcname));
    else if ('A_Expr' in node) this.calls(namesOf(node.A_Expr.name));
    else if ('SubLink' in node) this.calls(namesOf(node.SubLink.operName));
    else if ('A_Indirection' in node) this.mayCall(node.A_Indirection.indirection);
    else if ('SQLValueFunction' in node && NAMES_CONNECTION.test(node.SQLValueFunction.op ?? ''))
      this.scopedBy ??= 'its role or schema';
    for (const [type, child] of Object.entries(node) as [string, unknown][]) {
      this.hasWindow ||= type === 'over';
      if (type === 'typeName') this.mayCall((child as TypeName | undefined)?.names?.slice(-1));
      if (WRITES.has(type)) this.writes((child as { relation: RangeVar }).relation);
      this.walk(child, scope, mentions);
    }
  }

  /** For a name in a FROM clause. It gets a use only if it is certainly one table, with its own log. */
  open({ schemaname, relname = '', alias }: RangeVar, scope: Scope, repeats: Repeats): { item: Item; use?: TableUse } {
    const { catalogue } = this;
    const unknown: Item = { alias: alias?.aliasname ?? relname, outputs: undefined };
    if (!schemaname && scope.hasCte(relname)) return { item: unknown };
    const relations = catalogue.find(schemaname, relname);
    if (relations.length === 0) this.refuse(`It read "${relname}", which is new, temporary or PostgreSQL's own.`);
    const tables = relations.filter((relation) => this.include(relation));
    const [relation] = relations;
    const isSingle = relation !== undefined && relations.length === 1 && !alias?.colnames;
    const use =
      isSingle && tables[0] && catalogue.familyOf(relation).roots.size === 1
        ? new TableUse(relation, repeats)
        : undefined;
    if (use) this.uses.push(use);
    else for (const table of tables) this.readAll(table, 'ambiguous');
    if (!isSingle) return { item: unknown };
    const outputs = relation.columns.map((column) => ({ name: column.name, slot: use && { use, column } }));
    return { item: { ...unknown, schema: alias ? undefined : relation.schema, outputs }, ...(use && { use }) };
  }

  readAll(table: Relation, reason: WhyWhole): void {
    for (const root of this.catalogue.familyOf(table).roots)
      this.marks.add(markId.anyRow(root)).add(markId.why(root, reason));
  }

  conditionOf(node: Node | undefined, scope: Scope): Condition {
    return new ConditionReader(scope, this.catalogue.enums, this.reused).read(node);
  }

  writes(target?: RangeVar): void {
    const targets = target ? this.catalogue.find(target.schemaname, target.relname ?? '') : [];
    this.isWrite ||= targets.length === 0 || !targets.every((table) => this.catalogue.isExcepted(table));
  }

  refuse(reason: string): void {
    this.refusal ??= reason;
  }

  /** Adds its definition and what lies beneath it. Gives whether it has rows of its own that are watched. */
  private include(relation: Relation): boolean {
    const { catalogue } = this;
    if (relation.mayCast) this.refuseCast(relation.id);
    if (catalogue.isExcepted(relation)) return false;
    const isView = relation.kind === 'view';
    if (this.included.has(relation)) return !isView;
    this.included.add(relation);
    this.marks.add(markId.everyRow(relation.root));
    if (relation.hasRowSecurity) this.scopedBy ??= `the row-level security of ${relation.id}`;
    for (const query of relation.queries) this.walk(this.statementsOf(query), new Scope([]));
    const unwatched = isView
      ? undefined
      : catalogue.familyOf(relation).members.find((each) => !catalogue.isWatched(each) && !catalogue.isExcepted(each));
    if (unwatched) {
      const lack =
        unwatched.kind === 'table' ? 'which has no trigger' : `a ${unwatched.kind}, which no trigger can watch`;
      this.refuse(`It read ${unwatched.id}, ${lack}.`);
    }
    return !isView;
  }

  /** For names that seldom mean a function. */
  private mayCall(names: readonly Node[] | undefined): void {
    for (const name of namesOf(names)) if (name && this.catalogue.routines.has(name)) this.calls([name]);
  }

  private calls(names: readonly (string | undefined)[]): void {
    const [name = '', schema = 'pg_catalog'] = names.toReversed();
    const routine = this.catalogue.routines.get(name);
    // What seems to be PostgreSQL's own may be newer than the catalogue.
    if (routine || !COMPARISON.test(name)) this.marks.add(markId.everyRow(idOfRoutine(name)));
    if (routine ? routine.mayRead : schema !== 'pg_catalog' || READS_ELSEWHERE.test(name))
      this.refuse(`It called ${name}, which may read tables. If it does not, declare it IMMUTABLE or use untracked.`);
    if (routine?.mayCast) this.refuseCast(name);
    if (READS_CONNECTION.test(name)) this.scopedBy ??= name;
  }

  private refuseCast(name: string): void {
    this.refuse(`It used ${name}, whose types have a cast that may read tables. If it does not, declare it IMMUTABLE.`);
  }

  private statementsOf(text: string): Node[] {
    return (this.parse(text).stmts ?? []).flatMap(({ stmt }) => stmt ?? []);
  }
}
