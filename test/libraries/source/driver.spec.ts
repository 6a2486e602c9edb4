import { AsyncResource } from 'node:async_hooks';
import { describe, expect, it, jest } from '@jest/globals';
import DataLoader from 'dataloader';
import pg from 'pg';
import ownPg from '../../../node_modules/pg/lib/index.js';
import { gate, onCleanup } from '../../rig/index.js';
import { openPool } from '../postgres.js';
import { TRACKER, useDatabases } from './rig.js';

const openDatabase = useDatabases();
const TITLE = 'SELECT title FROM tasks WHERE id = $1';
const RENAME = `UPDATE tasks SET title = 'new' WHERE id = 1`;
const FUNCTIONS = `CREATE FUNCTION rename() RETURNS int LANGUAGE sql AS $$ ${RENAME} RETURNING 1 $$;
CREATE PROCEDURE half() LANGUAGE plpgsql AS $$ BEGIN ${RENAME}; COMMIT; PERFORM 1 / 0; END $$;`;

async function start(config = {}, options = {}) {
  const database = await openDatabase(TRACKER + FUNCTIONS);
  const a = await database.node(options);
  const client: any = new pg.Client({ connectionString: database.url, ...config }).on('error', () => {});
  await client.connect();
  onCleanup(() => client.end());
  const title = (id = 1) => a.items.getOrAdd(id, async () => (await client.query(TITLE, [id])).rows[0].title);
  return { ...database, a, client, title, outside: AsyncResource.bind((work) => work()) };
}

const ignore = () => {};
const submit = (client, text) =>
  new Promise((resolve, reject) => client.query(new pg.Query(text)).on('end', resolve).on('error', reject));

describe('a write resolves after its invalidation', () => {
  const queue = (client, ...texts) => Promise.allSettled(texts.map((text) => client.query(text)));
  const WRITES = {
    'in a CTE': (client) => client.query(`WITH changed AS (${RENAME} RETURNING id) SELECT * FROM changed`),
    'in a function': (client) => client.query('SELECT rename()'),
    'in a function with a quoted name': (client) => client.query('SELECT (public."rename" ())'),
    'in a procedure that commits and then fails': (client) => client.query('CALL half()').catch(ignore),
    'with a callback': (client) => new Promise((resolve) => client.query(RENAME, resolve)),
    'as a submittable': (client) => submit(client, RENAME),
    'as a submittable in a transaction': async (client) => {
      await client.query('BEGIN');
      await submit(client, RENAME);
      await submit(client, 'COMMIT');
    },
    'ahead of a queued BEGIN': async (client) => (await queue(client, RENAME, 'BEGIN'), client.query('ROLLBACK')),
    'behind a BEGIN that fails': (client) => queue(client, 'BEGIN nonsense', RENAME),
    'behind a COMMIT that fails': async (client) => {
      await client.query('BEGIN');
      await queue(client, 'COMMIT; SELECT 1 / 0', RENAME);
    },
    'in the text of a ROLLBACK': async (client) => (await client.query('BEGIN'), client.query(`ROLLBACK; ${RENAME}`)),
    'with a failure in the text of its COMMIT': async (client) => {
      await client.query(`BEGIN; ${RENAME}`);
      await client.query('COMMIT; SELECT 1 / 0').catch(ignore);
    },
    'whose rows cannot be parsed': async (client) => {
      await client.query('BEGIN');
      const types = { getTypeParser: () => JSON.parse };
      await client.query({ text: `${RENAME} RETURNING title`, types }).catch(ignore);
      await client.query('COMMIT');
    },
  };

  it.each(Object.keys(WRITES))('%s', async (form) => {
    const { a, client, title } = await start();
    await title();
    await WRITES[form](client);
    expect([await title(), await title()]).toEqual(['new', 'new']);
    await a.until(async () => (await title(), a.items.has(1)));
  });

  it('in a pipeline', async () => {
    const { client, title } = await start({ pipeline: true });
    await title();
    await queue(client, 'BEGIN', RENAME, 'COMMIT', 'BEGIN', 'SELECT 1', 'ROLLBACK');
    expect(await title()).toBe('new');
  });
});

