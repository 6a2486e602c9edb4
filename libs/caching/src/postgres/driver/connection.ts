import type { LoaderRun } from '../../coherence/flight.js';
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
  /** The names of its temporary tables, in lower case. They hide others. */
  readonly temporaries: readonly string[];
}

/** It cannot fail for lack of rights, which would abort the app's transaction. */
const ASK = `SELECT pg_catalog.json_build_object('identity', ${IDENTITY}, 'database', pg_catalog.current_database(),
  'isReplica', pg_catalog.pg_is_in_recovery(), 'isolation', pg_catalog.current_setting('transaction_isolation'),
  'hasWritten', pg_catalog.txid_current_if_assigned() IS NOT NULL, 'temporaries', ARRAY(SELECT pg_catalog.lower(relname)
  FROM pg_catalog.pg_class WHERE pg_catalog.pg_my_temp_schema() <> 0 AND relnamespace = pg_catalog.pg_my_temp_schema()))`;

export interface OpenTransaction {
  readonly inApp: SourceTransaction;
  /** The loader that began it. */
  readonly origin: LoaderRun | undefined;
  effect: Effect;
}

/** One of the app's connections. */
export class Connection {
  /** By the server's last word. After an error, that comes later than the caller hears of it. */
  isIdle: boolean = true;
  /** As of the last answer. A BEGIN that waits in the queue has no part in it. */
  transaction: OpenTransaction | undefined;
  /** Kept once they show a source's primary, until it changes the schema. */
  facts: Facts | undefined;

  private pending: number = 0;
  private asking: Promise<Facts | undefined> | undefined;
  private onQuiet: (() => void) | undefined;
  /** Set while an answer is held back. */
  private lastAnswer: Promise<void> | undefined;

  constructor(
    private readonly client: Client,
    isWatched: () => boolean,
  ) {
    const { connection } = client;
    const abandon = (): void => {
      void this.transaction?.inApp.end(false);
      this.transaction = undefined;
    };
    const onReady = ({ status }: { status: string }): void => {
      this.isIdle = status === 'I';
      // By then a statement that has succeeded has ended it.
      if (this.isIdle && this.transaction) queueMicrotask(() => this.isIdle && abandon());
      if (isWatched()) return;
      connection.off('readyForQuery', onReady);
      connection.off('end', abandon);
    };
    connection.prependListener('readyForQuery', onReady);
    connection.prependListener('end', abandon);
  }

  sent(): void {
    this.pending++;
  }

  /** Hands a statement's answer to the app once `waits` are over, and never ahead of an earlier one. */
  answered(waits: readonly (Promise<unknown> | undefined)[], answer: () => void): void {
    if (--this.pending === 0) this.onQuiet?.();
    if (!this.lastAnswer && !waits.some(Boolean)) return answer();
    const turn = Promise.allSettled([this.lastAnswer, ...waits].filter((wait) => wait !== undefined)).then(() => {
      if (this.lastAnswer === turn) this.lastAnswer = undefined;
      // What the app's callback throws is an uncaught exception, as it is without us.
      queueMicrotask(answer);
    });
    this.lastAnswer = turn;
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
}
