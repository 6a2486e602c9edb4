import type { SourceHost } from '../../core/source.js';
import type { Undo } from '../../databases/interception.js';
import type { Catalogue } from '../catalogue/catalogue.js';
import type { Driver } from '../peers.js';
import { ClientChecks } from './client-checks.js';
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
  private readonly checks: ClientChecks;
  private verified: number = 0;
  private hasWarned: boolean = false;

  private constructor(readonly host: SourceHost) {
    this.checks = new ClientChecks(host, this);
    host.onClient((client) => {
      this.hook();
      this.checks.followed(client);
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

  get blindSpot(): string | undefined {
    return this.checks.blindSpot;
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
        (pool) => this.checks.poolUsed(pool),
      );
      this.hooked.set(driver.Client, undos);
    }
  }

  /** Each source calls it once it has started. The last to do so has a query sent through each followed client. */
  async checkClients(): Promise<void> {
    if (++this.verified < this.databases.length) return;
    this.hook();
    await this.checks.start();
  }

  noteUnfollowedTransaction(): void {
    // An ORM migrates before the app has handed it over, and nobody is served yet.
    if (this.hasWarned || this.verified < this.databases.length) return;
    this.hasWarned = true;
    this.host.logger.warn(
      'A transaction has written, and the cache cannot tell which code is inside it. Until each such transaction ends, this process is served nothing from the database. Name its client in the root option "clients".',
    );
  }

  private connectionOf(client: Client): Connection {
    let connection = this.connections.get(client);
    if (!connection)
      this.connections.set(client, (connection = new Connection(client, () => this.databases.length > 0)));
    return connection;
  }
}
