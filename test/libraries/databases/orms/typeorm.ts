import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import mysql from 'mysql2';
import pg from 'pg';
import * as version1 from 'typeorm';
import * as version03 from 'typeorm-0.3';
import { clsForm, clsImports } from './cls.js';
import { finish, type Orm, savepointAsSql, type Transaction } from './orm.js';

export function dataSourceOptions(url: string, poolSize: number, { EntitySchema } = version1) {
  const columns = { id: { type: 'int', primary: true }, price: { type: 'int' } };
  const server = url.startsWith('mysql:') ? { type: 'mariadb', driver: mysql } : { type: 'postgres', driver: pg };
  return { ...server, url, poolSize, entities: [new EntitySchema({ name: 'product', columns })] };
}

const wrap = (manager): Transaction => ({
  price: async (id) => (await manager.findOneBy('product', { id })).price,
  setPrice: (id, price) => manager.update('product', id, { price }),
  execute: (sql) => manager.query(sql),
  savepoint: (work) => manager.transaction((inner) => work(wrap(inner))),
});

const finishRunner = (runner, work) =>
  finish(
    () => work(wrap(runner.manager)),
    () => runner.commitTransaction(),
    () => runner.rollbackTransaction(),
  ).finally(() => runner.release());

export async function startRunner(dataSource, isolation?) {
  const runner = dataSource.createQueryRunner();
  await runner.connect();
  await runner.startTransaction(isolation);
  return runner;
}

const forms: Orm['forms'] = {
  'a callback': (dataSource, work, isolation) => dataSource.transaction(isolation, (manager) => work(wrap(manager))),
  async 'a QueryRunner'(dataSource, work, isolation) {
    const runner = dataSource.createQueryRunner();
    await runner.connect();
    await runner.startTransaction(isolation);
    return finishRunner(runner, work);
  },
  async 'BEGIN as SQL'(dataSource, work, isolation) {
    const runner = dataSource.createQueryRunner();
    const level = `isolation level ${isolation}`;
    const isMariaDb = dataSource.options.type === 'mariadb';
    if (isMariaDb) await runner.query(`set transaction ${level}`);
    await runner.query(isMariaDb ? 'START TRANSACTION' : `BEGIN; set transaction ${level}`);
    const transaction = { ...wrap(runner.manager), savepoint: (inner) => savepointAsSql(transaction, inner) };
    return finish(
      () => work(transaction),
      () => runner.query('COMMIT;'),
      () => runner.query('rollback'),
    ).finally(() => runner.release());
  },
  'a QueryRunner that a helper started': async (dataSource, work, isolation) =>
    finishRunner(await startRunner(dataSource, isolation), work),
};

const connect = (version) => async (url, poolSize) => {
  const client = await new version.DataSource(dataSourceOptions(url, poolSize, version)).initialize();
  const imports = clsImports('database', client, new TransactionalAdapterTypeOrm({ dataSourceToken: 'database' }));
  return { client, module: { imports }, close: () => client.destroy() };
};

export const typeOrm: Orm = { connect: connect(version1), forms: { ...forms, 'nestjs-cls': clsForm(wrap) } };
export const typeOrm03: Orm = { connect: connect(version03), forms };
