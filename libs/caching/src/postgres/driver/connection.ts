import type { SourceTransaction } from '../../coherence/source-transaction.js';
import { IDENTITY } from '../catalogue/catalogue.sql.js';
import { OWN_QUERY } from '../database.js';
import type { Effect } from './effects.js';
import type { Client } from './hooks.js';

/** What a connection says of itself. */
export interface Facts {
  readonly identity: string | null;
  readonly database: string;
  readonly isReplica: boolean;
  /** Of the transaction that it is in. */
  readonly isolation: string;
  readonly hasWritten: boolean;
}

/** It cannot fail for lack of rights, which would abort the app's transaction. */
const ASK = `SELECT pg_catalog.json_build_object('identity', ${IDENTITY}, 'database', pg_catalog.current_database(),
  'isReplica', pg_catalog.pg_is_in_recovery(), 'isolation', pg_catalog.current_setting('transaction_isolation'),
  'hasWritten', pg_catalog.txid_current_if_assigned() IS NOT NULL)`;

export interface OpenTransaction {
  readonly inApp: SourceTransaction;
  effect: Effect;
}

/** One of the app's connections. */
export class Connection {
  /** By the server's last word. After an error, that comes later than the caller hears of it. */
  isIdle: boolean = true;
  transaction: OpenTransaction | undefined;
  /** Kept once they show a source's primary. */
  facts: Facts | undefined;
  /** The names of its temporary tables, which hide others. */
  readonly temporaries: Set<string> = new Set();

  private pending: number = 0;
  private asking: Promise<Facts | undefined> | undefined;
  private onQuiet: (() => void) | undefined;

  constructor(private readonly client: Client) {
    client.connection.prependListener('readyForQuery', ({ status }) => {
      this.isIdle = status === 'I';
      if (this.isIdle && this.pending === 0) this.abandon();
    });
    client.connection.once('end', () => this.abandon());
  }

  sent(): void {
    this.pending++;
  }

  answered(): void {
    if (--this.pending === 0) this.onQuiet?.();
  }

  /**
   * Asks once the app's own statements are through. Only ask after a query, and in its transaction: ahead of one, this
   * would take the snapshot, and `SET TRANSACTION` would fail.
   */
  ask(): Promise<Facts | undefined> {
    const { transaction } = this;
    const quiet = new Promise<void>((resolve) => {
      if (this.asking) return;
      if (this.pending === 0) resolve();
      else this.onQuiet = resolve;
    });
    return (this.asking ??= quiet.then(async () => {
      this.asking = this.onQuiet = undefined;
      if (this.transaction !== transaction) return undefined;
      const query = { text: ASK, rowMode: 'array', types: { getTypeParser: () => String }, [OWN_QUERY]: true } as const;
      const answer = await (this.client.query(query) as Promise<{ rows: [[string]] }>).catch(() => undefined);
      return answer && (JSON.parse(answer.rows[0][0]) as Facts);
    }));
  }

  /** For a transaction that has ended without a statement's result to say so. */
  private abandon(): void {
    void this.transaction?.inApp.end(false);
    this.transaction = undefined;
  }
}
