import { AsyncResource } from 'node:async_hooks';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { intercept, type Undo } from '../../databases/interception.js';
import { OWN_QUERY } from '../database.js';
import type { Driver } from '../peers.js';
import type { Result } from '../queries/plans.js';

const MAIN_FILE = /[\\/]node_modules[\\/]pg[\\/]lib[\\/]index\.js$/;

/** Several statements in one text give several results. */
export type Answer = Result | Result[];
type Callback = (error: unknown, answer?: Answer) => void;

interface QueryConfig {
  readonly text?: string;
  readonly values?: unknown;
  readonly callback?: Callback;
  /** A cursor, a stream or a COPY has it. */
  readonly submit?: unknown;
  readonly cursor?: { readonly text?: string };
  readonly [OWN_QUERY]?: true;
}

export interface Client {
  readonly connection: {
    prependListener(event: 'readyForQuery', listener: (message: { status: string }) => void): void;
    once(event: 'end', listener: () => void): void;
  };
  query(config: string | QueryConfig, values?: unknown, callback?: Callback): unknown;
}

/** One call of `query`, from when it is sent. */
export interface Statement {
  /** `send` has to be called in here. */
  around<T extends object>(send: () => T): T;
  /** The caller hears of the outcome once what this gives has resolved. It never rejects. */
  ended(error: unknown, answer: Answer | undefined): Promise<void> | undefined;
  /** In place of those, where the rows go to the caller unseen. */
  streams(): void;
}

export type OnStatement = (client: Client, text: string, parameters: readonly unknown[]) => Statement;

/** An ORM may bring a copy of its own. */
export function loadedDrivers(): Driver[] {
  const { cache } = createRequire(join(process.cwd(), 'index.js'));
  return Object.keys(cache).flatMap((path) => (MAIN_FILE.test(path) ? (cache[path]?.exports as Driver) : []));
}

/** Reports each statement of each client of one copy of `pg`, in the context of the code that it is for. */
export function hookDriver({ Client: { prototype }, Pool }: Driver, onStatement: OnStatement): Undo[] {
  const pools = Object.getPrototypeOf(Pool.prototype) as { connect(callback?: () => void): unknown };
  return [
    // A pool calls back in the context of whoever has released the client, and `pool.query` sends from there.
    intercept(pools, 'connect', (connect, callback) => connect(callback && AsyncResource.bind(callback))),
    intercept(prototype as unknown as Client, 'query', function (query, config, values, callback) {
      const given: QueryConfig | undefined = typeof config === 'string' ? { text: config } : config;
      // pg-native has no `connection`, and start-up says so.
      if (!given || given[OWN_QUERY] || !this.connection) return query(config, values, callback);
      const parameters = Array.isArray(values) ? values : Array.isArray(given.values) ? given.values : [];
      const statement = onStatement(this, given.text ?? given.cursor?.text ?? '', parameters);
      if (given.submit) return (statement.streams(), query(config, values, callback));
      const done = callback ?? (typeof values === 'function' ? (values as Callback) : given.callback);
      if (!done) return statement.around(() => awaitEnd(statement, query(config, values) as Promise<Answer>));
      statement.around(() => {
        const answer = AsyncResource.bind(done);
        // pg writes the callback into the object that it is given.
        query(
          Object.create(given) as QueryConfig,
          typeof values === 'function' ? undefined : values,
          (error, result) => {
            const ending = statement.ended(error ?? undefined, result);
            if (ending) void ending.then(() => answer(error, result));
            else answer(error, result);
          },
        );
        return answer;
      });
      return undefined;
    }),
  ];
}

function awaitEnd(statement: Statement, sent: Promise<Answer>): Promise<Answer> {
  return sent.then(
    (answer) => statement.ended(undefined, answer)?.then(() => answer) ?? answer,
    async (error: unknown) => {
      await statement.ended(error, undefined);
      throw error;
    },
  );
}
