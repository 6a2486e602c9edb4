import { isDeepStrictEqual } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { seed } from '../../../apps/tracker/src/seed.js';
import { TrackerModule } from '../../../apps/tracker/src/tracker.module.js';
import { closeAll, closeScope, eventually, openScope, startRedis } from '../../rig/index.js';
import { openPool, startPostgres } from '../postgres.js';
import { ANN, CY } from './tracker-client.js';
import { invalidatingPlaces, invalidationsOf } from './tracker-invalidations.js';
import { runWorker, startNode, type TrackerNode } from './tracker-rig.js';
import { READS, type Request, type Write, WRITES } from './tracker-writes.js';

const { TrackerModule: ByHandModule } = await import('../../../apps/tracker/src/by-hand/tracker.module.js');

let url: string;
let pool: ReturnType<typeof openPool>;
/** With caching off, so it gives the database's answers. */
let uncached: TrackerNode;

beforeAll(async () => {
  pool = openPool((url = await startPostgres()));
  await seed(url);
  uncached = await startNode(TrackerModule, { url, redis: (await startRedis()).url }, { enabled: false });
});
beforeEach(openScope);
afterEach(closeScope);
afterAll(closeAll);

async function answer({ ask }: TrackerNode, request: Request): Promise<object> {
  const { status, body } = await ask(...request);
  return { status, body };
}

/** The by-hand tracker on the seed's rows, with all of `READS` cached. Its clock stands still. */
async function start({ given = '', request }: Write, audit: number | 'strict') {
  await pool.query('TRUNCATE orgs, users RESTART IDENTITY CASCADE');
  await seed(url);
  await pool.query(given);
  const [servers, time] = [{ url, redis: (await startRedis()).url }, new FakeTimeProvider()];
  const node = await startNode(ByHandModule, servers, { defaultPolicy: { audit } }, time);
  for (const read of READS) await node.ask(...read);

  async function write(): Promise<void> {
    if (request) return expect((await node.ask(...request)).status).toBeLessThan(300);
    await runWorker('by-hand/worker.ts', servers);
    // The app reads its stream in order. Once it has this removal, it has the worker's.
    const other = createCaching({ appName: 'tracker', redis: servers.redis });
    await node.ask(CY, 'GET 2/projects/3/progress');
    const progress = node.factory.get('progress');
    await other.get('progress').remove([2, 3]).finally(other.close);
    await eventually(async () => !(await progress.has([2, 3])));
  }

  /** The reads that the tracker answers otherwise than the database. */
  async function staleReads(): Promise<string[]> {
    const stale: string[] = [];
    for (const read of READS) {
      // A cache begins only a few checks in a second.
      time.advance('1s');
      const [cached, fresh] = await Promise.all([answer(node, read), answer(uncached, read)]);
      if (!isDeepStrictEqual(cached, fresh)) stale.push(`${read[0]}: ${read[1]}`);
    }
    return stale;
  }

  const until = (check: () => unknown) => eventually(() => (time.advance(500), check()));
  return { node, write, staleReads, until };
}

const namesIn = ({ invalidations, needless = [] }: Write): string[] =>
  [...Object.keys(invalidations), ...needless].sort();

it('WRITES has every route that writes, and reaches every place that invalidates', async () => {
  for (const each of WRITES) {
    openScope();
    const { node, write } = await start(each, 'strict');
    expect([each.name, await invalidationsOf(write)]).toEqual([each.name, namesIn(each)]);
    const routes = node.routes.filter((route) => !/^(GET|HEAD) /.test(route));
    expect(new Set(routes)).toEqual(new Set(WRITES.flatMap(({ route }) => route ?? [])));
    await closeScope();
  }
  const { written, reached } = invalidatingPlaces();
  expect(reached).toEqual(written);
});

it("under audit: 'strict', the first read after a forgotten invalidation fails, and the next is right", async () => {
  const { node, write } = await start(
    WRITES.find(({ name }) => name === 'a comment')!,
    'strict',
  );
  await invalidationsOf(write, 'tasks [1,1]');
  expect((await node.ask(ANN, 'GET 1/tasks/1')).status).toBe(500);
  expect(node.mismatches).toMatchObject([{ cache: 'tasks', paths: ['comments[1]'] }]);
  expect((await node.ask(ANN, 'GET 1/tasks/1')).body.comments).toHaveLength(2);
});

describe.each(WRITES)('$name', (each) => {
  it("leaves nothing stale under audit: 'strict'", async () => {
    const { node, write, staleReads } = await start(each, 'strict');
    await write();
    expect(await staleReads()).toEqual([]);
    expect(node.mismatches).toEqual([]);
    expect(node.audits().pages).toBeGreaterThan(0);
  });

  it('raises no alarm under sampling, with checks under way as it is made', async () => {
    const { node, write, staleReads, until } = await start(each, 1);
    await Promise.all([staleReads(), write()]);
    expect(await staleReads()).toEqual([]);

    // A real mismatch, begun after all other checks, tells when those have had their time.
    await node.ask(CY, 'GET 2/projects');
    await pool.query(`UPDATE projects SET name = 'Party' WHERE id = 3`);
    await until(async () => (await node.ask(CY, 'GET 2/projects')).body[0].name === 'Party');
    await until(() => node.mismatches.length > 0);
    expect(node.mismatches).toMatchObject([{ cache: 'pages', paths: ['body[0].name'] }]);
  });

  it.each(Object.entries(each.invalidations))('without "%s" is reported and healed', async (leftOut, expected) => {
    const { node, write, staleReads, until } = await start(each, 1);
    await invalidationsOf(write, leftOut);
    const stale = await staleReads();
    expect(stale).not.toEqual([]);

    // Each stale read has an entry of its own. Nothing is read meanwhile, so one hit was enough to find it.
    await until(() => expect(node.mismatches).toHaveLength(stale.length));
    const paths: Record<string, string[]> = {};
    for (const mismatch of node.mismatches) (paths[mismatch.cache] ??= []).push(...mismatch.paths);
    const containing = Object.entries(expected).map(([cache, path]) => [cache, expect.arrayContaining([path])]);
    expect(paths).toEqual(Object.fromEntries(containing));
    expect(await staleReads()).toEqual([]);
  });
});
