import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import { intercept, type Undo } from '../../databases/interception.js';
import { loadedModules } from '../../databases/loaded-modules.js';
import { OWN_QUERY } from '../database.js';
import type { Driver } from '../peers.js';
import type { Result } from '../queries/plans.js';

const MAIN_FILE = /[\\/]node_modules[\\/]pg[\\/]lib[\\/]index\.js$/;

/** Several statements in one text give several results. */
export type Answer = Result | Result[];
type Callback = (error: unknown, answer?: Answer) => void;

interface QueryConfig {
  readonly text?: string;
  readonly name?: string;
  readonly values?: unknown;
  readonly callback?: Callback;
  /** A cursor, a stream or a COPY has it. */
  readonly submit?: unknown;
  handleReadyForQuery?(): void;
  readonly cursor?: { readonly text?: string };
  readonly [OWN_QUERY]?: true;
}

export interface Client {
  readonly connection: EventEmitter & { readonly parsedStatements?: Record<string, string> };
  /** The app may have chosen another library's. */
  readonly _Promise?: PromiseConstructor;
  query(config: string | QueryConfig, values?: unknown, callback?: Callback): unknown;
}

/** One call of `query`, from when it is sent. */
export interface Statement {
  /** `send` has to be called in here. */
  around<T extends object>(send: () => T): T;
  /** Call it as pg answers. `tell` lets the caller hear of the outcome. */
  ended(error: unknown, answer: Answer | undefined, tell: () => void): void;
  /** In place of those, where the rows go to the caller unseen. Call what it gives as the server is ready again. */
  streams(): () => void;
}

export type OnStatement = (client: Client, text: string, parameters: readonly unknown[]) => Statement;

/** An ORM may bring a copy of its own. */
export function loadedDrivers(): Driver[] {
  return loadedModules(MAIN_FILE);
}

/** Reports each statement of each client of one copy of `pg`, in the context of the code that it is for. */
export function hookDriver(
  { Client: { prototype }, Pool }: Driver,
  onStatement: OnStatement,
  onPool: (pool: object) => void,
): Undo[] {
  const pools = Object.getPrototypeOf(Pool.prototype) as { connect(callback?: () => void): unknown };
  return [
    // A pool calls back in the context of whoever has released the client, and `pool.query` sends from there.
    intercept(pools, 'connect', function (connect, callback) {
      onPool(this);
      return connect(callback && inThisContext(callback));
    }),
    intercept(prototype as unknown as Client, 'query', function (query, config, values, callback) {
      const given: QueryConfig | undefined = typeof config === 'string' ? { text: config } : config;
      // pg-native has no `connection`, and start-up says so.
      if (!given || given[OWN_QUERY] || !this.connection) return query(config, values, callback);
      const done = callback || (typeof values === 'function' ? (values as Callback) : given.callback);
      if (done && typeof done !== 'function') return query(config, values, callback);
      const { name, text } = given;
      const parameters = (typeof values !== 'function' && values) || given.values;
      const sql = text ?? given.cursor?.text ?? this.connection.parsedStatements?.[name as string];
      const statement = onStatement(
        this,
        typeof sql === 'string' ? sql : '',
        Array.isArray(parameters) ? parameters : [],
      );
      if (typeof given.submit === 'function') {
        onceReady(given, statement.streams());
        return query(config, values, callback);
      }
      // Only a callback is in step with the server's word. pg may write it into the object that it is given.
      const send = (tell: Callback): Callback => {
        let hasEnded = false;
        query({ ...given, name, text, values: parameters }, undefined, (error, answer) => {
          // pg calls twice if it cannot write a parameter.
          if (hasEnded) return tell(error, answer);
          hasEnded = true;
          statement.ended(error, answer, () => tell(error, answer));
        });
        return tell;
      };
      if (done) return void statement.around(() => send(inThisContext(done)));
      return statement.around(() =>
        new (this._Promise ?? Promise)((resolve, reject) => {
          send((error, answer) => (error ? reject(error) : resolve(answer)));
        }).catch(throwFromCaller),
      );
    }),
  ];
}

/** `AsyncResource.bind` takes many times as long. */
function inThisContext<Args extends unknown[]>(callback: (...args: Args) => void): (...args: Args) => void {
  const resource = new AsyncResource('CacheQuery');
  return (...args) => resource.runInAsyncScope(callback, undefined, ...args);
}

function onceReady(submittable: QueryConfig, listener: () => void): void {
  if (!submittable.handleReadyForQuery) return;
  const undo = intercept(submittable as Required<QueryConfig>, 'handleReadyForQuery', (handle, ...args) => {
    undo();
    listener();
    handle(...args);
  });
}

/** As pg does, so that the stack leads to the app and not to the socket. */
function throwFromCaller(error: Error): never {
  if (Object(error) === error) Error.captureStackTrace(error);
  throw error;
}
