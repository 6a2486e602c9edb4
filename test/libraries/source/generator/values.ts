import type { Chance } from '../../../simulation/chance.js';
import { type Kind, literal, type Schema } from './schema.js';

export const CASTS = { int: 'bigint', uuid: 'uuid', text: 'text', enum: 'public.mood' };

/** Writes the values of one query, in all the ways that PostgreSQL takes. */
export class ValueWriter {
  readonly values: unknown[] = [];

  constructor(
    protected readonly chance: Chance,
    protected readonly schema: Schema,
    protected readonly hasParameters: boolean,
  ) {}

  protected cast(kind: Kind): string {
    return `${literal(this.spelling(kind))}::${CASTS[this.schema.types[kind]]}`;
  }

  protected value(kind: Kind): string {
    const { chance, schema } = this;
    const type = schema.types[kind];
    const parameter = (value: unknown) => `$${this.values.push(value)}`;
    const [text, usual] = [this.spelling(kind), schema.value(kind)];
    const often = this.hasParameters ? 4 : 0;
    return chance.weigh<string>([
      [3, () => literal(text)],
      [1, () => this.cast(kind)],
      [often, () => parameter(text)],
      [often / 4, () => `${parameter(text)}::${CASTS[type]}`],
      [
        type === 'int' ? 4 : 0,
        () => chance.pick([usual, usual, usual, `${usual}.0`, `(${usual}.4)::int`, `${usual} + 1`]),
      ],
      [type === 'int' ? often : 0, () => parameter(Number(usual))],
      [
        type === 'text' ? 1 : 0,
        () => chance.pick([`${literal(`${usual}x`)}::varchar(1)`, `${literal(usual)}::char(3)`, '07::text']),
      ],
    ]);
  }

  protected spelling(kind: Kind): string {
    const usual = this.schema.value(kind);
    const spellings = {
      int: [` ${usual} `, usual.replace(/\d/, '00$&'), usual.replace(/^\d/, '+$&'), `\t${usual}`],
      uuid: [usual.toUpperCase(), `{${usual}}`, usual.replaceAll('-', ''), usual.replace('abcd', 'abcd-')],
      text: [usual],
      enum: [usual],
    };
    return this.chance.happens(0.6) ? usual : this.chance.pick(spellings[this.schema.types[kind]]);
  }
}
