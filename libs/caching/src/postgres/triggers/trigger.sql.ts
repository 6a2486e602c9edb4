import { createHash } from 'node:crypto';
import { quoteText } from '../database.js';
import { keyInSql, type KeyType } from '../marks.js';

/** A statement with more old and new rows than this logs its table instead. */
const MOST_ROWS = 1000;
const COMMENT = '-- ';

/** One column, or two together. */
export type Key = readonly (readonly [name: string, type: KeyType])[];

/** The function that the triggers of all tables with the same key columns share. */
export interface TriggerFunction {
  readonly name: string;
  readonly definition: string;
}

/**
 * It runs with the writer's rights. If a column has been renamed, dropped or given another type, it logs the table.
 * That handler writes nothing, so it takes no transaction ID of its own.
 */
export function triggerFunction(keys: readonly Key[]): TriggerFunction {
  const inSql = (key: Key): string => key.map(([name, type]) => keyInSql(name, type)).join(` || ',' || `);
  const keysOfRow = `concat_ws(' ', ${[...keys.map(inSql), 'NULL'].join(', ')})`;
  const gather = (...tables: string[]): string => `SELECT count(*), string_agg(k, ' ') INTO changed, logged FROM (
        ${tables.map((table) => `SELECT ${keysOfRow} AS k FROM ${table} r`).join('\n        UNION ALL ')}
        LIMIT ${MOST_ROWS + 1}) each;`;
  const body = `${COMMENT}${JSON.stringify(keys)}
DECLARE
  changed bigint := 1;
  logged text;
BEGIN
  BEGIN
    IF TG_OP = 'UPDATE' THEN
      ${gather('old_rows', 'new_rows')}
    ELSIF TG_OP = 'INSERT' THEN
      ${gather('new_rows')}
    ELSIF TG_OP = 'DELETE' THEN
      ${gather('old_rows')}
    END IF;
  EXCEPTION WHEN OTHERS THEN
    logged := NULL;
  END;
  IF changed > 0 AND has_schema_privilege('coherent_cache', 'USAGE') THEN
    PERFORM coherent_cache.append(TG_RELID, CASE WHEN changed <= ${MOST_ROWS} THEN logged END);
  END IF;
  RETURN NULL;
END`;
  const name = `log_${createHash('sha256').update(body).digest('hex').slice(0, 16)}`;
  let quote = '$body$';
  while (body.includes(quote)) quote = `$_${quote.slice(1)}`;
  const definition = `CREATE OR REPLACE FUNCTION coherent_cache.${name}() RETURNS trigger LANGUAGE plpgsql AS ${quote}${body}${quote};`;
  return { name, definition };
}

export function keysOfTrigger(firstLine: string): Key[] {
  return JSON.parse(firstLine.slice(COMMENT.length)) as Key[];
}

/** It passes over a table that is absent. */
export function watchTable(id: string, { name }: TriggerFunction): string {
  return `SELECT coherent_cache.watch(to_regclass(${quoteText(id)}), 'coherent_cache.${name}');`;
}
