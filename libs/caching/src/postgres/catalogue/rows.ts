import type { KeyType } from '../marks.js';

/** What the catalogue's query gives. */
export interface CatalogueRows {
  readonly fingerprint: string;
  /** `null` until the log is installed. */
  readonly identity: string | null;
  readonly serverVersion: number;
  readonly isReplica: boolean;
  readonly enums: readonly string[];
  readonly routines: readonly Routine[];
  readonly relations: readonly Relation[];
}

/** All the functions, operators or casts to a type of one name, that PostgreSQL does not bring itself. */
export interface Routine {
  readonly name: string;
  readonly version: string;
  readonly mayRead: boolean;
  readonly mayWrite: boolean;
  /** A query may call it as if it were a column. */
  readonly takesRow: boolean;
  /** It is, takes or gives a type that has a cast which may read tables. */
  readonly mayCast: boolean;
}

export interface Relation {
  /** Its name with the schema, quoted where SQL needs that. */
  readonly id: string;
  readonly schema: string;
  readonly name: string;
  readonly version: string;
  readonly kind:
    | 'table'
    | 'view'
    | 'materialized view'
    | 'foreign table'
    | 'subscribed table'
    | 'table of an extension'
    | 'sequence';
  /** The ID of the table that it is a partition of, or its own. Changes are logged under that. */
  readonly root: string;
  /** By inheritance. */
  readonly parents: readonly string[];
  readonly hasRowSecurity: boolean;
  /** Its rows or columns have a cast that may read tables. */
  readonly mayCast: boolean;
  /** What reading it runs: a view's query, or a table's policies. */
  readonly queries: readonly string[];
  /** A write to it may change rows although it reports none. */
  readonly mayRedirectWrites: boolean;
  readonly columns: readonly Column[];
  /** The first two columns of each index that has as many. */
  readonly pairs: readonly (readonly string[])[];
  readonly trigger: { readonly routine: string; readonly keys: string } | null;
}

export interface Column {
  readonly name: string;
  readonly type: KeyType | null;
  readonly isEnum: boolean;
  /** By the statistics of that moment, if there were any. */
  readonly distinctValues: number | null;
  readonly isNotNull: boolean;
  readonly isUnique: boolean;
  /** Whether `install` would have it logged, given a type. */
  readonly isKey: boolean;
  /** By a valid foreign key of this column alone. */
  readonly references: { readonly relation: string; readonly column: string } | null;
}
