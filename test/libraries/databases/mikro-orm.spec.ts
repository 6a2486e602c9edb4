import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { EntitySchema, MikroORM, RequestContext, Utils, wrap } from '@mikro-orm/postgresql';
import DataLoader from 'dataloader';
import { CacheConfigurationError } from 'nestjs-coherent-cache';
import { closeAll, closeScope, gate, onCleanup, openScope } from '../../rig/index.js';
import { openPool } from '../postgres.js';
import { elsewhere, NEW, OLD, startNode, startShop } from './shop.js';

const UNFLUSHED = 3;
const failure = new Error('Out of stock.');

class Item {}
class Shelf {}
class Size {}

const key = { type: 'number', primary: true };
const entities = () => [
  new EntitySchema({ class: Size, embeddable: true, properties: { width: { type: 'number' } } }),
  new EntitySchema({
    class: Shelf,
    properties: {
      id: key,
      builtAt: { type: 'Date' },
      load: { type: 'bigint' },
      labels: { type: 'json' },
      size: { kind: 'embedded', entity: () => Size },
      items: { kind: '1:m', entity: () => Item, mappedBy: 'shelf' },
      offers: { kind: 'm:n', entity: () => Item, owner: true, pivotTable: 'offer' },
    },
  }),
  new EntitySchema({
    class: Item,
    filters: { cheap: { name: 'cheap', cond: ({ most }) => ({ price: { $lte: most } }) } },
    properties: { id: key, price: { type: 'number' }, shelf: { kind: 'm:1', entity: () => Shelf, nullable: true } },
  }),
];
const ITEM_TABLE = 'item (id serial primary key, price int not null, shelf_id int)';

let shop;
let orm;
let node;
let cache;
let id;

async function start(options = {}, providers = []) {
  orm = await MikroORM.init({ clientUrl: shop.postgres, entities: entities(), ...options });
  const started = orm;
  onCleanup(() => started.close());
  node = await startNode(shop.redis, { providers: [{ provide: MikroORM, useValue: orm }, ...providers] });
  ({ cache } = node);
}

const request = (work) => RequestContext.create(orm.em, work);
const priceIn = (em, options?) => async () => (await em.findOne(Item, id, options)).price;
const stored = async () => (await shop.pool.query('select price from item where id = $1', [id])).rows[0]?.price;
const change = () => shop.pool.query('update item set price = $2 where id = $1', [id, NEW]);
/** What the caller gets, and what everyone else does. */
const load = async (loader) => [await cache.getOrAdd(id, loader), await shop.cached(id, node)];
const warnings = () => node.app.logs.filter(({ level }) => level === 'warn');

beforeAll(async () => {
  shop = await startShop();
  await shop.pool.query(`create table ${ITEM_TABLE}; create schema north; create table north.${ITEM_TABLE};
    create table offer (shelf_id int, item_id int, primary key (shelf_id, item_id));
    create table shelf (id serial primary key, built_at timestamptz, load bigint, labels jsonb, size_width int)`);
  await shop.pool.query('create database lagging');
}, 60_000);
afterAll(closeAll);
beforeEach(async () => {
  openScope();
  [{ id }] = (await shop.pool.query(`insert into shelf values (default, now(), 7, '["a"]', 5) returning id`)).rows;
  await shop.pool.query('insert into item values ($1, $2, $1)', [id, OLD]);
});
afterEach(closeScope);