describe('what the app sees of pg', () => {
  it('has answers in the order of their queries', async () => {
    const { client } = await start();
    const order: string[] = [];
    await Promise.all([RENAME, 'SELECT 1'].map(async (text) => order.push((await client.query(text)).command)));
    expect(order).toEqual(['UPDATE', 'SELECT']);
  });

  it('takes a frozen config, one with getters, and a name alone', async () => {
    const { a, client, sql } = await start();
    class Template {
      #text = TITLE;
      values = [1];
      name = 'title';
      get text() {
        return this.#text;
      }
    }
    await client.query(Object.freeze({ text: 'SELECT 1' }));
    await client.query(new Template());
    await a.items.getOrAdd('k', async () => (await client.query({ name: 'title', values: [1] })).rows);
    expect(await a.items.get('k')).toEqual([{ title: 'a' }]);
    await sql(RENAME);
    expect(await a.items.has('k')).toBe(false);
  });

  it('has its errors, with a stack that leads to the caller', async () => {
    const { client, title } = await start();
    const divide = async () => void (await client.query('SELECT 1 / 0'));
    await expect(divide()).rejects.toMatchObject({ code: '22012', stack: expect.stringContaining('divide') });
    expect(() => client.query('SELECT 1', [], 'text')).toThrow('callback is not a function');
    const unspeakable = { toPostgres: () => JSON.parse('?') };
    await expect(client.query(TITLE, [unspeakable])).rejects.toThrow('JSON');
    expect(await title()).toBe('a');
  });

  it('can set the level of a transaction that a loader has begun', async () => {
    const { a, client } = await start();
    const statements = ['BEGIN', 'SHOW timezone', 'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE', 'COMMIT'];
    await a.items.getOrAdd('k', async () => {
      for (const text of statements) await client.query(text);
    });
  });

  it('sends nothing more for what has changed nothing', async () => {
    const { client } = await start();
    const submitted = jest.spyOn(ownPg.Query.prototype, 'submit');
    onCleanup(() => submitted.mockRestore());
    const statements = ['BEGIN', 'SELECT * FROM tasks FOR UPDATE', 'DELETE FROM tasks WHERE id = 9', 'COMMIT'];
    for (const text of [...statements, 'BEGIN', RENAME, 'ROLLBACK']) await client.query(text);
    await client.query('SELECT pg_terminate_backend(pg_backend_pid())').catch(ignore);
    await client.query('SELECT 1').catch(ignore);
    expect(submitted).not.toHaveBeenCalled();
  });

  it('is as it was after close', async () => {
    const { url, node } = await openDatabase();
    const client: any = new pg.Client(url);
    await client.connect();
    onCleanup(() => client.end());
    const parts = () => [
      pg.Client.prototype.query,
      pg.Pool.prototype.connect,
      ...['readyForQuery', 'end'].map((event) => client.connection.listenerCount(event)),
    ];
    const before = parts();
    const nodes = [await node(), await node()];
    await client.query('SELECT 1');
    for (const each of nodes) await each.close();
    await client.query('SELECT 1');
    expect(parts()).toEqual(before);
  });
});

describe('each load gets the sources of its own queries', () => {
  const FORMS = {
    'pool.query': (pool) => async (id) => (await pool.query(TITLE, [id])).rows[0].title,
    callbacks: (pool) => (id) =>
      new Promise((resolve) =>
        pool.connect((_, client, release) =>
          client.query('SELECT 1', () =>
            client.query({ text: TITLE, values: [id], callback: (_, { rows }) => (release(), resolve(rows[0].title)) }),
          ),
        ),
      ),
  };

  it.each(Object.keys(FORMS))('by %s on a full pool', async (form) => {
    const { a, url, sql } = await start();
    const pool = openPool(url, 1);
    const held = await pool.connect();
    const loads = Promise.all([1, 2, 3].map((id) => a.items.getOrAdd(id, () => FORMS[form](pool)(id))));
    await a.until(() => pool.waitingCount === 3);
    held.release();
    await loads;
    await sql(`UPDATE tasks SET title = 'new' WHERE id = 2`);
    expect(await Promise.all([1, 2, 3].map((id) => a.items.get(id)))).toEqual(['a', undefined, 'c']);
  });

  it('and those of a DataLoader batch, also one that it remembers', async () => {
    const { a, sql } = await start();
    const loader = new DataLoader(async (ids: any) =>
      (await sql('SELECT title FROM tasks WHERE id = ANY($1) ORDER BY id', [ids])).map(({ title }) => title),
    );
    const title = (id) => a.items.getOrAdd(id, () => loader.load(id));
    await Promise.all([loader.load(1), loader.load(2)]);
    await Promise.all([title(1), title(3)]);
    expect([await a.items.get(1), await a.items.get(3)]).toEqual(['a', 'c']);
    await sql(RENAME);
    await title(1);
    expect([await a.items.get(1), await a.items.get(3)]).toEqual([undefined, 'c']);
  });

  it('by the values that they were sent with', async () => {
    const { a, client, sql } = await start();
    await a.items.getOrAdd('k', async () => {
      const values = [1];
      const answer = client.query(TITLE, values);
      values[0] = 2;
      return (await answer).rows;
    });
    await sql(RENAME);
    expect(await a.items.has('k')).toBe(false);
  });
});

