import type { EventEmitter } from 'node:events';
import type { Library } from './follower.js';
import { expectInsides } from './interception.js';
import { followSession, type Session, SESSION_METHODS } from './mongoose-session.js';

interface Connection extends EventEmitter {
  /** Of a connection that `useDb` has made, and which shares its client. */
  readonly _parent?: Connection | null;
  readonly base: { readonly mongo?: { readonly ClientSession?: { readonly prototype: Session } } };
  getClient(): Client | null | undefined;
}

interface Client {
  startSession(...args: unknown[]): Session;
}

/** Every session of a connection comes from the driver's client, which it has only once it has been opened. */
export const mongoose: Library<Connection> = {
  sourceOf: (client) => (isMongooseConnection(client) ? outermost(client as Connection) : undefined),
  follow(connection, follower) {
    expectInsides(connection, 'getClient', 'on', 'off');
    expectInsides(connection.base.mongo?.ClientSession?.prototype, ...SESSION_METHODS);
    let followed: Client | undefined;
    const followClient = (): void => {
      const client = connection.getClient();
      if (!client || client === followed) return;
      followed = client;
      follower.intercept(client, 'startSession', (start, ...args) => {
        const session = start(...args);
        // The driver makes one for each operation that has none, and begins no transaction in it.
        if (session.explicit !== false) followSession(session, follower);
        return session;
      });
    };
    followClient();
    connection.on('connected', followClient);
    follower.onStop(() => connection.off('connected', followClient));
  },
};

/** It runs no getter. */
export function isMongooseConnection(client: object): boolean {
  return ['base', 'models', 'collections'].every((name) => Object.hasOwn(client, name)) && 'useDb' in client;
}

function outermost(connection: Connection): Connection {
  return connection._parent ? outermost(connection._parent) : connection;
}