describe(`MikroORM ${Utils.getORMVersion()}`, () => {
  describe('a loader', () => {
    beforeEach(() => start());

    it.each([
      ['findOne', () => priceIn(orm.em)()],
      ['find', async () => (await orm.em.find(Item, { id }))[0].price],
      ['a repository', async () => (await orm.em.getRepository(Item).findOne(id)).price],
      ['a query builder', async () => (await orm.em.qb(Item).where({ id }).getSingleResult()).price],
      ['a relation', async () => (await (await orm.em.findOne(Shelf, id)).items.load())[0].price],
      ['the manager of the request', () => priceIn(RequestContext.getEntityManager())()],
      ['a transaction of its own', () => orm.em.transactional((em) => priceIn(em)())],
      ['a fork that keeps the identity map', () => priceIn(orm.em.fork({ clear: false }))()],
    ])('gets the row of the database through %s, and leaves the changes of the request alone', (_, loader) =>
      request(async () => {
        const item = await orm.em.findOne(Item, id, { populate: ['shelf.items'] });
        await change();
        item.price = UNFLUSHED;
        expect([...(await load(loader)), await stored()]).toEqual([NEW, NEW, NEW]);
        await orm.em.flush();
        expect(await stored()).toBe(UNFLUSHED);
      }),
    );

    it('gets nothing of a transaction that was rolled back', () =>
      request(async () => {
        await orm.em.findOne(Item, id);
        const work = async (em) => {
          (await em.findOne(Item, id)).price = NEW;
          await em.flush();
          throw failure;
        };
        await expect(orm.em.transactional(work)).rejects.toBe(failure);
        expect(await load(priceIn(orm.em))).toEqual([OLD, OLD]);
      }));

    it('gets nothing that the loader around it has read', () =>
      request(async () => {
        const page = async () => (await priceIn(orm.em)(), await change(), load(priceIn(orm.em)));
        expect(await cache.getOrAdd(['page', id], page)).toEqual([NEW, NEW]);
      }));

    it('keeps the filter parameters and the schema of the request', () =>
      request(async () => {
        await shop.pool.query('insert into north.item values (1, 10), (2, 20)');
        orm.em.schema = 'north';
        orm.em.setFilterParams('cheap', { most: 10 });
        const prices = async () => (await orm.em.find(Item, {}, { filters: ['cheap'] })).map(({ price }) => price);
        expect(await load(prices)).toEqual([[10], [10]]);
      }));

    it('passes by the result cache, which other code still uses', async () => {
      const read = () => priceIn(orm.em.fork(), { cache: 60_000 })();
      await read();
      await change();
      expect([await read(), ...(await load(read))]).toEqual([OLD, NEW, NEW]);
    });

    it('reads in the transaction that it is called in', () =>
      orm.em.transactional(async (em) => {
        await em.nativeUpdate(Item, id, { price: NEW });
        expect(await load(priceIn(orm.em))).toEqual([NEW, undefined]);
        expect(warnings().filter(({ message }) => /MikroORM/.test(message))).toEqual([]);
      }));

    it('is not cached if it reads through a transaction that was begun elsewhere', async () => {
      const em = orm.em.fork();
      await elsewhere(() => em.begin());
      onCleanup(() => em.rollback());
      await em.nativeUpdate(Item, id, { price: NEW });
      expect(await load(priceIn(em))).toEqual([NEW, undefined]);
    });

    it('is not cached if it reads what a transaction that has ended remembers', async () => {
      const ended = gate();
      let late!: Promise<unknown>;
      const work = async (em) => {
        (await em.findOne(Item, id)).price = NEW;
        late = ended.wait().then(() => load(() => orm.em.getReference(Item, id).price));
        throw failure;
      };
      await expect(orm.em.transactional(work)).rejects.toBe(failure);
      ended.open();
      expect(await late).toEqual([NEW, undefined]);
    });

    it.each([
      ['init', (shelf) => wrap(shelf).init()],
      ['populate', (shelf) => orm.em.populate(shelf, ['items'])],
      ['refresh', (shelf) => orm.em.refresh(shelf)],
    ])('can %s an entity of the request, and is then not cached', (_, fill) =>
      request(async () => {
        const { shelf } = await orm.em.findOne(Item, id);
        expect(await load(async () => (await fill(shelf), shelf.size.width))).toEqual([5, undefined]);
        expect(warnings()).toHaveLength(1);
      }),
    );

    it('loses no write, whether it flushes or the request does', () =>
      request(async () => {
        await load(async () => {
          (await orm.em.findOne(Item, id)).price = NEW;
          await orm.em.flush();
          return orm.em.create(Item, { id: -id, price: NEW }).price;
        });
        expect([await stored(), await shop.cached(id, node)]).toEqual([NEW, undefined]);
        await orm.em.flush();
        expect(await orm.em.fork().count(Item, -id)).toBe(1);
      }));

    it.each([
      ['flush', () => orm.em.flush()],
      ['transactional', () => orm.em.transactional(async () => {})],
    ])('leaves a later change of its entity for %s to write', (_, write) =>
      request(async () => {
        let item;
        await load(async () => (item = await orm.em.findOne(Item, id)).price);
        item.price = NEW;
        await write();
        expect(await stored()).toBe(NEW);
      }),
    );

    it('can load a relation of a cached entity', () =>
      request(async () => {
        const item = () => cache.getOrAdd(['item', id], () => orm.em.findOne(Item, id));
        await item();
        expect(await load(async () => (await wrap((await item()).shelf).init()).size.width)).toEqual([5, 5]);
      }));
  });

  it('gives a loader the row of the database through a fork that is older than the app', async () => {
    await start({}, [{ provide: 'fork', inject: [MikroORM], useFactory: ({ em }) => em.fork() }]);
    const em = node.app.module.get('fork');
    const item = await em.findOne(Item, id);
    await change();
    expect(await load(priceIn(em))).toEqual([NEW, NEW]);
    expect(await em.findOne(Item, id)).toBe(item);
  });

  it("lets a loader fill a collection of the request through MikroORM's dataloader, and does not cache it", async () => {
    await start({ dataloader: true });
    await request(async () => {
      const shelf = await orm.em.findOne(Shelf, id);
      expect(await load(async () => (await shelf.items.load()).length)).toEqual([1, undefined]);
      expect(shelf.items[0]).toBe(await orm.em.findOne(Item, id));
    });
  });

  it('flushes a change to an entity that a DataLoader has fetched through the same fork', async () => {
    await start();
    node.app.factory.followTransactions(DataLoader);
    const em = orm.em.fork();
    const items = new DataLoader((ids) => em.find(Item, [...ids]));
    (await items.load(id)).price = NEW;
    await em.flush();
    expect(await stored()).toBe(NEW);
  });

  it("leaves MikroORM's dataloader as it is outside loaders", async () => {
    await start({ dataloader: true });
    node.app.factory.followTransactions(DataLoader);
    await shop.pool.query('insert into offer values ($1, $1)', [id]);
    await request(async () => {
      const shelf = await orm.em.findOne(Shelf, id);
      const [offer] = await shelf.offers.load();
      expect([offer === (await orm.em.findOne(Item, id)), warnings()]).toEqual([true, []]);
    });
  });

  it('gives a loader the primary, and other code the replica', async () => {
    const clientUrl = shop.postgres.replace(/postgres$/, 'lagging');
    await openPool(clientUrl).query(`create table ${ITEM_TABLE}; insert into item values (${id}, ${OLD})`);
    await start({ replicas: [{ clientUrl, dbName: 'lagging' }] });
    await change();
    const read = () => priceIn(orm.em.fork())();
    expect([await read(), ...(await load(read))]).toEqual([OLD, NEW, NEW]);
  });

  it('keeps a transaction open while a subscriber vetoes its commit', async () => {
    await start();
    const em = orm.em.fork({ freshEventManager: true });
    const vetoes = [failure];
    em.getEventManager().registerSubscriber({
      beforeTransactionCommit: () => vetoes.length > 0 && Promise.reject(vetoes.pop()),
    });
    await em.begin();
    await cache.set(id, NEW);
    await expect(em.commit()).rejects.toBe(failure);
    await em.commit();
    expect(await shop.cached(id, node)).toBe(NEW);
  });

  it('ends a transaction whose commit fails, with no rollback', async () => {
    await start();
    const em = orm.em.fork();
    await em.begin();
    await em.execute(
      'create temp table once (id int unique deferrable initially deferred); insert into once values (1), (1)',
    );
    const context = em.getTransactionContext();
    onCleanup(() =>
      em
        .getConnection()
        .rollback(context)
        .catch(() => {}),
    );
    await expect(em.commit()).rejects.toThrow('duplicate key');
    expect(await load(() => OLD)).toEqual([OLD, OLD]);
  });

  it('refuses to follow a version whose insides are not as expected', async () => {
    await start();
    const other = await MikroORM.init({ clientUrl: shop.postgres, entities: entities() });
    onCleanup(() => other.close());
    other.em.getConnection().begin = undefined;
    const starting = startNode(shop.redis, { providers: [{ provide: MikroORM, useValue: other }] });
    await expect(starting).rejects.toThrow(CacheConfigurationError);
  });

  describe('an entity', () => {
    beforeEach(() => start());

    it.each([
      ['a collection', Shelf, { populate: ['items'] }],
      ['a reference', Item, {}],
      ['some of its fields', Item, { fields: ['shelf.labels'] }],
      ['a part of a collection', Shelf, { populate: ['items'], populateWhere: { items: { price: OLD } } }],
    ])('with %s is a hit, and has nothing to flush', async (_, type, options) => {
      const entity = await orm.em.fork().findOne(type, id, options);
      await cache.set(id, entity);
      const hit = await cache.get(id);
      expect(hit).toBeInstanceOf(type);
      expect([wrap(hit).toJSON(), hit.items?.isPartial()]).toEqual([wrap(entity).toJSON(), entity.items?.isPartial()]);
      const work = wrap(hit, true).__em.getUnitOfWork();
      work.computeChangeSets();
      expect(work.getChangeSets()).toEqual([]);
      expect(await cache.set(id, hit)).toBe(true);
    });

    it.each([
      ['a column', (shelf) => (shelf.items[0].price = NEW)],
      ['an embeddable', (shelf) => shelf.size.width++],
      ['a collection', (shelf) => shelf.items.removeAll()],
      ['a pivot table', (shelf) => shelf.offers.add(shelf.items[0])],
    ])('with a change to %s is stored only once that is flushed', async (_, edit) => {
      const em = orm.em.fork();
      const shelf = await em.findOne(Shelf, id, { populate: ['items', 'offers'] });
      edit(shelf);
      await expect(cache.set(id, shelf)).rejects.toThrow('not flushed');
      await em.flush();
      expect(await cache.set(id, shelf)).toBe(true);
    });

    it('that has just been inserted is stored', async () => {
      const em = orm.em.fork();
      const fields = { builtAt: new Date(), load: 1n, labels: { b: 1, a: 2 }, size: { width: 1 } };
      const shelf = em.create(Shelf, { id: -id, ...fields, items: [{ id: -id, price: OLD }] });
      await em.flush();
      expect(await cache.set(id, shelf)).toBe(true);
    });
  });
});
