// No MongoDB server is packaged for every machine. The sessions are the driver's own, which needs no server to begin,
// retry and end a transaction that has sent nothing.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import mongoose from 'mongoose';
import { CacheConfigurationError } from 'nestjs-coherent-cache';
import { closeAll, closeScope, onCleanup, openScope, reservePort, startRedis } from '../../rig/index.js';
import { finish } from './orms/orm.js';
import { elsewhere, NEW, OLD, startNode } from './shop.js';

const { MongoClient, MongoServerError } = mongoose.mongo;
const failure = new Error('Out of stock.');
const labelled = (label) => new MongoServerError({ message: label, errorLabels: [label] });

let redis;
let connection;
let Pet;
let app;
let cache;
let id = 0;

async function connect() {
  connection.client = new MongoClient(`mongodb://127.0.0.1:${await reservePort()}`);
  connection.readyState = 1;
  onCleanup(() => connection.client.close());
}
const start = (client = connection) => startNode(redis, { providers: [{ provide: 'mongo', useValue: client }] });
const cached = (key = id) => elsewhere(() => cache.get(key));
const pet = () => Pet.hydrate({ _id: new mongoose.Types.ObjectId(), name: 'Rex', toys: [{ name: 'ball' }] });

beforeAll(async () => ({ url: redis } = await startRedis()));
afterAll(closeAll);
beforeEach(async () => {
  openScope();
  id++;
  connection = mongoose.createConnection();
  const options = { autoCreate: false, autoIndex: false };
  Pet = connection.model('Pet', new mongoose.Schema({ name: String, toys: [{ name: String }] }, options));
  await connect();
  ({ app, cache } = await start());
});
afterEach(closeScope);

const RETRYING = {
  withTransaction: async (work) => (await connection.startSession()).withTransaction(work),
  'connection.transaction': (work) => connection.transaction(work),
  'a session of the driver': (work) => connection.getClient().withSession((session) => session.withTransaction(work)),
  'CacheFactory.transaction around one': (work) => app.factory.transaction(() => connection.transaction(work)),
};
const FORMS = {
  ...RETRYING,
  async startTransaction(work) {
    const session = await connection.startSession();
    session.startTransaction();
    return finish(
      () => work(session),
      () => session.commitTransaction(),
      () => session.abortTransaction(),
    );
  },
};

describe.each(Object.entries(FORMS))('Mongoose, with %s', (_, transact) => {
  it('stores no load and no write of a transaction that aborts', async () => {
    const work = async () => {
      await cache.getOrAdd(id, pet);
      await cache.set(-id, NEW);
      throw failure;
    };
    await expect(transact(work)).rejects.toBe(failure);
    expect([await cached(), await cached(-id)]).toEqual([undefined, undefined]);
    await cache.getOrAdd(id, () => OLD);
    expect(await cached()).toBe(OLD);
  });

  it('stores a write, and repeats a removal, at the commit', async () => {
    await transact(async () => {
      await cache.set(id, NEW);
      await cache.remove(-id);
      await elsewhere(() => cache.getOrAdd(-id, () => OLD));
      expect(await cached()).toBeUndefined();
    });
    expect([await cached(), await cached(-id)]).toEqual([NEW, undefined]);
  });

  it('gives a hit the session, inside the transaction alone', async () => {
    await cache.set(id, [pet()]);
    await transact(async (session) => {
      for (const [hit] of [await cache.getOrAdd(id, () => Promise.reject(failure)), await cache.get(id)]) {
        expect([hit.$session() === session, hit.toys[0].$session() === session]).toEqual([true, true]);
        expect((await cached())[0].$session()).toBeFalsy();
      }
    });
    expect((await cache.get(id))[0].$session()).toBeFalsy();
  });
});

describe('Mongoose', () => {
  it.each(Object.entries(RETRYING))('stores only the last attempt of %s', async (_, transact) => {
    let attempts = 0;
    await transact(async () => {
      if (++attempts > 1) return cache.set(-id, NEW);
      await cache.set(id, NEW);
      throw labelled('TransientTransactionError');
    });
    expect([attempts, await cached(), await cached(-id)]).toEqual([2, undefined, NEW]);
  });

  it('repeats a removal after the last try of a commit whose result was unknown', async () => {
    const session = await connection.startSession();
    const { transaction: before } = session;
    await session.withTransaction(async () => {
      await cache.remove(id);
      const { transaction } = session;
      transaction.transition = () => {
        transaction.transition = (state) => before.transition.call(transaction, state);
        throw labelled('UnknownTransactionCommitResult');
      };
      const { commitTransaction } = session;
      session.commitTransaction = async () => {
        await elsewhere(() => cache.getOrAdd(id, () => OLD));
        return commitTransaction.call(session);
      };
    });
    expect(await cached()).toBeUndefined();
  });

  it('ends a transaction with its session', async () => {
    const session = await connection.startSession();
    session.startTransaction();
    await cache.set(id, NEW);
    await session.endSession();
    await cache.set(-id, NEW);
    expect([await cached(), await cached(-id)]).toEqual([undefined, NEW]);
  });

  it('leaves outside a call beside withTransaction', async () => {
    const session = await connection.startSession();
    const aborted = session.withTransaction(() => cache.set(id, NEW).then(() => Promise.reject(failure)));
    await Promise.allSettled([aborted, cache.set(-id, NEW)]);
    expect([await cached(), await cached(-id)]).toEqual([undefined, NEW]);
  });

  it.each([
    ['a transaction that was begun elsewhere', {}, (session) => session.startTransaction()],
    ['a snapshot', { snapshot: true }, () => {}],
  ])('does not cache a loader that uses %s', async (_, options, begin) => {
    const session = await connection.startSession(options);
    elsewhere(() => begin(session));
    // The driver asks this of the session of each operation.
    await cache.getOrAdd(id, async () => (session.inTransaction(), NEW));
    expect(await cached()).toBeUndefined();
  });

  it('follows a connection that opens after start-up', async () => {
    connection = mongoose.createConnection();
    ({ cache } = await start());
    await connect();
    await connection.transaction(() => cache.getOrAdd(id, () => NEW));
    expect(await cached()).toBeUndefined();
  });

  it('leaves the client as it was found', async () => {
    await app.close();
    expect(Object.hasOwn(connection.client, 'startSession')).toBe(false);
  });

  it('refuses to follow a version whose insides are not as expected', async () => {
    connection.getClient = undefined;
    await expect(start()).rejects.toThrow(CacheConfigurationError);
  });
});
