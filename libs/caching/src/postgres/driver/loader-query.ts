import type { SourceRead } from '../../coherence/source-read.js';
import { IN_TRANSACTION } from '../../coherence/transaction.js';
import { within } from '../../time/real-time.js';
import type { Plans, Result } from '../queries/plans.js';
import type { Connection, Facts, OpenTransaction } from './connection.js';
import { mentions } from './effects.js';
import type { Watch, WatchedDatabase } from './watch.js';

const IS_READ_COMMITTED = /^read/;

/** One query of a loader. Once it has returned, it gives the loader its sources, or keeps the result from being stored. */
export class LoaderQuery {
  constructor(
    readonly read: SourceRead,
    private readonly text: string,
    private readonly parameters: readonly unknown[],
    private readonly connection: Connection,
    private readonly watch: Watch,
  ) {
    // A library may send queries of its own as it connects.
    if (watch.trials.has(read.loader) && text.startsWith('SELECT 1')) watch.trials.set(read.loader, 'seen');
  }

  /** A promise only where the connection has to be asked: once, and in a transaction each time. */
  account(
    results: readonly Result[],
    transaction: OpenTransaction | undefined,
    hasWritten: boolean,
  ): Promise<void> | undefined {
    const { connection, read } = this;
    const conclude = (facts: Facts | undefined): undefined => {
      this.conclude(facts, results.length === 1 ? results[0] : undefined, transaction !== undefined);
    };
    if (!transaction || transaction.origin === read.loader) {
      // What a route's guard writes has no part in the response.
      if (!read.isTracked || (transaction && hasWritten && read.loader.rowsAreFor === 'others')) return undefined;
      if (!transaction && this.databaseOf(connection.facts)) return conclude(connection.facts);
    }
    // SHOW takes no snapshot, so `SET TRANSACTION` may still follow it.
    if (transaction && (transaction.effect !== 'nothing' || results.at(-1)?.command === 'SHOW'))
      return conclude(undefined);
    return within(this.watch.host.timeout, connection.ask()).then(conclude);
  }

  /** For what `untracked` lets through. */
  refuse(reason: string): void {
    if (this.read.isTracked) this.keepPrivate(reason);
  }

  private conclude(facts: Facts | undefined, result: Result | undefined, isInTransaction: boolean): void {
    const { connection, text, read, watch } = this;
    const database = this.databaseOf(facts);
    if (isInTransaction && (!facts || facts.hasWritten || !IS_READ_COMMITTED.test(facts.isolation)))
      return this.keepPrivate(IN_TRANSACTION);
    if (!facts) return this.refuse('Its connection did not say which database it is on.');
    if (facts.isReplica)
      return this.refuse('It read from a replica, which may be behind. Read from the primary in a loader.');
    if (!database) {
      if (watch.trials.get(read.loader) === 'seen') watch.trials.set(read.loader, 'on no source');
      return this.refuse(
        watch.databases.every(({ isStarted }) => isStarted)
          ? `It read from the database "${facts.database}", which is no source. Add it to sources, or use untracked.`
          : 'A source has not started yet.',
      );
    }
    connection.facts = facts;
    if (!read.isTracked) return;
    const plan = (database.plans as Plans).of(text);
    const { refusal, scopedBy, isWrite } = plan.findings;
    if (isWrite && read.loader.rowsAreFor !== 'others') return this.refuse('It wrote to the database.');
    if (refusal) return this.refuse(refusal);
    if (facts.temporaries.length > 0 && mentions(text, new Set(facts.temporaries)))
      return this.refuse('It read a temporary table.');
    if (scopedBy) {
      if (!read.loader.sources.hasScopedKeys) database.uncached++;
      read.needScopedKeys(
        `It depends on the connection, by ${scopedBy}. If the keys tell such callers apart, set the policy scopedKeys.`,
      );
    }
    read.dependOn(database.marks.of(plan.marksOf(this.parameters, result)));
  }

  private keepPrivate(reason: string): void {
    const database = this.databaseOf(this.connection.facts) ?? this.watch.databases[0];
    if (database && !this.watch.trials.has(this.read.loader)) database.uncached++;
    this.read.keepPrivate(reason);
  }

  private databaseOf(facts: Facts | undefined): WatchedDatabase | undefined {
    return facts?.identity
      ? this.watch.databases.find(({ plans }) => plans?.catalogue.rows.identity === facts.identity)
      : undefined;
  }
}
