import type { App, Scope } from './app.js';
import type { Checker } from './checker.js';
import { DataSource, type QueryRunner } from './database.js';
import type { Action } from './plan.js';
import type { Transaction, Write } from './records.js';
import type { Source } from './source.js';

const ROLLBACK = Symbol('rollback');

/** One app's transactions: with a callback, or on a runner that any of its functions may borrow. */
export class Transactions {
  readonly database = new DataSource();
  /** Those that are open. */
  readonly runners = new Map<QueryRunner, Transaction>();

  constructor(
    private readonly app: App,
    private readonly checker: Checker,
    private readonly source: Source,
  ) {}

  async run({ do: style, body, commits, lingers }: Extract<Action, { commits: boolean }>): Promise<void> {
    const { app, checker } = this;
    const transaction: Transaction = { app: app.name, began: checker.tick(), committed: Infinity, writes: [] };
    let repeated: Write[] = [];
    const work = async (runner?: QueryRunner): Promise<void> => {
      await app.run(body, { loads: [], transaction, runner });
      if (!app.isAlive) return new Promise(() => {});
      app.tell(commits ? 'commits' : 'rolls back');
      if (commits) transaction.committed = checker.tick();
      repeated = transaction.writes.map(({ change, value, version, accepted, isUndone }) => {
        const write = checker.beginWrite(app.name, { change, within: [], value, version, phase: 'end' });
        write.accepted = accepted;
        if (commits && !isUndone) this.source.commit(change, version, write);
        if (value !== undefined) Object.assign(checker.origins[value]!, { write });
        return write;
      });
      if (lingers) await app.run([{ do: 'pause', gate: lingers }], { loads: [] });
    };
    if (style === 'transaction') {
      await app.caching.transaction(() => work().then(() => commits || Promise.reject(ROLLBACK))).catch(ignoreRollback);
    } else {
      const runner = this.database.createQueryRunner();
      await runner.startTransaction();
      this.runners.set(runner, transaction);
      await work(runner);
      this.runners.delete(runner);
      await (commits ? runner.commitTransaction() : runner.rollbackTransaction());
    }
    if (!app.isAlive) return;
    for (const write of repeated) write.resolved = checker.tick();
    app.tell('the transaction has ended');
  }

  async savepoint(body: readonly Action[], isKept: boolean, scope: Scope): Promise<void> {
    const { app } = this;
    const { writes } = scope.transaction!;
    const before = writes.length;
    const work = async (): Promise<void> => {
      await app.run(body, scope);
      if (isKept) return;
      for (const write of writes.slice(before)) write.isUndone = true;
      for (const { value } of writes.slice(before))
        if (value !== undefined) Object.assign(this.checker.origins[value]!, { isUndone: true });
      await (scope.runner ? scope.runner.query('ROLLBACK TO SAVEPOINT inner') : Promise.reject(ROLLBACK));
    };
    await (scope.runner ? work() : app.caching.transaction(work).catch(ignoreRollback));
  }
}

function ignoreRollback(error: unknown): void {
  if (error !== ROLLBACK) throw error;
}
