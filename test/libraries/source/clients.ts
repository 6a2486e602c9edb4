import { EntitySchema, MikroORM } from '@mikro-orm/postgresql';
import { and, eq, isNotNull, relations, sql } from 'drizzle-orm';
import { drizzle as connectDrizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable, serial, text } from 'drizzle-orm/pg-core';
import createKnex from 'knex';
import { Kysely, PostgresDialect, sql as kyselySql } from 'kysely';
import pg from 'pg';
import { DataTypes, Op, Sequelize } from 'sequelize';
import * as typeOrm1 from 'typeorm';
import * as typeOrm03 from 'typeorm-0.3';
import { onCleanup } from '../../rig/index.js';
import '../databases/require-nest.js';
import { finish, type Orm, savepointAsSql } from '../databases/orms/orm.js';
import { openPool } from '../postgres.js';

// The set-ups import nestjs-cls, which has to come after require-nest has run.
export const { ORMS } = await import('../databases/orms/index.js');

/** What an app does with the tables of `TRACKER`, in one library's own words. */
export interface Tracker {
  /** Left out for a library that cannot be followed. */
  client?: any;
  byId(id: number): PromiseLike<string>;
  page(projectId: number): PromiseLike<{ title: string }[]>;
  /** The names of the assignees of a project's tasks. */
  assignees(projectId: number): PromiseLike<(string | null | undefined)[]>;
  count(projectId: number): PromiseLike<unknown>;
  rename(id: number, title: string): PromiseLike<unknown>;
  /** In a transaction that the library opens by itself, if it has such a thing. */
  add(projectId: number): PromiseLike<unknown>;
}

const typeOrm = (version) => async (url) => {
  const id = { type: 'int', primary: true, generated: true };
  const [string, number] = [{ type: 'text' }, { type: 'int' }];
  const assignee = { type: 'many-to-one', target: 'users', joinColumn: { name: 'assignee_id' } };
  const entities = [
    { name: 'users', columns: { id, name: string } },
    { name: 'tasks', columns: { id, title: string, project_id: number }, relations: { assignee } },
  ].map((entity) => new version.EntitySchema(entity));
  const client = await new version.DataSource({ type: 'postgres', driver: pg, url, entities }).initialize();
  onCleanup(() => client.destroy());
  const tasks = client.getRepository('tasks');
  const order = { id: 'ASC' };
  return {
    client,
    byId: async (id) => (await tasks.findOneBy({ id })).title,
    page: (project_id) => tasks.find({ where: { project_id, title: version.Not(version.IsNull()) }, order, take: 5 }),
    assignees: async (project_id) =>
      (await tasks.find({ where: { project_id }, relations: { assignee: true }, order })).map(
        (it) => it.assignee?.name,
      ),
    count: (project_id) => tasks.countBy({ project_id }),
    rename: (id, title) => tasks.save({ id, title }),
    add: (project_id) => tasks.save({ project_id, title: 'added' }),
  };
};

const prisma = (orm: Orm) => async (url) => {
  const { client: clients, close } = await orm.connect(url, 5);
  onCleanup(close!);
  const { tasks, projects } = clients.extended;
  const orderBy = { id: 'asc' };
  return {
    client: clients.plain,
    byId: async (id) => (await tasks.findUnique({ where: { id } })).title,
    page: (project_id) => tasks.findMany({ where: { project_id, title: { not: null } }, orderBy, take: 5 }),
    assignees: async (project_id) =>
      (await tasks.findMany({ where: { project_id }, include: { assignee: true }, orderBy })).map(
        (it) => it.assignee?.name,
      ),
    count: (project_id) => tasks.count({ where: { project_id } }),
    rename: (id, title) => clients.plain.$transaction([clients.plain.tasks.update({ where: { id }, data: { title } })]),
    add: (id) => projects.update({ where: { id }, data: { tasks: { create: { title: 'added' } } } }),
  };
};

async function drizzle(url) {
  const users = pgTable('users', { id: serial().primaryKey(), name: text() });
  const columns = { id: serial().primaryKey(), title: text(), project_id: integer(), assignee_id: integer() };
  const tasks = pgTable('tasks', columns);
  const ofTasks = relations(tasks, ({ one }) => ({
    assignee: one(users, { fields: [tasks.assignee_id], references: [users.id] }),
  }));
  const client = connectDrizzle(openPool(url), { schema: { users, tasks, ofTasks } });
  const of = (projectId) => eq(tasks.project_id, projectId);
  return {
    client,
    byId: async (id) => (await client.query.tasks.findFirst({ where: eq(tasks.id, id) })).title,
    page: (id) =>
      client
        .select()
        .from(tasks)
        .where(and(of(id), isNotNull(tasks.title)))
        .orderBy(tasks.id)
        .limit(5),
    assignees: async (id) =>
      (await client.query.tasks.findMany({ where: of(id), with: { assignee: true }, orderBy: tasks.id })).map(
        (it) => it.assignee?.name,
      ),
    count: (id) => client.$count(tasks, of(id)),
    rename: (id, title) => client.update(tasks).set({ title }).where(eq(tasks.id, id)),
    add: (project_id) => client.insert(tasks).values({ project_id, title: sql`'added'` }),
  };
}

