import type { Chance } from '../../../simulation/chance.js';
import { type Column, fullName, type Kind, literal, quote, type Schema, type Table } from './schema.js';
import { CASTS, ValueWriter } from './values.js';

/** An entry of a FROM clause. */
interface Item {
  readonly alias: string;
  readonly table: Table;
}

interface Reference {
  readonly sql: string;
  readonly column: Column;
}

interface Select {
  readonly sql: string;
  readonly columns: readonly Column[];
}

/** Writes one query whose rows are determined, in whatever order they come. PostgreSQL refuses some, as ambiguous. */
export class QueryWriter extends ValueWriter {
  private aliases = 0;
  private ctes: readonly Table[] = [];

  constructor(
    chance: Chance,
    schema: Schema,
    hasParameters = true,
    /** How many levels of subqueries it may have. Shallow ones have rows more often. */
    private readonly depth = chance.pick([0, 0, 1, 1, 2]),
  ) {
    super(chance, schema, hasParameters);
  }

  write(): Select {
    return this.select(this.depth);
  }

  /** `outer` are the items of the queries around it, and `kinds` those that its columns must have. */
  private select(depth: number, outer: readonly Item[] = [], kinds?: readonly Kind[]): Select {
    const { chance } = this;
    if (depth > 0 && chance.happens(0.1)) return this.withCte(depth - 1, outer, kinds);
    if (depth === 0 || chance.happens(0.93)) return this.plainSelect(depth, outer, kinds);
    kinds ??= ['key', 'number'];
    const [left, right] = [this.select(depth - 1, outer, kinds), this.select(depth - 1, outer, kinds)];
    const operator = chance.pick(['UNION', 'UNION ALL', 'EXCEPT', 'EXCEPT ALL', 'INTERSECT']);
    return { sql: `(${left.sql}) ${operator} (${right.sql})`, columns: left.columns };
  }

  private withCte(depth: number, outer: readonly Item[], kinds?: readonly Kind[]): Select {
    const { chance, ctes } = this;
    const table = chance.pick(this.schema.tables);
    const name = chance.happens(0.5) ? table.name : `cte${this.aliases++}`;
    const names = table.columns.map((column) => quote(column.name));
    const casts = table.columns.map(({ kind }, at) => `x.${names[at]}::${CASTS[this.schema.types[kind]]}`);
    const start = `SELECT ${casts} FROM ${fullName(table)} x`;
    const isRecursive = chance.happens(0.3);
    const ownKinds = table.columns.map(({ kind }) => kind);
    const body = isRecursive
      ? `${start} WHERE ${this.binding([{ alias: 'x', table }])}
         UNION ${start} JOIN ${quote(name)} y ON x.${names[0]} = y.${names[1]}`
      : this.select(depth, outer, ownKinds).sql;
    this.ctes = [...ctes, { name, columns: table.columns }];
    const { sql, columns } = this.plainSelect(depth, outer, kinds);
    this.ctes = ctes;
    return { sql: `WITH ${isRecursive ? 'RECURSIVE ' : ''}${quote(name)} (${names}) AS (${body}) ${sql}`, columns };
  }

