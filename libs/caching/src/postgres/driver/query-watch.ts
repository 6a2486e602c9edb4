import type { SourceMarks } from '../../coherence/source-marks.js';
import type { SourceHost } from '../../core/source.js';
import type { Undo } from '../../databases/interception.js';
import { CacheConfigurationError } from '../../errors.js';
import type { Catalogue } from '../catalogue/catalogue.js';
import type { LogFollower } from '../log/log-follower.js';
import type { Driver } from '../peers.js';
import type { Plans } from '../queries/plans.js';
import { Connection } from './connection.js';
import { type Client, hookDriver, loadedDrivers } from './hooks.js';
import type { LoaderQuery } from './loader-query.js';
import { WatchedStatement } from './statement.js';

/** What the code at the driver needs of one source. */
export interface WatchedDatabase {
  readonly name: string;
  readonly marks: SourceMarks;
  readonly isStarted: boolean;
  readonly follower: LogFollower | undefined;
  readonly plans: Plans | undefined;
  uncached: number;
}

const watches: WeakMap<SourceHost, QueryWatch> = new WeakMap();

/** Sees each statement that the process sends through `pg`. One serves all the PostgreSQL sources of an app. */
export class QueryWatch {
  databases: readonly WatchedDatabase[] = [];

  private readonly hooked: Map<object, Undo[]> = new Map();
  private readonly connections: WeakMap<Client, Connection> = new WeakMap();
  /** While the followed clients are being tried, the last query of each loader. */
  private tried: WeakMap<object, LoaderQuery> | undefined;
  private verified: number = 0;
  private hasWarned: boolean = false;

  private constructor(readonly host: SourceHost) {}

  static of(host: SourceHost): QueryWatch {
    const watch = watches.get(host) ?? new QueryWatch(host);
    watches.set(host, watch);
    return watch;
  }

  get catalogues(): Catalogue[] {
    return this.databases.flatMap(({ plans }) => plans?.catalogue ?? []);
  }

  add(database: WatchedDatabase): this {
    this.databases = [...this.databases, database];
    this.hook();
    return this;
  }

  remove(database: WatchedDatabase): void {
    this.databases = this.databases.filter((other) => other !== database);
    if (this.databases.length === 0) for (const undo of [...this.hooked.values()].flat()) undo();
  }

  /** Hooks these copies of `pg`, and those that the process has loaded by now. */
  hook(...drivers: Driver[]): void {
    for (const driver of [...drivers, ...loadedDrivers()]) {
      if (this.hooked.has(driver.Client)) continue;
      const undos = hookDriver(
        driver,
        (client, text, values) => new WatchedStatement(this, this.connectionOf(client), text, values),
      );
      this.hooked.set(driver.Client, undos);
    }
  }

  /** Each source calls it once it has started. The last to do so has a query sent through each followed client. */
  async checkClients(): Promise<void> {
    if (++this.verified < this.databases.length) return;
    this.hook();
    const tried = (this.tried = new WeakMap<object, LoaderQuery>());
    const trials = await this.host.tryClients();
    this.tried = undefined;
    const unseen = trials.find(({ loader }) => !tried.has(loader));
    if (unseen && this.databases.length > 0) {
      throw new CacheConfigurationError(
        `The cache cannot see the queries of a ${unseen.library} client, so it would miss what loaders read. PostgreSQL as a source needs the driver pg, without pg-native. For a client of another database, set followTransactions: false and list the others in "clients".`,
      );
    }
    if (trials.length > 0 && this.databases.length > 0 && !trials.some(({ loader }) => tried.get(loader)?.database)) {
      const names = this.databases.map(({ name }) => `"${name}"`).join(', ');
      throw new CacheConfigurationError(
        `The app's ${trials[0]?.library} client is on another database than the source ${names}. Check its url.`,
      );
    }
  }

  noteQuery(query: LoaderQuery): LoaderQuery {
    this.tried?.set(query.read.loader, query);
    return query;
  }

  noteUnfollowedTransaction(): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.host.logger.warn(
      'A transaction has written, and the cache cannot tell which code is inside it. Until each such transaction ends, this process is served nothing from the database. Name its client in the root option "clients".',
    );
  }

  private connectionOf(client: Client): Connection {
    const connection = this.connections.get(client) ?? new Connection(client);
    this.connections.set(client, connection);
    return connection;
  }
}
