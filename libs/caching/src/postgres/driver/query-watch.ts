import type { SourceHost } from '../../core/source.js';
import type { SqlClient } from '../../databases/follow-client.js';
import type { Undo } from '../../databases/interception.js';
import { CacheConfigurationError } from '../../errors.js';
import type { Catalogue } from '../catalogue/catalogue.js';
import type { Driver } from '../peers.js';
import { Connection } from './connection.js';
import { type Client, hookDriver, loadedDrivers } from './hooks.js';
import { WatchedStatement } from './statement.js';
import type { Watch, WatchedDatabase } from './watch.js';

export type { WatchedDatabase };

const watches: WeakMap<SourceHost, QueryWatch> = new WeakMap();

/** Sees each statement that the process sends through `pg`. One serves all the PostgreSQL sources of an app. */
export class QueryWatch implements Watch {
  readonly trials: Watch['trials'] = new Map();
  databases: readonly WatchedDatabase[] = [];

  private readonly hooked: Map<object, Undo[]> = new Map();
  private readonly connections: WeakMap<Client, Connection> = new WeakMap();
  private verified: number = 0;
  private hasWarned: boolean = false;

  private constructor(readonly host: SourceHost) {
    host.onClient((client) => {
      this.hook();
      if (this.verified >= this.databases.length)
        this.check([client]).catch((error: Error) => host.logger.error(error.message));
    });
  }

  static of(host: SourceHost): QueryWatch {
    const watch = watches.get(host) ?? new QueryWatch(host);
    watches.set(host, watch);
    return watch;
  }

  get catalogues(): Catalogue[] {
    return this.databases.map(({ plans }) => plans?.catalogue).filter((catalogue) => catalogue !== undefined);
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
    if (this.databases.length === 0) return;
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
    await this.check(this.host.clients, true);
  }

  noteUnfollowedTransaction(): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.host.logger.warn(
      'A transaction has written, and the cache cannot tell which code is inside it. Until each such transaction ends, this process is served nothing from the database. Name its client in the root option "clients".',
    );
  }

  /** One of all the clients has to be on a source. The others may be on any database. */
  private async check(clients: readonly SqlClient[], areAll: boolean = false): Promise<void> {
    const { trials, host } = this;
    const outcomes = await Promise.all(
      clients.map(async (client) => {
        let own: object = client;
        const isAnswered = await host.tryClient(client, (loader) => trials.set((own = loader), 'unseen'));
        const outcome = isAnswered ? trials.get(own) : undefined;
        trials.delete(own);
        return outcome;
      }),
    );
    if (this.databases.length === 0) return;
    const unseen = clients[outcomes.indexOf('unseen')];
    if (unseen) {
      throw new CacheConfigurationError(
        `The cache cannot see the queries of a ${unseen.library} client, so it would miss what loaders read. PostgreSQL as a source needs the driver pg, without pg-native, and each query in the async context of its caller. For a client of another database, set followTransactions: false and list the others in "clients".`,
      );
    }
    if (areAll && outcomes.length > 0 && outcomes.every((outcome) => outcome === 'on no source')) {
      const names = this.databases.map(({ name }) => `"${name}"`).join(', ');
      throw new CacheConfigurationError(
        `The app's ${clients[0]?.library} client is on another database than the source ${names}. Check its url.`,
      );
    }
  }

  private connectionOf(client: Client): Connection {
    let connection = this.connections.get(client);
    if (!connection)
      this.connections.set(client, (connection = new Connection(client, () => this.databases.length > 0)));
    return connection;
  }
}
