import { setTimeout as sleep } from 'node:timers/promises';
import type { Catalogue } from '../../postgres/catalogue/catalogue.js';
import { readCatalogue } from '../../postgres/catalogue/catalogue-watch.js';
import type { Database } from '../../postgres/database.js';
import { install, listed, wantedTriggers } from '../../postgres/triggers/installation.js';
import { CREATE_LOG } from '../../postgres/triggers/log.sql.js';
import { watchTable } from '../../postgres/triggers/trigger.sql.js';
import type { PostgresInvocation } from '../arguments.js';
import { type Printer, table } from '../terminal.js';
import { withDatabase } from './connect.js';
import { statusOf } from './status.js';
import { uninstall } from './uninstall.js';

/** How long a command keeps trying for the locks of busy tables, and its pause between tries. */
const LONGEST_WAIT = 30_000;
const PAUSE = 250;

interface Context {
  readonly database: Database;
  readonly catalogue: Catalogue;
  readonly except: readonly string[];
  readonly printer: Printer;
}

const ACTIONS: Record<PostgresInvocation['action'], (context: Context) => Promise<boolean> | boolean> = {
  async install({ database, except, printer }) {
    await patiently(printer, async () =>
      (await install(database, await readCatalogue(database, except))).map(({ id }) => id),
    );
    return printStatus(await readCatalogue(database, except), printer);
  },

  async uninstall({ database, printer }) {
    await patiently(printer, () => uninstall(database));
    printer.result({ installed: false }, ['The database has no trigger of the cache, and no schema coherent_cache.']);
    return true;
  },

  status: ({ catalogue, printer }) => printStatus(catalogue, printer),

  /** All of it, whatever this database has already, since a migration also runs on others. */
  sql({ catalogue, printer }) {
    const wanted = [...wantedTriggers(catalogue)];
    const functions = new Set(wanted.map(([, { definition }]) => definition));
    const triggers = wanted.map(([{ id }, routine]) => watchTable(id, routine));
    printer.verbatim('sql', [CREATE_LOG, ...functions, triggers.join('\n')].join('\n\n'));
    return true;
  },
};

/** Runs `coherent-cache postgres`. Returns whether all is as it should be. */
export function postgres({ action, target }: PostgresInvocation, printer: Printer): Promise<boolean> {
  return withDatabase(target, async (database, catalogue) => {
    for (const pattern of catalogue.unmatched) printer.note(`"${pattern}" in --except names no table.`);
    return ACTIONS[action]({ database, catalogue, except: target.except, printer });
  });
}

/** `attempt` gives up on a lock at once, since the app's queries would queue behind it, and names what was busy. */
async function patiently(printer: Printer, attempt: () => Promise<string[]>): Promise<void> {
  let busy = await attempt();
  if (busy.length === 0) return;
  const [signal, deadline] = [printer.terminal.interruption(), Date.now() + LONGEST_WAIT];
  printer.note(`Waiting for the transactions that use ${listed(busy)}.`);
  while (Date.now() < deadline && (await sleep(PAUSE, true, { signal }).catch(() => false))) {
    if ((busy = await attempt()).length === 0) return;
  }
  throw new Error(`a transaction still holds a lock on ${listed(busy)}. Run the command again to finish`);
}

function printStatus(catalogue: Catalogue, printer: Printer): boolean {
  const status = statusOf(catalogue);
  const { ok, installed, tables, notStored } = status;
  const rows = tables.map(({ name, trigger, keyColumns }) => [name, trigger, keyColumns.join(', ')]);
  const count = (state: string): number => tables.filter(({ trigger }) => trigger === state).length;
  const lack = installed ? `Tables without a trigger: ${count('missing')}.` : 'Nothing is installed.';
  printer.result(status, [
    ...table([['TABLE', 'TRIGGER', 'KEY COLUMNS'], ...rows]),
    ...notStored.map(({ name, kind }) => `A result that reads the ${kind} ${name} is not stored.`),
    ...(count('outdated') > 0 ? ['An outdated trigger is safe, but may invalidate more. "install" renews it.'] : []),
    ok ? 'No trigger is missing.' : `${lack} Run "coherent-cache postgres install", or pass the app's --except.`,
  ]);
  return ok;
}
