import type { Frame } from '../../coherence/call-context.js';
import { IN_TRANSACTION } from '../../coherence/transaction.js';
import { endingOf, opensTransaction } from '../../databases/statements.js';
import type { Bookmark } from '../log/log-reader.js';
import type { Result } from '../queries/plans.js';
import type { Connection, OpenTransaction } from './connection.js';
import { type Effect, effectOf, guessEffect, onlyControls } from './effects.js';
import type { Answer, Statement } from './hooks.js';
import { LoaderQuery } from './loader-query.js';
import type { Watch } from './watch.js';

/** Such a text may have committed a part of its work before it failed. */
const HAS_STEPS = /;\s*\S|^\s*(?:do|call)\b/i;
/** By the code, since the server translates the severity. */
const CONNECTION_LOST = /^(?:08|57P)/;
const MAY_COMMIT = /\b(?:commit|end)\b/i;

type Waits = (Promise<unknown> | undefined)[];

/** One of the app's statements. Its caller goes on only once what it read is noted, and what it committed is invalidated. */
export class WatchedStatement implements Statement {
  private readonly caller: Frame | undefined;
  private readonly query: LoaderQuery | undefined;
  /** For each source, from before a commit. */
  private readonly bookmarks: readonly (Bookmark | undefined)[];
  /** The transaction that it begins. */
  private begun: OpenTransaction | undefined;

  constructor(
    private readonly watch: Watch,
    private readonly connection: Connection,
    private readonly text: string,
    parameters: readonly unknown[],
  ) {
    const { host, databases } = watch;
    const read = host.beginRead((this.caller = host.caller));
    this.query = read && new LoaderQuery(read, text, [...parameters], connection, watch);
    this.bookmarks = databases.map(({ follower }) => follower?.bookmark);
  }

  around<T extends object>(send: () => T): T {
    this.connection.sent();
    if (!opensTransaction(this.text)) return send();
    return (this.begun = this.openTransaction()).inApp.begin(send);
  }

  streams(): () => void {
    const { connection, query, text, watch } = this;
    if (connection.transaction) query?.read.keepPrivate(IN_TRANSACTION);
    query?.refuse('It read through a cursor or a stream.');
    return () => {
      // The server may have answered a COMMIT in either way.
      const commands = endingOf(text) ? ['COMMIT', 'ROLLBACK'] : [];
      const waits = this.conclude(guessEffect(text, watch.catalogues), commands).filter((wait) => wait !== undefined);
      // Its end cannot be held back, so the entries are.
      for (const trust of waits.length > 0 ? watch.databases.map(({ marks }) => marks.distrust()) : [])
        void Promise.all(waits).then(trust);
    };
  }

  ended(error: unknown, answer: Answer | undefined, tell: () => void): void {
    const { connection, begun } = this;
    // Inside a transaction, BEGIN does nothing.
    if (connection.transaction) void begun?.inApp.end(false);
    else connection.transaction = begun;
    const waits = answer ? this.succeeded(Array.isArray(answer) ? answer : [answer]) : this.failed(error);
    connection.answered(waits, tell);
  }

  private succeeded(results: readonly Result[]): Waits {
    const { connection, query, text, watch } = this;
    const effect = effectOf(text, results, watch.catalogues);
    if (effect === 'schema') connection.facts = undefined;
    const before = connection.transaction;
    const waits = this.conclude(
      effect,
      results.map(({ command }) => command),
    );
    if (query && !onlyControls(results))
      waits.push(query.account(results, before ?? connection.transaction, effect !== 'nothing'));
    return waits;
  }

  /** For a statement that the server has carried out. */
  private conclude(effect: Effect, commands: readonly unknown[]): Waits {
    const { connection } = this;
    const transaction = connection.transaction ?? (connection.isIdle ? undefined : this.openTransaction());
    if (!transaction) return [this.catchUp(effect)];
    connection.transaction = connection.isIdle ? undefined : transaction;
    this.noteWrite(transaction, effect);
    if (commands.includes('ROLLBACK')) transaction.inApp.doubtWrites();
    // What follows a ROLLBACK in its text commits by itself.
    const hasCommitted = commands.includes('COMMIT') || (connection.isIdle && effect !== 'nothing');
    const catchingUp = hasCommitted ? this.catchUp(transaction.effect) : undefined;
    return [connection.isIdle ? this.end(transaction, catchingUp, hasCommitted) : catchingUp];
  }

  /** If the server has not refused it, as when the connection is lost, it may have been carried out all the same. */
  private failed(error: unknown): Waits {
    const { connection, text, query } = this;
    const { transaction } = connection;
    const { severity, code = '' } = Object(error) as { severity?: string; code?: string };
    const isInDoubt = !severity || CONNECTION_LOST.test(code) || HAS_STEPS.test(text);
    const effect = isInDoubt ? guessEffect(text, this.watch.catalogues) : 'nothing';
    query?.read.fail();
    if (!transaction) return [this.catchUp(effect)];
    query?.read.keepPrivate(IN_TRANSACTION);
    this.noteWrite(transaction, effect);
    const catchingUp = isInDoubt && MAY_COMMIT.test(text) ? this.catchUp(transaction.effect) : undefined;
    if (transaction !== this.begun && !endingOf(text)) return [catchingUp];
    connection.transaction = undefined;
    return [this.end(transaction, catchingUp, false)];
  }

  private async end(
    { inApp }: OpenTransaction,
    catchingUp: Promise<unknown> | undefined,
    committed: boolean,
  ): Promise<void> {
    await catchingUp;
    await inApp.end(committed);
  }

  private catchUp(effect: Effect): Promise<unknown> | undefined {
    if (effect === 'nothing') return undefined;
    const waits = this.watch.databases.map(async ({ follower, isStarted }, at) => {
      if (isStarted) await follower?.catchUp(this.bookmarks[at] ?? follower.bookmark, effect === 'schema');
    });
    return Promise.all(waits);
  }

  private openTransaction(): OpenTransaction {
    return { inApp: this.watch.host.openTransaction(), origin: this.query?.read.loader, effect: 'nothing' };
  }

  private noteWrite(transaction: OpenTransaction, effect: Effect): void {
    const { watch } = this;
    if (effect === 'nothing') return;
    if (transaction.effect !== 'schema') transaction.effect = effect;
    const sources = watch.databases.map(({ marks }) => marks);
    if (!transaction.inApp.wrote(this.caller, sources)) watch.noteUnfollowedTransaction();
  }
}