  private plainSelect(depth: number, outer: readonly Item[], kinds?: readonly Kind[]): Select {
    const { chance } = this;
    const { sql: from, items, links, merged, order } = this.from(depth, outer, chance.pick([0, 1, 1, 1, 2, 2, 3]));
    const visible = [...items, ...outer.filter(({ alias }) => !items.some((item) => item.alias === alias))];
    const conditions = [
      ...(chance.happens(0.4) ? [this.binding(items.slice(0, 1))] : []),
      ...merged.filter(() => chance.happens(0.5)).map((column) => this.binding(items, column)),
      ...(chance.happens(0.08) ? this.pair(chance.pick(items)) : []),
      ...(outer.length > 0 && chance.happens(0.6)
        ? [`${this.column(items, 'key').sql} = ${this.column(outer, 'key').sql}`]
        : []),
      ...(chance.happens(0.3) ? [this.condition(depth, visible)] : []),
    ];
    const body = `FROM ${from}${conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : ''}`;
    const any = (kind?: Kind) => this.column(chance.pick([items, items, items.slice(0, 1), visible]), kind);
    const shown = kinds?.map(any) ?? [any('key'), any(), ...links.filter(() => chance.happens(0.7))];
    const targets = shown.map(({ sql }) => sql);
    const columns = shown.map(({ column }, at) => {
      const isTaken = shown.slice(0, at).some((other) => other.column.name === column.name);
      return isTaken || chance.happens(0.1) ? { ...column, name: `c${at}` } : column;
    });
    const list = () => targets.map((sql, at) => (columns[at] === shown[at]!.column ? sql : `${sql} AS c${at}`));
    const extra = (sql: string) => {
      if (kinds) return '';
      columns.push({ name: 'extra', kind: 'number' });
      return `, ${sql} AS extra`;
    };
    const count = () => 1 + chance.below(3);
    const sortKey = () => chance.pick([any().sql, '2', quote(chance.pick(columns).name), order[0]!]);
    const cut = () => `ORDER BY ${sortKey()} FETCH FIRST ${count()} ROWS WITH TIES`;
    const isTop = !kinds && depth === this.depth;
    const sql = chance.weigh<string>([
      [20, () => `${list()} ${body}`],
      [8, () => `DISTINCT ${list()} ${body}`],
      [2, () => `DISTINCT ON (${targets[0]}) ${list()} ${body} ORDER BY ${[targets[0], ...order]}`],
      [14, () => `${list()} ${body} ${cut()}`],
      [8, () => `${list()} ${body} ORDER BY ${order} LIMIT ${count()} OFFSET ${chance.below(3)}`],
      [8, () => `${list()} ${body} ORDER BY ${targets} ${chance.pick(['LIMIT', 'OFFSET'])} ${count()}`],
      [
        6,
        () => `${list()}${extra('count(*)')} ${body} GROUP BY ${chance.happens(0.3) ? `ROLLUP (${targets})` : targets}`,
      ],
      [2, () => `${list()} ${body} GROUP BY ${targets} HAVING count(*) > 1`],
      [
        6,
        () =>
          `${list()}${extra(`${chance.pick(['count(*)', 'rank()'])} OVER (${chance.pick(['', `ORDER BY ${any().sql}`])})`)} ${body} ${chance.pick(['', cut()])}`,
      ],
      [
        depth && 5,
        () => `${list()}${extra(`(SELECT count(*) FROM (${this.select(depth - 1, visible).sql}) z)`)} ${body}`,
      ],
      [3, () => `${list()}${extra(`length(to_json(${quote(chance.pick(items).alias)})::text)`)} ${body}`],
      [isTop ? 6 : 0, () => `${chance.pick(['*', `${quote(chance.pick(items).alias)}.*`, targets.join()])} ${body}`],
      [isTop ? 6 : 0, () => `count(${chance.pick(['*', any().sql, `DISTINCT ${any().sql}`])}) ${body}`],
    ]);
    return { sql: `SELECT ${sql}`, columns };
  }

  /** `links` are the columns that its joins go by, and `order` puts its rows in one order. */
  private from(depth: number, outer: readonly Item[], joins: number) {
    const { chance } = this;
    const first = this.item(depth, outer, []);
    const [items, links, order] = [[first.item], [] as Reference[], orderOf(first.item)];
    const merged: Reference[] = [];
    let { sql } = first;
    while (joins-- > 0) {
      const type = chance.pick(['LEFT', 'LEFT', 'LEFT', 'LEFT', 'INNER', 'INNER', 'INNER', 'RIGHT', 'FULL']);
      const foreign = items.flatMap((item) =>
        item.table.columns.flatMap((each) => (each.references ? reference(item, each) : [])),
      );
      const referring = foreign.length > 0 && chance.happens(0.5) ? chance.pick(foreign) : this.column(items, 'key');
      const lateral = /LEFT|INNER/.test(type) ? items : [];
      if (chance.happens(0.1)) {
        const nested = this.from(0, outer, 1);
        sql += ` ${type} JOIN (${nested.sql}) ON ${referring.sql} = ${this.column(nested.items, 'key').sql}`;
        items.push(...nested.items);
        order.push(...nested.order);
        continue;
      }
      const { sql: right, item } = this.item(depth, outer, lateral, referring.column.references);
      const own = chance.happens(referring.column.references ? 0.85 : 0.35)
        ? reference(item, item.table.columns[0]!)
        : this.column([item], 'key');
      const link = chance.happens(0.5) ? `${own.sql} = ${referring.sql}` : `${referring.sql} = ${own.sql}`;
      items.push(item);
      const [joined, isLinked] = chance.weigh<[string, boolean]>([
        [60, () => [`${type} JOIN ${right} ON ${link}`, true]],
        [18, () => [`${type} JOIN ${right} ON ${link} AND ${this.condition(depth, items)}`, true]],
        [5, () => [`${type} JOIN ${right} ON ${link} OR ${this.binding(items)}`, false]],
        [5, () => [`${type} JOIN ${right} ON ${chance.happens(0.6) ? 'true' : this.binding(items)}`, false]],
        [12, () => [`${type} JOIN ${right} USING (${quote(own.column.name)})`, false]],
        [3, () => [`NATURAL ${type} JOIN ${right}`, false]],
      ]);
      sql += ` ${joined}`;
      if (joined.endsWith(` USING (${quote(own.column.name)})`)) merged.push({ ...own, sql: quote(own.column.name) });
      links.push(chance.happens(0.75) ? referring : own);
      const isSingle = isLinked && lateral === items && item.table.hasUniqueId && own.column === item.table.columns[0];
      if (!isSingle) order.push(...orderOf(item));
    }
    return { sql, items, links, merged, order };
  }

