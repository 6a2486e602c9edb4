import { AsyncResource } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { gate, onCleanup } from '../../rig/index.js';
import { ORMS, UNFOLLOWED } from './clients.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();
const SCHEMA = `CREATE TABLE product (id int PRIMARY KEY, price int UNIQUE DEFERRABLE INITIALLY DEFERRED);
INSERT INTO product VALUES (1, 10), (2, 20), (3, 30), (4, 40)`;

const formsOf = (orms, isFollowed, most) =>
  Object.entries<any>(orms).flatMap(([library, orm]) =>
    Object.keys(orm.forms)
      .filter((form) => form !== 'nestjs-cls')
      .slice(0, most)
      .map((form) => ({ library, orm, form, isFollowed })),
  );
const { TypeORM, Knex, Drizzle, Sequelize } = ORMS;
const CASES = [...formsOf(ORMS, true, 3), ...formsOf({ TypeORM, Knex, Drizzle, Sequelize, ...UNFOLLOWED }, false, 1)];

it.each(CASES)('$library with $form, followed: $isFollowed', async ({ library, orm, form, isFollowed }) => {
  const { url, sql, node } = await openDatabase(SCHEMA);
  const { client, close } = await orm.connect(url, 1);
  if (close) onCleanup(close);
  const run = async (work, isolation = 'READ COMMITTED') => {
    await Promise.resolve();
    return orm.forms[form](client, work, isolation);
  };
  await run((tx) => tx.price(1));
  const a = await node({ clients: isFollowed ? [client.plain ?? client] : [], policy: { provider: 'memory' } });
  const { items } = a;
  const price = (tx, id = 1) => items.getOrAdd(id, () => tx.price(id));
  const outside = AsyncResource.bind((work) => work());
  const fail = () => Promise.reject(new Error('undone'));

  // One that has only read stores its loads, and a snapshot's are not stored.
  await run((tx) => price(tx));
  await run((tx) => price(tx, 2), 'REPEATABLE READ');
  expect([await items.get(1), await items.get(2)]).toEqual([10, undefined]);

  // One that has written is served nothing and stores nothing.
  const undone = run(async (tx) => {
    await tx.setPrice(1, 11);
    expect([await price(tx), await price(tx, 2)]).toEqual([11, 20]);
    if (isFollowed || library in UNFOLLOWED) expect(await outside(() => items.get(1))).toBe(10);
    await fail();
  });
  await expect(undone).rejects.toThrow('undone');
  expect([await items.get(1), await items.get(2)]).toEqual([10, undefined]);

  // A commit resolves after its invalidation, whatever has become of a savepoint.
  await run(async (tx) => {
    await tx.setPrice(1, 12);
    await tx.savepoint((inner) => inner.execute('SELECT 1 / 0')).catch(() => {});
  });
  expect([await items.get(1), await run((tx) => price(tx))]).toEqual([undefined, 12]);

  // A commit that fails leaves the entry, and no distrust. Prisma 6 would never give its connection back.
  if (library !== 'Prisma 6') await run((tx) => tx.setPrice(1, 20)).catch(() => {});
  expect([await items.get(1), await run((tx) => tx.price(1))]).toEqual([12, 12]);

  if (!isFollowed && !(library in UNFOLLOWED)) return;
  expect(a.complaints().filter((text) => !text.includes('inside a transaction'))).toEqual([]);

  // What a savepoint has set in the cache goes with it.
  await run((tx) => tx.savepoint(() => items.set('held', 1).then(fail)).catch(() => {}));
  expect(await items.get('held')).toBeUndefined();

  // It has the only connection, so it must not wait for a load that needs one, and no load waits for it.
  const [waiting, reading] = [gate(), gate()];
  let other;
  await run(async (tx) => {
    other = outside(() => items.getOrAdd(3, () => (void waiting.wait(), run((own) => own.price(3)))));
    await waiting.reached;
    expect(await price(tx, 3)).toBe(30);
    const own = items.getOrAdd(4, () => reading.wait().then(() => tx.price(4)));
    await reading.reached;
    const read = async () => (await sql('SELECT price FROM product WHERE id = 4'))[0].price;
    expect(await outside(() => items.getOrAdd(4, read))).toBe(40);
    reading.open();
    await own;
  });
  expect(await other).toBe(30);
});

describe.each(['TypeORM', 'Knex', 'Sequelize', 'Prisma'])('%s', (library) => {
  // Nothing is stored beside a Prisma that is not followed.
  it.each(library === 'Prisma' ? [true] : [true, false])(
    'is trusted again once its connection is killed, followed: %s',
    async (isFollowed) => {
      const { url, sql, node } = await openDatabase(SCHEMA);
      const orm = ORMS[library];
      const { client, close } = await orm.connect(url, 1);
      onCleanup(close);
      const a = await node({ clients: isFollowed ? [client.plain ?? client] : [] });
      await a.cached('SELECT * FROM product');
      const work = async (tx) => {
        await tx.setPrice(1, 11);
        await tx.execute('SELECT pg_terminate_backend(pg_backend_pid())::text');
      };
      await expect(Object.values<any>(orm.forms)[0](client, work, 'READ COMMITTED')).rejects.toThrow(
        /terminat|connection/i,
      );
      await a.until(async () => !(await a.loads('SELECT * FROM product')));
      expect(await sql('SELECT price FROM product WHERE id = 1')).toEqual([{ price: 10 }]);
    },
  );
});
