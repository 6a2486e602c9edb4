import { CacheConfigurationError } from '../../errors.js';
import type { Catalogue } from '../catalogue/catalogue.js';
import type { Relation } from '../catalogue/rows.js';
import { causeOf, type Database, isLockTimeout } from '../database.js';
import type { KeyType } from '../marks.js';
import { CREATE_LOG, TAKE_TURN } from './log.sql.js';
import { type Key, triggerFunction, type TriggerFunction, watchTable } from './trigger.sql.js';

/** `concat_ws` takes 100 arguments. */
const MOST_KEYS = 32;

/** The function that each table is to have. Partitions take the key columns of their root, so that all log the same. */
export function wantedTriggers(catalogue: Catalogue): Map<Relation, TriggerFunction> {
  return new Map(catalogue.tables.map((table) => [table, triggerFunction(keysOf(table, catalogue))]));
}

/** A foreign partition leaves none, which also has the triggers renewed when one is attached. */
function keysOf(table: Relation, catalogue: Catalogue): Key[] {
  if (catalogue.familyOf(table).members.some(({ kind }) => kind === 'foreign table')) return [];
  const { columns, pairs } = catalogue.rootOf(table);
  const types = new Map(columns.map(({ name, type }) => [name, type]));
  return [...columns.filter(({ isKey }) => isKey).map(({ name }) => [name]), ...pairs]
    .filter((names) => names.every((name) => types.get(name)))
    .map((names) => names.map((name) => [name, types.get(name) as KeyType] as const))
    .slice(0, MOST_KEYS);
}

export function outdatedTriggers(catalogue: Catalogue): [Relation, TriggerFunction][] {
  return [...wantedTriggers(catalogue)].filter(([{ trigger }, { name }]) => trigger?.routine !== name);
}

export function needsInstalling(catalogue: Catalogue): boolean {
  return catalogue.rows.identity === null || outdatedTriggers(catalogue).length > 0;
}

/**
 * Creates what is missing, one table at a time, so that no lock is held for long. Gives the tables that were too busy.
 * If one refuses, the others still get their triggers.
 */
export async function install(database: Database, catalogue: Catalogue): Promise<Relation[]> {
  const outdated = outdatedTriggers(catalogue);
  const [busy, refusals]: [Relation[], string[]] = [[], []];
  if (catalogue.rows.identity === null) await createLog(database);
  for (const [table, routine] of outdated) {
    const sql = `SELECT ${TAKE_TURN}; ${routine.definition} ${watchTable(table.id, routine)}`;
    await database.run(sql).catch((error: unknown) => {
      if (isLockTimeout(error)) busy.push(table);
      else refusals.push(`${table.id} (${causeOf(error)})`);
    });
  }
  if (refusals.length === 0) return busy;
  throw new CacheConfigurationError(
    `No trigger could be installed on ${listed(refusals)}. Install as the owner of the tables, or name them in "except".`,
  );
}

/** The first few, for a message. */
export function listed(names: readonly string[]): string {
  return names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
}

async function createLog(database: Database): Promise<void> {
  // Waiting for our own turn holds nobody up.
  const takeTurn = `SET LOCAL lock_timeout = 4000; SELECT ${TAKE_TURN}; SET LOCAL lock_timeout = 100;`;
  await database.run(`${takeTurn} ${CREATE_LOG}`).catch((error: unknown) => {
    throw new CacheConfigurationError(`The schema coherent_cache could not be installed: ${causeOf(error)}.`);
  });
}
