import { describe, expect, it } from '@jest/globals';
import { runCommand, startCommand } from '../../hosted/command.js';
import { eventually, onCleanup, reservePort } from '../../rig/index.js';
import { TRACKER, useDatabases } from './rig.js';

const open = useDatabases();
const BY_ID = 'SELECT name FROM users WHERE id = $1';

const ODD = `${TRACKER}
CREATE SCHEMA "o'dd"; CREATE TABLE "o'dd"."a ""b"" $$ %s\\" ("tab\tand\nline" text PRIMARY KEY);
CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);`;

const LEFT = `SELECT tgname AS name FROM pg_trigger WHERE NOT tgisinternal
  UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = 'coherent_cache'`;

async function start(schema?: string) {
  const db = await open(schema);
  const cli = (...args) => runCommand(['postgres', ...args], { DATABASE_URL: db.url });
  const triggers = async (...args) =>
    Object.fromEntries((await cli('status', '--json', ...args)).json.tables.map((it) => [it.name, it.trigger]));
  /** A transaction that has written to `tasks`, and stays open. */
  async function holdTasks() {
    const client = await db.pool.connect();
    onCleanup(() => client.release());
    await client.query(`BEGIN; UPDATE tasks SET title = 'held' WHERE id = 1`);
    return () => client.query('COMMIT');
  }
  async function waiting(action) {
    const command = startCommand(['postgres', action, '--url', db.url]);
    await eventually(() => expect(command.errors).toEqual(['Waiting for the transactions that use public.tasks.']));
    return command;
  }
  return { ...db, cli, triggers, holdTasks, waiting };
}

async function expectToFollow({ node, outside }) {
  const { cached, until } = await node({ source: { install: false } });
  expect(await cached(BY_ID, [1])).toEqual([{ name: 'Ann' }]);
  await outside(`UPDATE users SET name = 'Anna' WHERE id = 1`);
  await until(async () => (await cached(BY_ID, [1]))[0].name === 'Anna');
}

describe('postgres install and status', () => {
  it('prepare a database for an app that installs nothing, with no Redis', async () => {
    const db = await start(ODD);
    expect(await db.cli('status')).toMatchObject({ code: 1, out: expect.stringContaining('Nothing is installed') });
    expect(await db.sql(LEFT)).toEqual([]);
    const { code, out } = await db.cli('install');
    expect(out).toMatch(/public\.tasks +ok +id, project_id, assignee_id/);
    expect([code, (await db.cli('install')).code, (await db.cli('status')).code]).toEqual([0, 0, 0]);
    await expectToFollow(db);
  });

  it('tell missing, outdated and excepted triggers apart, and name what none can watch', async () => {
    const { cli, sql, triggers } = await start();
    await cli('install');
    await sql('CREATE INDEX ON users (name); CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM tasks');
    expect(await cli('status')).toMatchObject({ code: 0, out: expect.stringContaining('view public.totals') });
    await sql('CREATE TABLE jobs (id int); ALTER TABLE tasks DISABLE TRIGGER USER');
    expect(await cli('status')).toMatchObject({ code: 1, out: expect.stringContaining('without a trigger: 2') });
    expect(await triggers('--except', 'jobs')).toEqual({
      'public.jobs': 'excepted',
      'public.projects': 'ok',
      'public.tasks': 'missing',
      'public.users': 'outdated',
    });
    expect(await cli('install', '--except', 'jbos, jobs', '--except', 'totals')).toMatchObject({
      code: 0,
      out: expect.not.stringMatching(/outdated|totals/),
      errors: '"jbos" in --except names no table.',
    });
    expect(await triggers()).toMatchObject({ 'public.jobs': 'missing', 'public.tasks': 'ok' });
  });

  it('wait for a busy table, and do the others meanwhile', async () => {
    const { holdTasks, waiting, triggers } = await start();
    const commit = await holdTasks();
    const interrupted = await waiting('install');
    expect(await interrupted.interrupt()).toBe(1);
    expect(interrupted.errors.at(-1)).toMatch(/still holds a lock on public.tasks/);
    const { exited } = await waiting('install');
    expect(await triggers()).toMatchObject({ 'public.tasks': 'missing', 'public.users': 'ok' });
    await commit();
    expect(await exited).toBe(0);
  });
});

