import type { Frame } from '../../coherence/call-context.js';
import { IN_TRANSACTION } from '../../coherence/transaction.js';
import { endingOf, opensTransaction } from '../../databases/statements.js';
import type { Bookmark } from '../log/log-reader.js';
import type { Result } from '../queries/plans.js';
import type { Connection, OpenTransaction } from './connection.js';
import { type Effect, effectOf, nameOfTemporary, onlyControls } from './effects.js';
import type { Answer, Statement } from './hooks.js';
import { LoaderQuery } from './loader-query.js';
import type { QueryWatch } from './query-watch.js';

const COPIES_IN = /^\s*copy\b[^]*\bfrom\b/i;

/** One of the app's statements. Its caller goes on only once what it read is noted, and what it committed is invalidated. */
export class WatchedStatement implements Statement {
  private readonly caller: Frame | undefined;
  private readonly query: LoaderQuery | undefined;
  /** For each source, from before a commit. */
  private readonly bookmarks: readonly (Bookmark | undefined)[];

  constructor(
    private readonly watch: QueryWatch,
    private readonly connection: Connection,
    private readonly text: string,
    parameters: readonly unknown[],
  ) {
    const { host, databases } = watch;
    const read = host.beginRead((this.caller = host.caller));
    this.query = read && watch.noteQuery(new LoaderQuery(read, text, parameters, connection, databases));
    this.bookmarks = databases.map(({ follower }) => follower?.bookmark);
  }

  around<T extends object>(send: () => T): T {
    const { connection } = this;
    const isFirst = !connection.transaction && opensTransaction(this.text);
    const sent = isFirst ? this.openTransaction().inApp.begin(send) : send();
    connection.sent();
    return sent;
  }

  streams(): void {
    const { transaction } = this.connection;
    if (transaction) this.query?.read.keepPrivate(IN_TRANSACTION);
    this.query?.refuse('It read through a cursor or a stream.');
    if (transaction && COPIES_IN.test(this.text)) this.noteWrite(transaction, 'rows');
  }

  ended(error: unknown, answer: Answer | undefined): Promise<void> | undefined {
    const { connection } = this;
    const work = answer ? this.succeeded([answer].flat()) : this.failed(error);
    connection.answered();
    const waits = work.filter((each) => each !== undefined);
    return waits.length === 0 ? undefined : Promise.all(waits).then(() => undefined);
  }

  private succeeded(results: readonly Result[]): (Promise<void> | undefined)[] {
    const { connection, text, watch } = this;
    const effect = effectOf(text, results, watch.catalogues);
    const temporary = effect === 'nothing' && !/\btemp/i.test(text) ? undefined : nameOfTemporary(text);
    if (temporary) connection.temporaries.add(temporary);
    const transaction = connection.transaction ?? (connection.isIdle ? undefined : this.openTransaction());
    if (transaction && effect !== 'nothing') this.noteWrite(transaction, effect);
    if (connection.isIdle) connection.transaction = undefined;
    const only = results.length === 1 ? results[0] : undefined;
    const reading = onlyControls(results) ? undefined : this.query?.account(only, !!transaction, watch.host.timeout);
    if (!transaction) return [reading, this.catchUp(effect)];
    const hasCommitted = results.some(({ command }) => command === 'COMMIT');
    const catchingUp = hasCommitted ? this.catchUp(transaction.effect) : undefined;
    return [reading, connection.isIdle ? this.end(transaction, catchingUp, hasCommitted) : catchingUp];
  }

  /** If the server has not refused it, as when the connection is lost, it may have committed all the same. */
  private failed(error: unknown): (Promise<void> | undefined)[] {
    const { connection, text, query } = this;
    const { transaction } = connection;
    const isRefused = (error as { severity?: string }).severity === 'ERROR' && !/;\s*\S/.test(text);
    query?.read.fail();
    if (!transaction) return [isRefused ? undefined : this.catchUp('rows')];
    query?.read.keepPrivate(IN_TRANSACTION);
    if (!endingOf(text)) return [];
    connection.transaction = undefined;
    return [this.end(transaction, isRefused ? undefined : this.catchUp(transaction.effect), false)];
  }

  private async end(
    { inApp }: OpenTransaction,
    catchingUp: Promise<void> | undefined,
    committed: boolean,
  ): Promise<void> {
    await catchingUp;
    await inApp.end(committed);
  }

  private catchUp(effect: Effect): Promise<void> | undefined {
    if (effect === 'nothing') return undefined;
    const waits = this.watch.databases.map(async ({ follower, isStarted }, at) => {
      if (isStarted) await follower?.catchUp(this.bookmarks[at] ?? follower.bookmark, effect === 'schema');
    });
    return Promise.all(waits).then(() => undefined);
  }

  private openTransaction(): OpenTransaction {
    return (this.connection.transaction = { inApp: this.watch.host.openTransaction(), effect: 'nothing' });
  }

  private noteWrite(transaction: OpenTransaction, effect: Effect): void {
    const { watch } = this;
    if (transaction.effect !== 'schema') transaction.effect = effect;
    const sources = watch.databases.map(({ marks }) => marks);
    if (!transaction.inApp.wrote(this.caller, sources)) watch.noteUnfollowedTransaction();
  }
}
