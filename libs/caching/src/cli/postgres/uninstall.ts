import { CacheConfigurationError } from '../../errors.js';
import { codeOf, type Database, isLockTimeout } from '../../postgres/database.js';
import { TAKE_TURN } from '../../postgres/triggers/log.sql.js';

const HAS_DEPENDENTS = '2BP01';
const UNDEFINED_TABLE = '42P01';

/** By their function, so that it also finds those that were renamed or switched off, or whose table is excepted now. */
const TRIGGERS = `SELECT coalesce(json_agg(json_build_array(name, drops)), '[]') FROM (
  SELECT tgrelid::regclass::text AS name,
    string_agg(format('DROP TRIGGER IF EXISTS %I ON %s;', tgname, tgrelid::regclass), ' ') AS drops
  FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
  WHERE p.pronamespace = to_regnamespace('coherent_cache') GROUP BY tgrelid ORDER BY 1) each`;

/** Without CASCADE, which would take the user's own objects along, and lock every table that has a trigger again. */
const DROP_SCHEMA = `DO $$ DECLARE statement text; BEGIN
  FOR statement IN
    SELECT 'DROP FUNCTION ' || oid::regprocedure FROM pg_proc WHERE pronamespace = to_regnamespace('coherent_cache')
    UNION ALL
    SELECT format('DROP %s %s', CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass) FROM pg_class
    WHERE relnamespace = to_regnamespace('coherent_cache') AND relkind IN ('r', 'S')
  LOOP EXECUTE statement; END LOOP;
  DROP SCHEMA IF EXISTS coherent_cache;
END $$`;

/** Each table is locked in a transaction of its own. Gives what was too busy. The schema goes last, as writers need it. */
export async function uninstall(database: Database): Promise<string[]> {
  const busy: string[] = [];
  const drop = (name: string, sql: string): Promise<unknown> =>
    database.run(`SELECT ${TAKE_TURN}; ${sql}`).catch((error: unknown) => {
      if (isLockTimeout(error)) busy.push(name);
      else if (codeOf(error) === HAS_DEPENDENTS) throw stillNeeded(error);
      else if (codeOf(error) !== UNDEFINED_TABLE) throw error;
    });
  for (const [table, drops] of await database.json<[string, string][]>(TRIGGERS)) await drop(table, drops);
  if (busy.length === 0) await drop('the schema coherent_cache', DROP_SCHEMA);
  return busy;
}

function stillNeeded(error: unknown): Error {
  const [dependent] = ((error as { detail?: string }).detail ?? '').split('\n');
  return new CacheConfigurationError(
    `The schema coherent_cache is still in use: ${dependent}. Drop what is yours, and stop any app that has install: true.`,
  );
}
