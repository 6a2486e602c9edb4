import { beforeAll, expect, it } from '@jest/globals';
import { eventually } from '../../rig/index.js';
import { ANN, BOB, type Client, CY } from './tracker-client.js';

export interface RunningTracker {
  /** Two processes on one database and one Redis. */
  readonly a: Client;
  readonly b: Client;
  /** An outside writer. */
  sql(text: string, values?: unknown[]): Promise<{ rows: any[] }>;
  /** Runs the worker to its end. */
  work(): Promise<unknown>;
}

/** What the tracker does, however it is run. Only with PostgreSQL as a source does it see outside writers. */
export function itBehavesAsTheTracker(start: () => Promise<RunningTracker>, { seesOutsideWriters = true } = {}): void {
  let a: Client, b: Client, sql: RunningTracker['sql'], work: RunningTracker['work'];
  beforeAll(async () => void ({ a, b, sql, work } = await start()), 120_000);

  /** Reads a page in both processes until each has it cached. */
  async function warm(user: number, request: string) {
    for (const node of [a, b]) await eventually(async () => (await node(user, request)).isHit);
  }

  /** A project of Acme's with one task of Bob's, so that no test needs another's rows. */
  async function newTask() {
    const project = (await a(ANN, 'POST 1/projects', { name: 'New' })).body.id;
    const task = (await a(ANN, `POST 1/projects/${project}/tasks`, { title: 'First', assigneeId: BOB })).body.id;
    return { project, task };
  }

  async function newEditor(): Promise<number> {
    const [{ id }] = (await sql(`INSERT INTO users (name) VALUES ('Dee') RETURNING id`)).rows;
    await sql(`INSERT INTO members VALUES (1, $1, 'editor')`, [id]);
    return id;
  }

  it("a joined row's change reaches the pages that show it, and spares the others", async () => {
    const { project, task } = await newTask();
    await warm(ANN, `GET 1/tasks/${task}`);
    await warm(ANN, `GET 1/projects/${project}/tasks?status=todo`);
    await warm(ANN, 'GET 1/tasks/3');
    await a(ANN, 'GET 1/workload');

    await a(BOB, 'PATCH 1/me', { name: 'Robert' });
    expect((await a(ANN, `GET 1/tasks/${task}`)).body.assignee.name).toBe('Robert');
    expect((await a(ANN, `GET 1/projects/${project}/tasks?status=todo`)).body[0].assignee.name).toBe('Robert');
    expect((await a(ANN, 'GET 1/workload')).body[1].name).toBe('Robert');
    expect((await a(ANN, 'GET 1/tasks/3')).isHit).toBe(true);
    await eventually(async () => (await b(ANN, `GET 1/tasks/${task}`)).body.assignee.name === 'Robert');
  });

  it('a task moves between filtered lists, and the counts follow', async () => {
    const { project, task } = await newTask();
    const read = () =>
      Promise.all(
        ['tasks?status=todo', 'tasks?status=done', 'progress'].map(
          async (page) => (await a(ANN, `GET 1/projects/${project}/${page}`)).body,
        ),
      );
    expect(await read()).toMatchObject([[{ id: task }], [], [{ status: 'todo', tasks: 1 }]]);
    await a(BOB, `PATCH 1/tasks/${task}`, { status: 'done' });
    expect(await read()).toMatchObject([[], [{ id: task }], [{ status: 'done', tasks: 1 }]]);
  });

  it('a new comment shows on its task', async () => {
    const { task } = await newTask();
    await warm(ANN, `GET 1/tasks/${task}`);
    await a(ANN, `POST 1/tasks/${task}/comments`, { text: 'Soon?' });
    expect((await a(ANN, `GET 1/tasks/${task}`)).body.comments).toMatchObject([{ text: 'Soon?', author: { id: ANN } }]);
  });

  it("a deleted project's tasks go with it", async () => {
    const { project, task } = await newTask();
    const hasTask = async (node) => (await node(BOB, 'GET 1/me/tasks')).body.some(({ id }) => id === task);
    await eventually(() => hasTask(b));
    await warm(BOB, 'GET 1/me/tasks');
    await warm(BOB, `GET 1/tasks/${task}`);

    await a(ANN, `DELETE 1/projects/${project}`);
    expect([await hasTask(a), (await a(BOB, `GET 1/tasks/${task}`)).status]).toEqual([false, 404]);
    await eventually(async () => !(await hasTask(b)));
  });

  it('a demoted member can no longer write', async () => {
    const { task } = await newTask();
    const id = await newEditor();
    const write = async (node) => (await node(id, `PATCH 1/tasks/${task}`, { title: 'Mine' })).status;
    expect([await write(a), await write(b)]).toEqual([204, 204]);

    await a(ANN, `PATCH 1/members/${id}`, { role: 'viewer' });
    expect(await write(a)).toBe(403);
    await eventually(async () => (await write(b)) === 403);
  });

  it("the worker takes a viewer's open tasks away, and no others", async () => {
    const [{ project, task: bobs }, id] = [await newTask(), await newEditor()];
    const add = async () =>
      (await a(ANN, `POST 1/projects/${project}/tasks`, { title: 'Hers', assigneeId: id })).body.id;
    const [open, done] = [await add(), await add()];
    await a(ANN, `PATCH 1/tasks/${done}`, { status: 'done' });
    await a(ANN, `PATCH 1/members/${id}`, { role: 'viewer' });
    await warm(ANN, `GET 1/tasks/${open}`);
    await warm(ANN, `GET 1/projects/${project}/tasks`);

    await work();
    for (const node of [a, b]) {
      await eventually(async () => (await node(ANN, `GET 1/tasks/${open}`)).body.assignee === null);
      await eventually(async () =>
        expect((await node(ANN, `GET 1/projects/${project}/tasks`)).body).toMatchObject([
          { id: done, assigneeId: id },
          { id: open, assigneeId: null },
          { id: bobs, assigneeId: BOB },
        ]),
      );
    }
  });

  if (seesOutsideWriters) {
    it('a removed member cannot read a cached page', async () => {
      const [{ task }, id] = [await newTask(), await newEditor()];
      await warm(id, `GET 1/tasks/${task}`);
      await sql('DELETE FROM users WHERE id = $1', [id]);
      for (const node of [a, b]) await eventually(async () => (await node(id, `GET 1/tasks/${task}`)).status === 403);
    });

    it("an outside writer's change reaches both processes", async () => {
      const { project, task } = await newTask();
      await warm(ANN, `GET 1/tasks/${task}`);
      await sql(`UPDATE projects SET name = 'Shop' WHERE id = $1`, [project]);
      for (const node of [a, b])
        await eventually(async () => (await node(ANN, `GET 1/tasks/${task}`)).body.project.name === 'Shop');
    });
  }

  it("tenants see none of each other's rows, and spare each other's pages", async () => {
    await warm(ANN, 'GET 1/tasks/3');
    await warm(ANN, 'GET 1/projects/2/tasks');
    await warm(ANN, 'GET 1/me/tasks');
    await warm(CY, 'GET 2/projects/3/tasks');
    const refused = await Promise.all([
      a(CY, 'GET 1/tasks/3'),
      a(CY, 'GET 2/tasks/3'),
      a(CY, 'PATCH 2/tasks/3', { title: 'Ours' }),
      a(CY, 'POST 2/tasks/3/comments', { text: 'Hello' }),
      a(CY, 'POST 2/projects/2/tasks', { title: 'Ours' }),
      a(CY, 'DELETE 2/projects/2'),
      a(CY, 'PATCH 2/tasks/4', { assigneeId: ANN }),
    ]);
    expect(refused.map(({ status }) => status)).toEqual([403, 404, 404, 404, 404, 404, 404]);
    expect((await a(ANN, 'GET 1/tasks/3')).isHit).toBe(true);
    expect((await a(CY, 'GET 2/projects/2/tasks')).body).toEqual([]);
    expect((await a(BOB, 'GET 1/me/tasks')).body.filter(({ assigneeId }) => assigneeId !== BOB)).toEqual([]);

    await newTask();
    expect((await a(CY, 'GET 2/projects/3/tasks')).isHit).toBe(true);
  });

  it.each([
    ['nobody', 'GET 1/projects', undefined, 401],
    [ANN, 'GET x/projects', undefined, 403],
    [ANN, 'GET 1/tasks/99999999999', undefined, 400],
    [ANN, 'GET 1/projects/1/tasks?status=lost', undefined, 400],
    [ANN, 'GET 1/projects/1/tasks?page=0', undefined, 400],
    [ANN, 'PATCH 1/tasks/1', {}, 400],
    [ANN, 'PATCH 1/tasks/1', { orgId: 2 }, 400],
    [ANN, 'PATCH 1/tasks/1', { title: 'a\0b' }, 400],
  ])('refuses %s: %s %j', async (user, request, body, status) => {
    expect((await a(user, request, body)).status).toBe(status);
  });
}
