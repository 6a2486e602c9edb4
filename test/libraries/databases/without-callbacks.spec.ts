import { Agent, createServer, get } from 'node:http';
import { once } from 'node:events';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { closeAll, closeScope, gate, onCleanup, openScope } from '../../rig/index.js';
import { ORMS } from './orms/index.js';
import { startRunner } from './orms/typeorm.js';
import { elsewhere, NEW, OLD, startShop, startWriter } from './shop.js';

let shop;
let writer;
let id;
beforeAll(async () => (shop = await startShop()), 60_000);
afterAll(closeAll);
beforeEach(async () => {
  openScope();
  id = await shop.addProduct();
});
afterEach(closeScope);

describe('a loader that reads through a runner which was started elsewhere', () => {
  let runner;
  let price;
  beforeEach(async () => {
    writer = await startWriter(ORMS.TypeORM, shop.postgres, shop.redis);
    runner = await elsewhere(() => startRunner(writer.client));
    onCleanup(() => elsewhere(() => runner.rollbackTransaction().then(() => runner.release())));
    await elsewhere(() => runner.manager.update('product', id, { price: NEW }));
    price = async () => (await runner.manager.findOneBy('product', { id })).price;
  });

  it.each([
    ['a part', () => writer.cache.getOrAdd(id, price)],
    ['an untracked part', () => writer.app.factory.untracked(() => writer.cache.getOrAdd(id, price))],
    [
      'a part in memory',
      () => writer.app.factory.get({ name: 'near', policy: { provider: 'memory' } }).getOrAdd(id, price),
    ],
    [
      'a batch',
      async () => (await writer.cache.getOrAddMany([id], async () => new Map([[id, await price()]]))).get(id),
    ],
    ['a failure', () => writer.cache.getOrAdd(id, async () => Promise.reject(await price())).catch((error) => error)],
  ])('keeps a page that is built on %s from being stored or shared', async (_, part) => {
    const [page, held] = [['page', id], gate()];
    const loading = elsewhere(() => writer.cache.getOrAdd(page, () => held.wait().then(part)));
    await held.reached;
    const joined = elsewhere(() => writer.cache.getOrAdd(page, () => shop.committedPrice(id)));
    held.open();
    expect([await loading, await joined]).toEqual([NEW, OLD]);
    expect([await shop.cached(page), await shop.cached(page, writer)]).not.toContain(NEW);
  });
});

const BEGINNINGS = {
  TypeORM(client) {
    const runner = client.createQueryRunner();
    return [runner.startTransaction(), () => runner.rollbackTransaction().then(() => runner.release())];
  },
  Knex: (client) => [client.transaction(), (trx) => trx.rollback()],
  Sequelize: (client) => [client.transaction(), (transaction) => transaction.rollback()],
  MikroORM(client) {
    const manager = client.em.fork();
    return [manager.begin(), () => manager.rollback()];
  },
};

describe.each(Object.entries(BEGINNINGS))('a %s transaction that is begun before the first await', (orm, begin) => {
  beforeEach(async () => (writer = await startWriter(ORMS[orm], shop.postgres, shop.redis)));

  /** Writes `inside` in a transaction, which stays open until the test ends. */
  async function openAndWrite() {
    const [starting, rollBack] = begin(writer.client);
    const transaction = await starting;
    onCleanup(() => rollBack(transaction));
    await writer.cache.set(['inside', id], NEW);
  }
  const writeOutside = () => writer.cache.set(['outside', id], NEW);
  const stored = () => Promise.all(['inside', 'outside'].map((side) => shop.cached([side, id])));

  it.each([
    ['a call', writeOutside],
    ['an async function', async () => Promise.resolve().then(writeOutside)],
  ])('leaves outside %s beside it in Promise.all', async (_, sibling) => {
    await elsewhere(() => Promise.all([openAndWrite(), sibling()]));
    expect(await stored()).toEqual([undefined, NEW]);
  });

  it('leaves outside the next request on its socket', async () => {
    const handlers = [openAndWrite, writeOutside];
    const server = createServer((_, response) => void handlers.shift()!().then(() => response.end()));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    onCleanup(() => (agent.destroy(), server.close()));
    const target = { host: '127.0.0.1', port: server.address().port, agent };
    for (let request = 0; request < 2; request++)
      await new Promise((resolve) => get(target, (response) => response.resume().on('end', resolve)));
    expect(await stored()).toEqual([undefined, NEW]);
  });
});
