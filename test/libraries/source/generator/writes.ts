import type { Chance } from '../../../simulation/chance.js';
import { type Column, fullName, literal, quote, type Schema, type Table } from './schema.js';

/** Statements that change rows. Some break a constraint. */
export class Writes {
  constructor(
    private readonly chance: Chance,
    private readonly schema: Schema,
  ) {}

  insert(table: Table): string {
    return `INSERT INTO ${fullName(table)} VALUES (${table.columns.map((column) => this.value(column))})`;
  }

  any(): string {
    const { chance } = this;
    const table = chance.pick(this.schema.tables);
    const [name, id] = [fullName(table), table.columns[0]!];
    const equal = (column: Column) => `${quote(column.name)} = ${this.value(column)}`;
    const set = () => `SET ${equal(chance.pick(table.columns))}`;
    const where = () => `WHERE ${equal(chance.happens(0.8) ? id : chance.pick(table.columns))}`;
    return chance.weigh([
      [25, () => this.insert(table)],
      [40, () => `UPDATE ${name} ${set()} ${where()}`],
      [15, () => `${this.insert(table)} ON CONFLICT (${quote(id.name)}) DO UPDATE ${set()}`],
      [8, () => `DELETE FROM ${name} ${where()}`],
      [3, () => `WITH gone AS (DELETE FROM ${name} ${where()} RETURNING 1) SELECT count(*) FROM gone`],
      [2, () => `UPDATE ${name} ${set()}`],
      [0.4, () => `TRUNCATE ${name} CASCADE`],
    ]);
  }

  private value({ kind, references, isNotNull }: Column): string {
    const { chance } = this;
    if (!isNotNull && chance.happens(0.15)) return 'NULL';
    if (!references) return literal(this.schema.value(kind));
    const id = quote(references.columns[0]!.name);
    return `(SELECT ${id} FROM ${fullName(references)} ORDER BY md5(${id}::text || ${chance.below(99)}) LIMIT 1)`;
  }
}