describe('a result is not stored if its loader', () => {
  const LOADERS = {
    streams: (client) => submit(client, 'SELECT * FROM tasks').then(() => 1),
    'fetches from a cursor': async (client) => (await client.query('FETCH ALL FROM held')).rows,
    'writes in a CTE': async (client) => (await client.query(`WITH c AS (${RENAME} RETURNING id) TABLE c`)).rows,
    'calls a function that writes': async (client) => (await client.query('SELECT rename()')).rows,
    'goes on after a failed query': (client) => client.query('SELECT 1 / (id - 1) FROM tasks').catch(() => 1),
  };

  it.each(Object.keys(LOADERS))('%s', async (form) => {
    const { a, client } = await start();
    await client.query('DECLARE held CURSOR WITH HOLD FOR TABLE tasks');
    await a.items.getOrAdd('k', () => LOADERS[form](client));
    expect(await a.items.has('k')).toBe(false);
  });

  it.each([
    'CREATE TEMP TABLE other (id int); CREATE TEMP TABLE tasks AS TABLE tasks',
    'CREATE TABLE pg_temp.tasks AS TABLE tasks',
    'SELECT * INTO TEMP tasks FROM tasks',
  ])('reads a temporary table, after %s', async (text) => {
    const { a, client, title } = await start();
    await title(2);
    await client.query(text);
    await title();
    expect(await a.items.has(1)).toBe(false);
    await client.query('DROP TABLE pg_temp.tasks');
    await title();
    expect(await a.items.has(1)).toBe(true);
  });
});

it('a loader may write in a transaction of its own inside untracked', async () => {
  const { a, client, title } = await start();
  const audit = async () => {
    for (const text of ['BEGIN', `INSERT INTO projects (name) VALUES ('x')`, 'COMMIT']) await client.query(text);
  };
  await a.items.getOrAdd('k', async () => (await a.factory.untracked(audit), title()));
  expect(await a.items.get('k')).toBe('a');
});

it('a transaction whose code is unknown hides entries from all, until its connection is killed', async () => {
  const { a, client, sql, title, outside } = await start();
  await title();
  await outside(() => client.query('BEGIN'));
  await client.query(RENAME);
  expect([await title(), await a.items.has(1)]).toEqual(['new', false]);
  await sql('SELECT pg_terminate_backend($1)', [client.processID]);
  await a.until(async () => (await a.items.get(1)) === 'a');
  await client.query('BEGIN').catch(ignore);
  await a.items.set('k', 1);
  expect(await outside(() => a.items.get('k'))).toBe(1);
});

it('a BEGIN that is queued behind the end of another transaction puts its caller inside', async () => {
  const { a, client, title, outside } = await start();
  await title();
  await outside(() => client.query('BEGIN'));
  void client.query('ROLLBACK');
  await client.query('BEGIN');
  await client.query(RENAME);
  expect([await a.items.get(1), await outside(() => a.items.get(1)), a.complaints()]).toEqual([undefined, 'a', []]);
});

it('a load in a transaction that a commit elsewhere has overtaken is not stored', async () => {
  const { a, client, sql, outside } = await start();
  const read = gate();
  await client.query('BEGIN');
  const load = a.items.getOrAdd('k', async () => [(await client.query(TITLE, [1])).rows, await read.wait()]);
  await read.reached;
  await outside(() => sql(RENAME));
  read.open();
  await load;
  await client.query('COMMIT');
  expect(await a.items.has('k')).toBe(false);
});
