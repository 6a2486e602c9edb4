import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { checkRealTime } from '../../time/real-time.js';
import { type Address, Connection } from './connection.js';
import { CLOSED } from './failures.js';
import type { Logins } from './logins.js';
import { withServerName } from './tls.js';

/** How to reach and log in to any server of one group: the data's servers, or the sentinels. */
export interface Access {
  readonly options: RedisOptions;
  /** The hosts that the configuration names for the group. */
  readonly seeds?: readonly string[];
  readonly logins?: Logins;
}

/** Opens connections, and closes them all at shutdown. */
export class Dialer {
  private readonly connections: Set<Connection> = new Set<Connection>();
  private closed: boolean = false;

  constructor(private readonly timeout: number) {
    checkRealTime();
  }

  async dial(address: Address, { options, seeds = [], logins }: Access): Promise<Connection> {
    const credentials = logins && !this.closed ? await logins.ask() : undefined;
    if (this.closed) throw new Error(CLOSED);
    const { username, password } = credentials ?? options;
    const tls = options.tls && withServerName(options.tls as ConnectionOptions, address.host, seeds);
    const connection = new Connection({ ...options, ...address, username, password, tls }, this.timeout);
    this.connections.add(connection);
    connection.closed$.subscribe(() => this.connections.delete(connection));
    await connection.ready;
    if (credentials) logins?.keep(connection, credentials);
    return connection;
  }

  cork(): void {
    for (const connection of this.connections) connection.cork();
  }

  close(): void {
    this.closed = true;
    for (const connection of this.connections) connection.close(new Error(CLOSED));
  }
}
