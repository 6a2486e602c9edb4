import type { Frame } from '../coherence/call-context.js';
import type { Changes } from '../coherence/changes.js';
import type { LoaderWatch } from '../coherence/loader-watch.js';
import { SourceMarks } from '../coherence/source-marks.js';
import { SourceRead } from '../coherence/source-read.js';
import { SourceTransaction } from '../coherence/source-transaction.js';
import type { TransactionManager } from '../coherence/transaction-manager.js';
import { isFollowed, onSqlClient, type SqlClient, sqlClientsOf } from '../databases/follow-client.js';
import type { Undo } from '../databases/interception.js';
import { refuseOtherManagers } from '../databases/mikro-orm-managers.js';
import { resolvePolicy, type Settings } from '../options/settings.js';
import { escapeName } from '../redis/key-layout.js';
import type { CacheLogger, SourceHealth } from '../reporting/reporting.interface.js';
import type { PendingChanges } from '../store/entry-store.js';
import type { RedisBackend } from '../store/redis/redis-backend.js';
import { within } from '../time/real-time.js';
import type { SteadyClock } from '../time/steady-clock.js';
import type { OpenableSource, OpenSource, SourceHost } from './source.js';

/** The first calls wait this long at most for the sources to catch up. After that they go on uncached. */
const LONGEST_START = 5000;

/** One app's sources. */
export class AppSources implements SourceHost, PendingChanges {
  readonly timeout: number;

  private readonly opened: Map<string, OpenSource> = new Map();
  private readonly undos: readonly Undo[];

  constructor(
    settings: Settings,
    redis: RedisBackend | undefined,
    private readonly changes: Changes,
    private readonly transactions: TransactionManager,
    private readonly loaders: LoaderWatch,
    readonly time: SteadyClock,
    readonly logger: CacheLogger,
    readonly dropLoaded: () => Promise<unknown>,
  ) {
    this.timeout = settings.timeout;
    loaders.seesQueries = true;
    this.undos = [
      transactions.keepCallersApart(),
      ...refuseOtherManagers(loaders, (driver) => isFollowed(transactions, driver)),
    ];
    for (const source of settings.sources) {
      const store = redis?.openSource(source.name, resolvePolicy(settings, source.name, undefined));
      const marks = new SourceMarks(escapeName(source.name), store, changes);
      this.opened.set(source.name, (source as OpenableSource).open(marks, this));
    }
    const sources = [...this.opened.values()];
    changes.findBlindSpot = () => sources.find(({ blindSpot }) => blindSpot)?.blindSpot;
    const attempts = Promise.all(sources.map(({ firstAttempt }) => firstAttempt));
    changes.sourcesStarting = within(LONGEST_START, attempts).then(() => (changes.sourcesStarting = undefined));
  }

  get caller(): Frame | undefined {
    return this.changes.context.current;
  }

  beginRead(caller: Frame | undefined): SourceRead | undefined {
    return caller?.run?.isComplete === false
      ? new SourceRead(caller.run, caller.tracks, this.changes.log.now)
      : undefined;
  }

  openTransaction(): SourceTransaction {
    return new SourceTransaction(this.transactions, this.changes.context);
  }

  get clients(): SqlClient[] {
    return sqlClientsOf(this.transactions);
  }

  onClient(listener: (client: SqlClient) => void): void {
    onSqlClient(this.transactions, listener);
  }

  async tryClient(client: SqlClient, onLoader: (loader: object) => void): Promise<boolean> {
    const recording = this.loaders.record();
    const trial = recording.run(async () => {
      onLoader(this.caller?.run as object);
      await client.ping();
      return true;
    });
    const isAnswered = await within(LONGEST_START, trial).catch(() => false);
    recording.end();
    return isAnswered === true;
  }

  async verify(): Promise<void> {
    await Promise.all([...this.opened.values()].map((source) => source.verify()));
  }

  watchPending(): () => Promise<boolean> {
    const catchUp = (source: OpenSource): Promise<boolean | undefined> => within(this.timeout, source.catchUp());
    return async () => !(await Promise.all([...this.opened.values()].map(catchUp))).every(Boolean);
  }

  health(): Record<string, SourceHealth> {
    return Object.fromEntries([...this.opened].map(([name, source]) => [name, source.health()]));
  }

  async close(): Promise<void> {
    await Promise.all([...this.opened.values()].map((source) => source.close()));
    for (const undo of this.undos) undo();
  }
}
