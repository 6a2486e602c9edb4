import type { Chance } from '../../../simulation/chance.js';

/** Columns of one kind have one type, so any two can be compared. Each kind has few values, so rows often meet. */
export type Kind = 'key' | 'label' | 'number';
export type Type = 'int' | 'uuid' | 'text' | 'enum';
export const VALUES = 7;

export interface Column {
  readonly name: string;
  readonly kind: Kind;
  readonly references?: Table;
  readonly isNotNull?: boolean;
}

/** Anything that can stand in a FROM clause. The first column of a table is its ID. */
export interface Table {
  readonly schema?: string;
  readonly name: string;
  readonly columns: readonly Column[];
  readonly hasUniqueId?: boolean;
}

const TEXTS = ['a', 'A', 'a ', "it's", '', 'ü\\ 😀', '7'];
const INTEGERS = ['0', '1', '2', '-3', '4', '10', '32767'];
const SQL_TYPES = {
  int: ['int', 'bigint', 'smallint', 'public.whole'],
  uuid: ['uuid'],
  text: ['text', 'varchar(9)'],
  enum: ['public.mood'],
};
const OTHER = 'Other "one"';

export const quote = (name: string) => `"${name.replaceAll('"', '""')}"`;
export const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;
export const fullName = ({ schema, name }: Table) => (schema ? `${quote(schema)}.` : '') + quote(name);

export class Schema {
  readonly tables: Table[] = [];
  readonly views: Table[] = [];
  readonly types: Record<Kind, Type>;
  readonly searchPath: string;
  readonly statements = [
    `CREATE SCHEMA ${quote(OTHER)}`,
    'CREATE DOMAIN whole AS int',
    `CREATE TYPE mood AS ENUM (${TEXTS.map(literal)})`,
  ];

  private readonly names: string[];

  constructor(private readonly chance: Chance) {
    this.types = {
      key: chance.pick(['int', 'int', 'uuid', 'text'] as const),
      label: chance.pick(['int', 'uuid', 'text', 'enum'] as const),
      number: 'int',
    };
    this.searchPath = chance.pick([`public, ${quote(OTHER)}`, `${quote(OTHER)}, public`]);
    const isOdd = chance.happens(0.4);
    this.names = isOdd ? ['I d', "a'=b", 'ü:*"', 'select', '%20'] : ['id', 'r', 's', 'label', 'n'];
    for (const name of isOdd ? ['T', 't', 'a.b', 'order', 'é ?"'] : ['a', 'b', 'c', 'd', 'e'])
      this.addTable(chance.happens(0.2) ? OTHER : 'public', name);
    const twin = chance.pick(this.tables.slice(0, 5));
    if (chance.happens(0.4)) this.addTable(twin.schema === OTHER ? 'public' : OTHER, twin.name);
  }

  /** As PostgreSQL prints it. */
  value(kind: Kind, at = this.chance.below(VALUES)): string {
    const type = this.types[kind];
    if (type === 'uuid') return `abcdef0${at}-0000-4000-8000-00000000000a`;
    return (type === 'int' ? INTEGERS : TEXTS)[at]!;
  }

  private addTable(schema: string, name: string) {
    const { chance, names, statements } = this;
    const shape = chance.pick(['plain', 'plain', 'plain', 'plain', 'plain', 'partitioned', 'inherited']);
    const targets = this.tables.filter((table) => table.hasUniqueId && !table.name.includes('part'));
    const referring = (name: string): Column =>
      targets.length > 0 && chance.happens(0.7)
        ? { name, kind: 'key', references: chance.pick(targets), isNotNull: chance.happens(0.5) }
        : { name, kind: 'key' };
    const columns: Column[] = [
      { name: names[0]!, kind: 'key', isNotNull: true },
      referring(names[1]!),
      referring(chance.happens(0.5) ? names[2]! : `to ${name}`),
      { name: names[3]!, kind: 'label' },
      { name: chance.happens(0.5) ? names[4]! : `of ${name}`, kind: 'number' },
    ];
    const table = { schema, name, columns, hasUniqueId: shape !== 'inherited' };
    const [sql, id] = [fullName(table), quote(names[0]!)];
    const definitions = columns.map(
      ({ name, kind, isNotNull }) =>
        `${quote(name)} ${chance.pick(SQL_TYPES[this.types[kind]])}${isNotNull ? ' NOT NULL' : ''}`,
    );
    const partitioning = shape === 'partitioned' ? ` PARTITION BY LIST (${id})` : '';
    statements.push(`CREATE TABLE ${sql} (${definitions}, PRIMARY KEY (${id}))${partitioning}`);
    this.tables.push(table);
    const bounds = [`FOR VALUES IN (${[0, 1, 2].map((at) => literal(this.value('key', at)))})`, 'DEFAULT'];
    for (const [at, bound] of shape === 'plain' ? [] : bounds.entries()) {
      const child = { ...table, name: `${name} part ${at}` };
      const tie = partitioning ? `PARTITION OF ${sql} ${bound}` : `() INHERITS (${sql})`;
      statements.push(`CREATE TABLE ${fullName(child)} ${tie}`);
      this.tables.push(child);
    }
    if (chance.happens(0.5)) {
      const pair = [columns[1]!, chance.pick(columns.slice(2, 4))].map(({ name }) => quote(name));
      statements.push(`CREATE ${!partitioning && chance.happens(0.4) ? 'UNIQUE ' : ''}INDEX ON ${sql} (${pair})`);
    }
    for (const { name, references, isNotNull } of columns.slice(1, 4)) {
      const onDelete = isNotNull || chance.happens(0.5) ? 'CASCADE' : 'SET NULL';
      const index = `INDEX ON ${sql} (${quote(name)})`;
      if (references) {
        const target = `${fullName(references)} ON UPDATE CASCADE ON DELETE ${onDelete}`;
        statements.push(`ALTER TABLE ${sql} ADD FOREIGN KEY (${quote(name)}) REFERENCES ${target}`);
      } else if (!partitioning && chance.happens(0.3))
        statements.push(`CREATE UNIQUE ${index}${chance.happens(0.5) ? ` WHERE ${quote(columns[4]!.name)} > 2` : ''}`);
      else if (chance.happens(0.7)) statements.push(`CREATE ${index}`);
    }
  }
}
