import { describe, expect, it } from '@jest/globals';
import { TRACKERS } from './clients.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();

async function start(library) {
  const database = await openDatabase();
  const tracker = await TRACKERS[library](database.url);
  const a = await database.node({ clients: tracker.client ? [tracker.client] : [] });
  const reads = {
    byId: () => tracker.byId(1),
    page: async () => (await tracker.page(1)).map(({ title }) => title).join(),
    assignees: async () => (await tracker.assignees(1)).join(),
    count: async () => Number(await tracker.count(1)),
  };
  /** Asks for each read, and gives the values of those that had to load. */
  async function loaded() {
    const values = {};
    for (const [name, read] of Object.entries(reads))
      await a.items.getOrAdd(name, async () => (values[name] = await read()));
    return values;
  }
  return { ...database, a, tracker, loaded };
}

describe.each(Object.keys(TRACKERS))('%s', (library) => {
  it('gets narrow sources from its first load, and its writes resolve after their invalidation', async () => {
    const { a, sql, tracker, loaded } = await start(library);
    expect(await loaded()).toEqual({ byId: 'a', page: 'a,b', assignees: 'Ann,', count: 2 });
    expect(await loaded()).toEqual({});
    await tracker.rename(3, 'other');
    await tracker.add(2);
    expect([await loaded(), a.complaints()]).toEqual([{}, []]);
    await tracker.rename(1, 'new');
    expect(await loaded()).toMatchObject({ byId: 'new', page: 'new,b' });
    await tracker.add(1);
    expect(await loaded()).toEqual({ page: 'new,b,added', assignees: 'Ann,,', count: 3 });
    await sql(`UPDATE users SET name = 'Anna' WHERE id = 1`);
    expect(await loaded()).toEqual({ assignees: 'Anna,,' });
    // Drizzle reads a relation in a lateral subquery, which may count as the whole table.
    if (library !== 'Drizzle') await sql(`UPDATE users SET name = 'Rob' WHERE id = 2`);
    expect([await loaded(), a.complaints()]).toEqual([{}, []]);
  });

  it('gives each of several loads at once its sources, whoever asked first', async () => {
    const { a, sql, tracker } = await start(library);
    let arrived = 0;
    let release;
    const together = new Promise((resolve) => (release = resolve));
    const bystander = together.then(() => tracker.byId(3));
    const read = (name, load) => a.items.getOrAdd(name, () => (++arrived === 3 && release(), together.then(load)));
    const all = () =>
      Promise.all([
        read(1, () => tracker.byId(1)),
        read(2, () => tracker.byId(2)),
        read('page', async () => (await tracker.page(2))[0].title),
      ]);
    expect([await all(), await bystander, await all(), arrived]).toEqual([['a', 'b', 'c'], 'c', ['a', 'b', 'c'], 3]);
    await sql('UPDATE tasks SET title = upper(title)');
    expect(await all()).toEqual(['A', 'B', 'C']);
  });
});

describe.each(['Prisma', 'Prisma 6'])('%s', (library) => {
  it("keeps a request out of the context of another batch's caller", async () => {
    const { a, sql, tracker } = await start(library);
    const { tasks, users } = tracker.client;
    let release;
    const together = new Promise((resolve) => (release = resolve));
    const first = a.items.getOrAdd('task', () => together.then(() => tasks.findUnique({ where: { id: 1 } })));
    await a.until(() => a.items.stats().loads === 1);
    const second = a.items.getOrAdd(
      'user',
      () => (release(), together.then(() => users.findUnique({ where: { id: 1 } }))),
    );
    await Promise.all([first, second]);
    await sql(`UPDATE users SET name = 'Anna' WHERE id = 1`);
    expect([await a.items.has('task'), await a.items.has('user')]).toEqual([true, false]);
  });
});

it('MikroORM does not answer a loader in a transaction from its identity map', async () => {
  const { a, sql, tracker } = await start('MikroORM');
  await tracker.client.em.fork().transactional(async (em) => {
    await em.findOne('tasks', 1);
    await a.items.getOrAdd('k', async () => (await em.findOne('tasks', 1)).title);
  });
  await sql(`UPDATE tasks SET title = 'new' WHERE id = 1`);
  expect(await a.items.get('k')).toBeUndefined();
});
