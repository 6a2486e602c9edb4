import type { Catalogue } from '../../postgres/catalogue/catalogue.js';
import type { Relation } from '../../postgres/catalogue/rows.js';
import { outdatedTriggers } from '../../postgres/triggers/installation.js';
import type { PostgresTarget } from '../arguments.js';
import { withDatabase } from './connect.js';

interface TableStatus {
  readonly name: string;
  /** `outdated`: it logs other key columns than `install` would pick now. */
  readonly trigger: 'ok' | 'outdated' | 'missing' | 'excepted';
  readonly keyColumns: readonly string[];
}

export interface Status {
  /** Whether an app would start without `install: true`. */
  readonly ok: boolean;
  readonly installed: boolean;
  readonly tables: readonly TableStatus[];
  /** What has rows that no trigger can watch. */
  readonly notStored: readonly { readonly name: string; readonly kind: string }[];
}

/** Few loaders read a sequence, and nearly every table has one. */
const UNREMARKABLE: readonly string[] = ['table', 'view', 'sequence'];

export function readStatus(target: PostgresTarget): Promise<Status> {
  return withDatabase(target, (_, catalogue) => statusOf(catalogue));
}

export function statusOf(catalogue: Catalogue): Status {
  const { identity, relations } = catalogue.rows;
  const outdated = new Set(outdatedTriggers(catalogue).map(([table]) => table));
  const statusOfTable = (table: Relation): TableStatus => {
    const name = table.id;
    if (catalogue.isExcepted(table)) return { name, trigger: 'excepted', keyColumns: [] };
    if (!catalogue.isWatched(table)) return { name, trigger: 'missing', keyColumns: [] };
    const keyColumns = catalogue.familyOf(table).keys.map((key) => key.join(' with '));
    return { name, trigger: outdated.has(table) ? 'outdated' : 'ok', keyColumns };
  };
  return {
    ok: identity !== null && catalogue.unwatched.length === 0,
    installed: identity !== null,
    tables: relations.filter(({ kind }) => kind === 'table').map(statusOfTable),
    notStored: relations
      .filter((relation) => !UNREMARKABLE.includes(relation.kind) && !catalogue.isExcepted(relation))
      .map(({ id, kind }) => ({ name: id, kind })),
  };
}
