import { types } from 'node:util';
import { Copier } from '../values/codec.js';
import type { FollowedTransaction } from './followed-transaction.js';
import { type Follower, inOwnContext } from './follower.js';

export interface Session {
  readonly client: object;
  readonly explicit: boolean;
  readonly snapshotEnabled?: boolean;
  inTransaction(): boolean;
  startTransaction(...args: unknown[]): void;
  commitTransaction(...args: unknown[]): Promise<unknown>;
  abortTransaction(...args: unknown[]): Promise<unknown>;
  withTransaction(work: (session: Session) => unknown, ...args: unknown[]): Promise<unknown>;
  endSession(...args: unknown[]): Promise<unknown>;
}

export const SESSION_METHODS: readonly (keyof Session)[] = [
  'inTransaction',
  'startTransaction',
  'commitTransaction',
  'abortTransaction',
  'withTransaction',
  'endSession',
];

interface Document {
  readonly $isMongooseModelPrototype?: true;
  readonly db: { getClient(): unknown };
  readonly _doc?: object;
  readonly $$populatedVirtuals?: object;
  $session(session: Session): unknown;
}

/** Each attempt of `withTransaction` is a transaction of its own, which it begins and ends by the session's own methods. */
export function followSession(session: Session, follower: Follower): void {
  let transaction: FollowedTransaction | undefined;
  let hasCallback = false;

  const giveSessionToHit = (hit: unknown): void => {
    if (transaction?.isAround) giveSession(hit, session);
  };
  const end = async (committed: boolean): Promise<void> => {
    const ending = transaction;
    transaction = undefined;
    Copier.watchers.delete(giveSessionToHit);
    await ending?.end(committed);
  };

  follower.interceptWeakly(session, 'startTransaction', (start, ...args) => {
    start(...args);
    void end(false);
    transaction = follower.within((begun) => begun);
    Copier.watchers.add(giveSessionToHit);
    if (!hasCallback) transaction.enter();
  });

  follower.interceptWeakly(session, 'withTransaction', (run, work, ...args) => {
    if (session.inTransaction()) return run(work, ...args);
    hasCallback = true;
    const attempt = (): unknown => inOwnContext(() => (transaction?.enter(), work(session)));
    return run(attempt, ...args).finally(() => ((hasCallback = false), end(false)));
  });

  follower.interceptWeakly(session, 'commitTransaction', async (commit, ...args) => {
    const result = await commit(...args).catch(async (error: unknown) => {
      // Such a commit is tried again, and may take effect only then.
      if (!isOfUnknownResult(error)) await end(false);
      throw error;
    });
    await end(true);
    return result;
  });

  for (const name of ['abortTransaction', 'endSession'] as const)
    follower.interceptWeakly(session, name, (call, ...args) => call(...args).finally(() => end(false)));

  // The driver asks this for each operation, which shows a loader that was handed the session.
  follower.interceptWeakly(session, 'inTransaction', (isInTransaction) => {
    if (follower.loaders.isRecording) transaction?.enter();
    if (session.snapshotEnabled)
      follower.loaders.refuse('It read from a snapshot session of MongoDB, which may be old.');
    return isInTransaction();
  });
}

function isOfUnknownResult(error: unknown): boolean {
  return (error as { errorLabels?: string[] }).errorLabels?.includes('UnknownTransactionCommitResult') === true;
}

/** To each document in `value` that the session's client could have loaded, populated ones too. */
function giveSession(value: unknown, session: Session): void {
  // The set grows while it is gone through.
  const parts = new Set([value]);
  for (const part of parts) {
    if (typeof part !== 'object' || part === null || ArrayBuffer.isView(part)) continue;
    const document = part as Document;
    if (document.$isMongooseModelPrototype && document.db.getClient() === session.client) document.$session(session);
    for (const inner of partsOf(part)) parts.add(inner);
  }
}

function partsOf(value: object): Iterable<unknown> {
  if (Array.isArray(value) || types.isMap(value) || types.isSet(value)) return value as Iterable<unknown>;
  const { _doc, $$populatedVirtuals } = value as Document;
  return _doc ? [_doc, $$populatedVirtuals] : Object.values(value);
}
