import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { closeAll, closeScope, gate, openScope } from '../../rig/index.js';
import { MARIADB_ORMS, ORMS } from './orms/index.js';
import { elsewhere, NEW, OLD, startShop, startWriter } from './shop.js';

const failure = new Error('Out of stock.');
const FAILING_SQL = 'select * from nowhere';

const SETUPS = Object.entries({ PostgreSQL: ORMS, MariaDB: MARIADB_ORMS }).flatMap(([database, orms]) =>
  Object.entries(orms).map(([name, orm]) => [name, database, orm]),
);

const shops = {};
beforeAll(async () => {
  for (const [, database] of SETUPS) shops[database] ??= await startShop(database);
}, 120_000);
afterAll(closeAll);

describe.each(SETUPS)('%s on %s', (_, database, orm) => {
  let shop;
  beforeAll(() => {
    shop = shops[database];
  });
  const forms = Object.keys(orm.forms);
  let writer;

  /** Gives the tests of a `describe` a writer of their own. */
  function useWriter(options?) {
    beforeAll(async () => {
      openScope();
      writer = await startWriter(orm, shop.url, shop.redis, options);
    });
    afterAll(closeScope);
  }

  async function evictWhileOthersRead(form, isolation?) {
    const id = await shop.addProduct();
    const work = async (transaction) => {
      await writer.prices.change(id, NEW, transaction);
      expect([await shop.read(id), await shop.read(id, writer)]).toEqual([OLD, OLD]);
    };
    await writer.transact(form, work, isolation);
    return id;
  }

  async function loadAndRollBack(form, isolation?) {
    const id = await shop.addProduct();
    let seenMeanwhile;
    const work = async (transaction) => {
      await transaction.setPrice(id, NEW);
      expect(await writer.cache.getOrAdd(id, () => transaction.price(id))).toBe(NEW);
      seenMeanwhile = [await shop.read(id, writer), await shop.read(id)];
      throw failure;
    };
    await expect(writer.transact(form, work, isolation)).rejects.toBe(failure);
    return [...seenMeanwhile, await shop.agreedPrice(id, writer)];
  }

  const write = async (transaction, id, price = NEW) => {
    await transaction.setPrice(id, price);
    await writer.cache.set(id, price);
  };

  describe('followed', () => {
    useWriter();

    describe.each(forms)('with %s', (form) => {
      describe.each(['READ COMMITTED', 'REPEATABLE READ'])('under %s', (isolation) => {
        it('gives the new row after the commit, though others read the old one after the eviction', async () => {
          expect(await shop.agreedPrice(await evictWhileOthersRead(form, isolation), writer)).toBe(NEW);
        });

        it('shows nobody else a row that it loaded and rolled back', async () => {
          expect(await loadAndRollBack(form, isolation)).toEqual([OLD, OLD, OLD]);
        });
      });

      it('shares nothing from a snapshot that is older than a finished invalidation', async () => {
        const id = await shop.addProduct();
        const work = async (transaction) => {
          await transaction.price(id);
          await elsewhere(() => shop.reader.prices.change(id, NEW, shop));
          return writer.cache.getOrAdd(id, () => transaction.price(id));
        };
        expect(await writer.transact(form, work, 'REPEATABLE READ')).toBe(OLD);
        expect(await shop.agreedPrice(id, writer)).toBe(NEW);
      });

      it('stores a write at the commit, and not before', async () => {
        const id = await shop.addProduct();
        await writer.transact(form, async (transaction) => {
          await write(transaction, id);
          expect([await shop.cached(id), await shop.cached(id, writer)]).toEqual([undefined, undefined]);
        });
        expect(await shop.cached(id, writer)).toBe(NEW);
      });

      it('agrees with the database when a statement has failed, after which only MariaDB commits', async () => {
        const id = await shop.addProduct();
        const committing = writer.transact(form, async (transaction) => {
          await transaction.setPrice(id, NEW);
          await transaction.execute(FAILING_SQL).catch(() => {});
          await writer.cache.set(id, NEW);
        });
        // MikroORM 7 alone notices.
        await committing.catch((error) => expect(error.name).toBe('AbortedTransactionError'));
        expect(await shop.agreedPrice(id, writer)).toBe(database === 'MariaDB' ? NEW : OLD);
      });

      it('holds a write of a savepoint until the outermost commit', async () => {
        const id = await shop.addProduct();
        await writer.transact(form, async (transaction) => {
          await transaction.savepoint((savepoint) => write(savepoint, id));
          expect(await shop.cached(id, writer)).toBeUndefined();
        });
        expect(await shop.cached(id, writer)).toBe(NEW);
      });

      it('drops the write of a savepoint that rolls back, and stores a later one', async () => {
        const [undone, kept] = [await shop.addProduct(), await shop.addProduct()];
        await writer.transact(form, async (transaction) => {
          const savepoint = transaction.savepoint((inner) => write(inner, undone).then(() => Promise.reject(failure)));
          await expect(savepoint).rejects.toBe(failure);
          expect(await writer.cache.getOrAdd(undone, () => transaction.price(undone))).toBe(OLD);
          await write(transaction, kept);
        });
        expect([await shop.agreedPrice(undone, writer), await shop.cached(kept, writer)]).toEqual([OLD, NEW]);
      });

      it.each([
        [0, 1],
        [1, 0],
      ])('ends each of two transactions that began in one tick by itself, number %i first', async (...order) => {
        const runs = (await Promise.all([shop.addProduct(), shop.addProduct()])).map((id) => {
          const held = gate();
          const ended = writer.transact(form, async (transaction) => {
            await held;
            await writer.prices.change(id, NEW, transaction);
            await shop.read(id, writer);
          });
          return { id, held, ended };
        });
        await Promise.all(runs.map(({ held }) => held.reached));
        const prices = [];
        for (const { id, held, ended } of order.map((index) => runs[index])) {
          held.open();
          await ended;
          prices.push(await shop.read(id, writer));
        }
        expect(prices).toEqual([NEW, NEW]);
      });

      it('ends a transaction on another connection by itself, and goes on with the outer one', async () => {
        const [inner, outer] = [await shop.addProduct(), await shop.addProduct()];
        const work = async (transaction) => {
          await writer.transact(form, async (independent) => {
            await writer.prices.change(inner, NEW, independent);
            await shop.read(inner, writer);
          });
          expect(await shop.read(inner, writer)).toBe(NEW);
          await write(transaction, outer);
          throw failure;
        };
        await expect(writer.transact(form, work)).rejects.toBe(failure);
        expect(await shop.agreedPrice(outer, writer)).toBe(OLD);
      });

      it('repeats an eviction for the outer transaction that was made inside an independent one', async () => {
        const id = await shop.addProduct();
        await writer.transact(form, async (outer) => {
          await writer.transact(form, () => writer.prices.change(id, NEW, outer));
          expect(await shop.read(id, writer)).toBe(OLD);
        });
        expect(await shop.agreedPrice(id, writer)).toBe(NEW);
      });

      it('stores no write for the outer transaction when only an independent one commits', async () => {
        const id = await shop.addProduct();
        const work = async (outer) => {
          await writer.transact(form, () => write(outer, id));
          expect(await shop.read(id, writer)).toBe(OLD);
          throw failure;
        };
        await expect(writer.transact(form, work)).rejects.toBe(failure);
        expect(await shop.agreedPrice(id, writer)).toBe(OLD);
      });

      it('stores a write that was made inside two transactions once both have committed', async () => {
        const id = await shop.addProduct();
        await shop.read(id, writer);
        await writer.app.factory.transaction(async () => {
          await writer.transact(form, (transaction) => write(transaction, id));
          expect(await shop.cached(id, writer)).toBeUndefined();
        });
        expect(await shop.cached(id, writer)).toBe(NEW);
      });

      it('keeps the writes of the outer transaction when an independent one rolls back', async () => {
        const id = await shop.addProduct();
        await writer.transact(form, async (outer) => {
          await write(outer, id);
          await expect(writer.transact(form, () => Promise.reject(failure))).rejects.toBe(failure);
        });
        expect(await shop.cached(id, writer)).toBe(NEW);
      });

      it('caches again once the transaction has ended, and caches a loader that opens its own', async () => {
        const id = await shop.addProduct();
        await writer.transact(form, (transaction) => transaction.price(id));
        await writer.cache.getOrAdd(id, () => writer.transact(form, (transaction) => transaction.price(id)));
        expect(await shop.cached(id)).toBe(OLD);
      });
    });
  });

  describe('with one connection, which the pool hands from caller to caller', () => {
    useWriter({ poolSize: 1 });

    it.each(forms)('keeps the transactions of %s apart', async (form) => {
      const ids = await Promise.all(Array.from({ length: 6 }, shop.addProduct));
      await Promise.allSettled(
        ids.map((id, index) =>
          writer.transact(form, async (transaction) => {
            await write(transaction, id);
            if (index % 2 === 1) throw failure;
          }),
        ),
      );
      const cached = await Promise.all(ids.map((id) => shop.cached(id, writer)));
      expect(cached).toEqual([NEW, undefined, NEW, undefined, NEW, undefined]);
    });
  });

  describe('not followed', () => {
    useWriter({ follow: false });

    it('keeps the old row, and shares one that never existed', async () => {
      expect(await shop.read(await evictWhileOthersRead(forms[0]))).toBe(OLD);
      expect(await loadAndRollBack(forms[0])).toEqual([NEW, NEW, NEW]);
    });
  });
});
