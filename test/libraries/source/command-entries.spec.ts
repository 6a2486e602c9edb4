import { describe, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { runCommand, watched } from '../../hosted/command.js';
import { eventually, onCleanup, reservePort } from '../../rig/index.js';
import { TRACKER, useDatabases } from './rig.js';

const open = useDatabases();
const BY_ID = 'SELECT name FROM users WHERE id = $1';

async function start(schema?: string) {
  const db = await open(schema);
  const app = await db.node({ source: { name: 'main db' } });
  const target = ['--redis', db.redis.url, '--app', db.name];
  const cli = (...args) => runCommand([...target, ...args]);
  await app.items.set('written', 1);
  await app.until(async () => (await cli('list')).out.includes('source'));
  async function inspect(load: () => Promise<unknown>, ...flags) {
    await app.items.remove('key');
    await app.items.getOrAdd('key', load, { tags: ['mine'] });
    return eventually(async () => {
      const result = await cli('inspect', 'items', 'key', ...flags);
      expect(result.out).toContain('it has not expired');
      return result;
    });
  }
  return { ...db, ...app, target, cli, inspect };
}

describe('inspect', () => {
  it("names an entry's rows, and hides the library's tag", async () => {
    const { inspect, sql, items } = await start();
    const load = async () => [await sql(BY_ID, [1]), await items.get('written')];
    expect((await inspect(load, '--json')).json).toMatchObject({
      tags: ['mine'],
      watched: true,
      dependencies: [
        { cache: 'items', key: 'written' },
        { source: 'main db', part: 'rows', table: 'public.users', column: 'id', value: '1' },
      ],
    });
    const { out } = await inspect(() => sql('SELECT id FROM users WHERE email = $1', ['ann@shop.test']));
    expect(out).toMatch(/depends on +the rows of public.users with email = \(hashed\) \w{16} in main db$/);
  });

  it('says why it depends on a whole table, or on the whole database', async () => {
    const { inspect, sql } = await start(`${TRACKER} CREATE VIEW "all: tasks?" AS SELECT * FROM tasks`);
    const dependencies = async (load) => (await inspect(load)).out.match(/(?<=depends on +)the.*/g);
    const among = (from, length) =>
      sql('SELECT name FROM users WHERE id = ANY($1)', [Array.from({ length }, (_, at) => from + at)]);
    expect(await dependencies(() => sql('SELECT count(*) FROM "all: tasks?"'))).toEqual([
      'the definition or all rows of public."all: tasks?" in main db',
      expect.stringMatching(/^the whole table public.tasks in main db, because the query binds none/),
    ]);
    expect(await dependencies(() => among(0, 900))).toEqual([expect.stringMatching(/users.*too many values/)]);
    expect(await dependencies(() => Promise.all([0, 1, 2, 3, 4, 5].map((at) => among(at * 200, 200))))).toEqual([
      expect.stringMatching(/^the whole .*too many/),
    ]);
  });

  it('says which row has made it invalid, and that a written value follows no table', async () => {
    const { inspect, sql, cli } = await start();
    await inspect(() => sql(BY_ID, [1]));
    await sql(`UPDATE users SET name = 'Anna' WHERE id = 1`);
    expect((await cli('inspect', 'items', 'key')).out).toMatch(
      /no: it depends on the rows of public.users with id = 1/,
    );
    expect((await cli('inspect', 'items', 'written')).out).toMatch(/tables +none: no loader made it/);
  });
});

describe('the other commands', () => {
  it('take a source for no cache, but clear what is built on it', async () => {
    const { cli, loads, items } = await start();
    expect((await cli('list', '--json')).json).toMatchObject([
      { name: 'items', kind: 'value' },
      { name: 'main db', kind: 'source' },
    ]);
    expect((await cli('invalidate-tag', 'mine', '--json')).json.caches).toEqual(['items']);
    for (const command of ['inspect', 'remove'])
      expect(await cli(command, 'main db', 'x')).toMatchObject({ code: 2, errors: expect.stringMatching(/a source/) });
    await loads(BY_ID, [1]);
    expect(await loads(BY_ID, [1])).toBe(false);
    expect((await cli('clear', 'main db')).code).toBe(0);
    await eventually(() => loads(BY_ID, [1]));
    expect(await items.get('written')).toBe(1);
  });

  it("watch prints a line for each table, and not the processes' messages", async () => {
    const { target, sql, items, factory, cached } = await start();
    const request = async () => {
      await cached(BY_ID, [1]);
      await sql(`UPDATE tasks SET assignee_id = 2 WHERE id = 1`);
      await sql(`INSERT INTO projects (name) SELECT 'p' FROM generate_series(1, 20)`);
      await factory.invalidateTag('mine');
      await items.remove('@last');
    };
    expect((await watched(target, request, items)).sort()).toEqual([
      'the key @last of items',
      'the rows of public.projects with id = 3, 4, 5, 6, 7 and 15 more in main db',
      'the rows of public.tasks with assignee_id = 1, 2; id = 1; project_id = 1 in main db',
      'the tag mine of items',
    ]);
    expect(await watched(target, () => sql('TRUNCATE tasks'), items)).toEqual([
      'the definition or all rows of public.tasks in main db',
    ]);
  });
});

describe('doctor', () => {
  it('gives the lag from Redis alone, and says when nobody reads the changes', async () => {
    const { cli, close, redis, name, until } = await start();
    await until(async () => /main db were read \d+ ms ago.\nTo check the triggers/.test((await cli('doctor')).out));
    await close();
    // The server's clock cannot be moved, so the note is aged by hand.
    const client = new Redis(redis.url);
    onCleanup(() => client.disconnect());
    const [note] = await client.keys(`${name}:*@source/*`);
    await client.pexpire(note, (await client.pttl(note)) - 60_000);
    expect(await cli('doctor')).toMatchObject({
      code: 0,
      out: expect.stringMatching(/LIMITED on main db[^]*for 6\d s/),
    });
  });

  it('names tables without a trigger, and what keeps results from being stored', async () => {
    const { target, close, sql, url, cli } = await start();
    await close();
    await sql('CREATE TABLE jobs (id int); CREATE MATERIALIZED VIEW totals AS SELECT 1');
    const { code, out } = await runCommand([...target, 'doctor'], { DATABASE_URL: url });
    expect(code).toBe(1);
    expect(out).toMatch(/no trigger on public.jobs[^]*not stored if it reads the materialized view public.totals/);
    expect((await cli('doctor', '--url', url, '--except', 'jobs')).code).toBe(0);
  });

  it('leaves DATABASE_URL alone in an app without a source', async () => {
    const { redis } = await open();
    const url = `postgres://app:hunter2@127.0.0.1:${await reservePort()}/shop`;
    const args = ['doctor', '--redis', redis.url, '--app', 'plain'];
    expect((await runCommand(args, { DATABASE_URL: url })).code).toBe(0);
    const { code, out } = await runCommand([...args, '--url', url]);
    expect({ code, out }).toEqual({ code: 1, out: expect.stringMatching(/MISSING on PostgreSQL: connection/) });
    expect(out).not.toContain('hunter2');
  });
});