describe('postgres sql', () => {
  it('changes nothing, and prints a migration after which an app starts', async () => {
    const [written, deployed] = [await start(ODD), await start(ODD)];
    // Prisma replays migrations on a database that lacks its own table.
    await written.sql('CREATE TABLE _prisma_migrations (id text PRIMARY KEY)');
    const { code, out } = await written.cli('sql');
    expect([code, await written.sql(LEFT)]).toEqual([0, []]);
    await written.cli('install');
    expect((await written.cli('sql', '--json')).json).toEqual({ sql: out });

    for (const _ of [1, 2]) await deployed.sql(`BEGIN; ${out} COMMIT;`);
    expect(new Set(Object.values(await deployed.triggers()))).toEqual(new Set(['ok']));
    await expectToFollow(deployed);
  });
});

describe('postgres uninstall', () => {
  it("leaves nothing of the cache's, and all of the user's", async () => {
    const { cli, sql } = await start(ODD);
    await cli('install');
    await sql(`CREATE INDEX ON users (name); ALTER TABLE tasks DISABLE TRIGGER USER;
      ALTER TRIGGER coherent_cache_insert ON projects RENAME TO renamed;
      CREATE TRIGGER mine BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`);
    await cli('install', '--except', 'tasks,projects');
    expect([(await cli('uninstall')).code, (await cli('uninstall')).code]).toEqual([0, 0]);
    expect(await sql(LEFT)).toEqual([{ name: 'mine' }]);
    await sql(`UPDATE users SET name = 'Anna'`);
  });

  it('lets every table be written while it waits for one', async () => {
    const { cli, sql, holdTasks, waiting, triggers } = await start();
    await cli('install');
    const commit = await holdTasks();
    const { exited } = await waiting('uninstall');
    expect(await triggers()).toMatchObject({ 'public.tasks': 'ok', 'public.users': 'missing' });
    await sql(`UPDATE users SET name = 'Anna'; UPDATE tasks SET title = 'free' WHERE id = 2`);
    await commit();
    expect([await exited, await sql(LEFT)]).toEqual([0, []]);
  });

  it("does not drop a user's view of the log", async () => {
    const { cli, sql } = await start();
    await cli('install');
    await sql('CREATE VIEW backlog AS SELECT count(*) FROM coherent_cache.log');
    expect(await cli('uninstall')).toMatchObject({ code: 1, errors: expect.stringContaining('view public.backlog') });
    await sql('SELECT * FROM backlog');
  });

  it('leaves a running app with the right answers', async () => {
    const { cli, node, outside } = await start();
    await cli('install');
    const { cached, until } = await node({ source: { install: false } });
    await cached(BY_ID, [1]);
    expect((await cli('uninstall')).code).toBe(0);
    await outside(`UPDATE users SET name = 'Anna' WHERE id = 1`);
    await until(async () => (await cached(BY_ID, [1]))[0].name === 'Anna');
  });
});

describe('a mistake', () => {
  it.each([
    [[], /Usage: coherent-cache postgres <install\|uninstall/],
    [['instal'], /Did you mean "install"/],
    [['status'], /--url or DATABASE_URL/],
    [['postgres://app:hunter2@HOST/shop'], /must be one of: install/],
    [['status', '--url', 'mysql://app:hunter2@HOST/shop'], /url must look like postgres:/],
    [['status', '--url', 'postgres://app:x@HOST/hunter2@HOST/shop'], /percent-encode/i],
    [['status', '--value'], /takes no --value/],
    [['uninstall', '--except', 'jobs'], /takes no --except/],
  ])('in %j is named, and no password', async (args, message) => {
    const host = `127.0.0.1:${await reservePort()}`;
    const { code, out, errors } = await runCommand(['postgres', ...args.map((arg) => arg.replaceAll('HOST', host))]);
    expect({ code, errors }).toEqual({ code: 2, errors: expect.stringMatching(message) });
    expect(out + errors).not.toContain('hunter2');
  });

  it('in the address or the role is named, and no password', async () => {
    const { url, sql, name, cli } = await start();
    await sql(`CREATE ROLE ${name}_guest LOGIN`);
    const as = (role) => url.replace('postgres@', `${role}:hunter2@`);
    const fails = async (action, url, cause) => {
      const { code, out, errors } = await runCommand(['postgres', action, '--json', '--url', url]);
      expect({ code, errors }).toEqual({ code: 1, errors: expect.stringMatching(cause) });
      expect(out + errors).not.toContain('hunter2');
    };
    await fails('status', `postgres://app:hunter2@127.0.0.1:${await reservePort()}/shop`, /ECONNREFUSED/);
    await fails('sql', as('nobody'), /role "nobody" does not exist/);
    await fails('install', as(`${name}_guest`), /permission denied/);
    await cli('install');
    await fails('uninstall', as(`${name}_guest`), /must be owner/);
  });
});