  private item(depth: number, outer: readonly Item[], lateral: readonly Item[], wanted?: Table) {
    const { chance, schema } = this;
    // An inner alias may hide an outer one.
    const alias = outer.length > 0 && chance.happens(0.1) ? chance.pick(outer).alias : `t${this.aliases++}`;
    if (depth > 0 && chance.happens(0.22)) {
      const isLateral = lateral.length > 0 && chance.happens(0.6);
      const { sql, columns } = this.select(depth - 1, isLateral ? [...lateral, ...outer] : outer);
      const item: Item = { alias, table: { name: alias, columns } };
      return { sql: `${isLateral ? 'LATERAL ' : ''}(${sql}) ${alias}`, item };
    }
    const table = chance.weigh<Table>([
      [wanted ? 30 : 0, () => wanted!],
      [10, () => chance.pick(schema.tables)],
      [this.ctes.length * 10, () => chance.pick(this.ctes)],
      [schema.views.length / 3, () => chance.pick(schema.views)],
    ]);
    const isHidden = [...this.ctes, ...schema.tables].some((other) => other !== table && other.name === table.name);
    if (chance.happens(0.5)) return { sql: `${fullName(table)} ${alias}`, item: { alias, table } };
    // The bare name may mean another table, whose ID may not be unique.
    const item: Item = { alias, table: isHidden ? { ...table, hasUniqueId: false } : table };
    const isSafe = !isHidden || this.sharesColumns(table);
    return {
      sql: `${chance.happens(0.05) ? 'ONLY ' : ''}${isSafe ? quote(table.name) : fullName(table)} ${alias}`,
      item,
    };
  }

  private sharesColumns(table: Table): boolean {
    const names = ({ columns }: Table) => columns.map(({ name }) => name).join();
    return [...this.ctes, ...this.schema.tables].every(
      (other) => other.name !== table.name || names(other) === names(table),
    );
  }

  private condition(depth: number, items: readonly Item[]): string {
    const { chance } = this;
    const part = () => this.condition(depth, items);
    const not = () => chance.pick(['', 'NOT ']);
    const key = () => this.column(items, 'key').sql;
    return chance.weigh<string>([
      [10, () => this.binding(items)],
      [3, () => `${key()} = ${key()}`],
      [4, () => `(${part()} OR ${part()})`],
      [2, () => `(${part()} AND ${part()})`],
      [2, () => `NOT (${part()})`],
      [3, () => `${this.column(items).sql} IS ${not()}NULL`],
      [
        2,
        () => `${key()} ${chance.pick(['<>', '>', 'IS DISTINCT FROM', 'IS NOT DISTINCT FROM'])} ${this.value('key')}`,
      ],
      [1, () => `${key()} NOT IN (${this.value('key')})`],
      [1, () => `${key()} ${chance.pick(['= ALL', '<> ANY'])} (ARRAY[${this.cast('key')}])`],
      [depth && 3, () => `${not()}EXISTS (${this.select(depth - 1, items).sql})`],
      [depth && 2, () => `${key()} ${not()}IN (${this.select(depth - 1, items, ['key']).sql})`],
    ]);
  }

  /** Binds two columns that an index may have together. */
  private pair(item: Item): string[] {
    const { columns } = item.table;
    return [columns[1], columns[2 + this.chance.below(2)]].flatMap((column) =>
      column ? this.binding([item], reference(item, column)) : [],
    );
  }

  private binding(items: readonly Item[], bound?: Reference): string {
    const { chance, schema } = this;
    const { sql, column } = bound ?? this.column(items, chance.happens(0.8) ? 'key' : undefined);
    const { kind } = column;
    const [cast, value] = [CASTS[schema.types[kind]], () => this.value(kind)];
    const list = () => literal(`{${JSON.stringify(schema.value(kind))}}`);
    return chance.weigh<string>([
      [8, () => `${sql} = ${value()}`],
      [2, () => `${value()} = ${sql}`],
      [6, () => `${sql} IN (${value()}, ${value()}, ${chance.happens(0.2) ? 'NULL' : value()})`],
      [2, () => `${sql} = ANY (ARRAY[${value()}, ${value()}]::${cast}[])`],
      [0.5, () => `${sql} = ANY (${chance.pick([list(), `ARRAY[${list()}::${cast}[]]`])})`],
      [
        this.hasParameters ? 3 : 0,
        () => `${sql} = ANY ($${this.values.push([this.spelling(kind), this.spelling(kind)])})`,
      ],
    ]);
  }

  private column(items: readonly Item[], kind?: Kind): Reference {
    const all = items.flatMap((item) => item.table.columns.map((column) => reference(item, column)));
    const fitting = all.filter(({ column }) => !kind || column.kind === kind);
    if (fitting.length === 0) return { sql: this.cast(kind!), column: { name: 'constant', kind: kind! } };
    const picked = this.chance.pick(fitting);
    const isAlone = all.filter(({ column }) => column.name === picked.column.name).length === 1;
    return this.chance.happens(isAlone ? 0.3 : 0.02) ? { ...picked, sql: quote(picked.column.name) } : picked;
  }
}

function reference({ alias }: Item, column: Column): Reference {
  return { sql: `${alias}.${quote(column.name)}`, column };
}

function orderOf(item: Item): string[] {
  const { columns, hasUniqueId } = item.table;
  return columns.slice(0, hasUniqueId ? 1 : undefined).map((column) => reference(item, column).sql);
}