async function knex(connection) {
  const client = createKnex({ client: 'pg', connection });
  onCleanup(() => client.destroy());
  const of = (project_id) => client('tasks').where({ project_id });
  return {
    client,
    byId: async (id) => (await client('tasks').where({ id }).first()).title,
    page: (id) => of(id).whereNotNull('title').orderBy('id').limit(5),
    assignees: async (id) =>
      (await of(id).leftJoin('users', 'users.id', 'assignee_id').select('tasks.*', 'name').orderBy('tasks.id')).map(
        (it) => it.name,
      ),
    count: async (id) => (await of(id).count().first()).count,
    rename: (id, title) => client('tasks').where({ id }).update({ title }),
    add: (project_id) => client.batchInsert('tasks', [{ project_id, title: 'added' }]),
  };
}

const openKysely = (url, max?) => new Kysely<any>({ dialect: new PostgresDialect({ pool: openPool(url, max) }) });

async function kysely(url) {
  const db = openKysely(url);
  const of = (projectId) => db.selectFrom('tasks').where('project_id', '=', projectId);
  return {
    byId: async (id) => (await db.selectFrom('tasks').selectAll().where('id', '=', id).executeTakeFirst()).title,
    page: (id) => of(id).selectAll().where('title', 'is not', null).orderBy('id').limit(5).execute(),
    async assignees(id) {
      const joined = of(id).leftJoin('users', 'users.id', 'assignee_id').select(['assignee_id', 'name']);
      return (await joined.orderBy('tasks.id').execute()).map((it) => it.name);
    },
    count: async (id) => (await of(id).select(db.fn.countAll().as('count')).executeTakeFirst()).count,
    rename: (id, title) => db.updateTable('tasks').set({ title }).where('id', '=', id).execute(),
    add: (project_id) => db.insertInto('tasks').values({ project_id, title: 'added' }).execute(),
  };
}

async function sequelize(url) {
  const client = new Sequelize(url, { logging: false, define: { timestamps: false } });
  onCleanup(() => client.close());
  const tasks: any = client.define('task', { title: DataTypes.TEXT, project_id: DataTypes.INTEGER });
  tasks.belongsTo(client.define('user', { name: DataTypes.TEXT }), { as: 'assignee', foreignKey: 'assignee_id' });
  return {
    client,
    byId: async (id) => (await tasks.findByPk(id)).title,
    page: (project_id) => tasks.findAll({ where: { project_id, title: { [Op.ne]: null } }, order: ['id'], limit: 5 }),
    assignees: async (project_id) =>
      (await tasks.findAll({ where: { project_id }, include: 'assignee', order: ['id'] })).map(
        (it) => it.assignee?.name,
      ),
    count: (project_id) => tasks.count({ where: { project_id } }),
    rename: (id, title) => tasks.update({ title }, { where: { id } }),
    add: (project_id) => tasks.create({ project_id, title: 'added' }),
  };
}

async function mikroOrm(clientUrl) {
  const id = { type: 'number', primary: true };
  const assignee = { kind: 'm:1', entity: (): any => entities[0], nullable: true };
  const entities = [
    { name: 'users', properties: { id, name: { type: 'string' } } },
    { name: 'tasks', properties: { id, title: { type: 'string' }, project_id: { type: 'number' }, assignee } },
  ].map((entity) => new EntitySchema(entity));
  const client = await MikroORM.init({ clientUrl, entities });
  onCleanup(() => client.close());
  const em: any = client.em.fork();
  const tasks = entities[1];
  const orderBy = { id: 'asc' };
  return {
    client,
    byId: async (id) => (await em.findOne(tasks, id)).title,
    page: (project_id) => em.find(tasks, { project_id, title: { $ne: null } }, { orderBy, limit: 5 }),
    assignees: async (project_id) =>
      (await em.find(tasks, { project_id }, { populate: ['assignee'], orderBy })).map((it) => it.assignee?.name),
    count: (project_id) => em.count(tasks, { project_id }),
    async rename(id, title) {
      (await em.findOne(tasks, id)).title = title;
      await em.flush();
    },
    add: (project_id) => em.persist(em.create(tasks, { project_id, title: 'added' })).flush(),
  };
}

export const TRACKERS: Record<string, (url: string) => Promise<Tracker>> = {
  TypeORM: typeOrm(typeOrm1),
  'TypeORM 0.3': typeOrm(typeOrm03),
  Prisma: prisma(ORMS.Prisma),
  'Prisma 6': prisma(ORMS['Prisma 6']),
  Drizzle: drizzle,
  Knex: knex,
  Kysely: kysely,
  Sequelize: sequelize,
  MikroORM: mikroOrm,
};

function overSql(execute: (text: string) => Promise<{ rows: any[] }>) {
  const transaction = {
    price: async (id) => (await execute(`SELECT price FROM product WHERE id = ${id}`)).rows[0].price,
    setPrice: (id, price) => execute(`UPDATE product SET price = ${price} WHERE id = ${id}`),
    execute,
    savepoint: (work) => savepointAsSql(transaction, work),
  };
  return transaction;
}

/** Libraries whose transactions are seen only at the driver. */
export const UNFOLLOWED: Record<string, Orm> = {
  Kysely: {
    connect: async (url, max) => ({ client: openKysely(url, max) }),
    forms: {
      'a callback': (db, work, isolation) =>
        db
          .transaction()
          .setIsolationLevel(isolation.toLowerCase())
          .execute((trx) => work(overSql((text) => kyselySql.raw(text).execute(trx)))),
    },
  },
  pg: {
    connect: async (url, max) => ({ client: openPool(url, max) }),
    forms: {
      async 'a raw BEGIN'(pool, work, isolation) {
        const client = await pool.connect();
        const execute = (text) => client.query(text);
        await execute('BEGIN');
        await execute(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
        return finish(
          () => work(overSql(execute)),
          () => execute('COMMIT'),
          () => execute('ROLLBACK'),
        ).finally(() => client.release());
      },
    },
  },
};
