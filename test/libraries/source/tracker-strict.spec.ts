import { afterAll, afterEach, describe, expect, it } from '@jest/globals';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { TrackerModule as ByHandModule } from '../../../apps/tracker/src/by-hand/tracker.module.js';
import { seed } from '../../../apps/tracker/src/seed.js';
import { TrackerModule } from '../../../apps/tracker/src/tracker.module.js';
import { closeAll, startRedis } from '../../rig/index.js';
import { openPool, startPostgres } from '../postgres.js';
import { itBehavesAsTheTracker } from './tracker-behaviour.js';
import { CY } from './tracker-client.js';
import { runWorker, startNode, type TrackerNode } from './tracker-rig.js';

/** No app in this process sees such a query at the driver, as if it came from psql. */
const UNSEEN = { [Symbol.for('nestjs-coherent-cache:own-query')]: true };

describe.each([
  { name: 'with PostgreSQL as a source', module: TrackerModule, worker: 'worker.ts', hasSource: true },
  { name: 'by hand', module: ByHandModule, worker: 'by-hand/worker.ts', hasSource: false },
])("the tracker $name, under audit: 'strict'", ({ module, worker, hasSource }) => {
  const nodes: TrackerNode[] = [];
  afterAll(closeAll);
  // A test that repeats a read until it is right would pass over the 500 of a mismatch.
  afterEach(() => expect(nodes.flatMap(({ mismatches }) => mismatches.splice(0))).toEqual([]));

  itBehavesAsTheTracker(
    async () => {
      const servers = { url: await startPostgres(), redis: (await startRedis()).url };
      await seed(servers.url);
      while (nodes.length < 2) {
        const sources = hasSource ? [postgres({ url: servers.url, install: true })] : [];
        nodes.push(await startNode(module, servers, { sources, defaultPolicy: { audit: 'strict' } }));
      }
      const pool = openPool(servers.url);
      return {
        a: nodes[0].ask,
        b: nodes[1].ask,
        sql: (text, values) => pool.query({ text, values, ...UNSEEN }),
        work: () => runWorker(worker, servers),
      };
    },
    { seesOutsideWriters: hasSource },
  );

  it('audits the hits of every cache', async () => {
    const [node] = nodes;
    const before = node.audits();
    const pages = ['tasks/4', 'projects/3/tasks', 'me/tasks', 'members', 'projects/3/progress', 'workload'];
    for (const page of [...pages, ...pages]) expect((await node.ask(CY, `GET 2/${page}`)).status).toBe(200);
    const after = node.audits();
    expect(Object.keys(after)).toEqual(expect.arrayContaining(['pages', 'roles', 'progress', 'workload']));
    expect(Object.keys(after).filter((cache) => !(after[cache] > before[cache]))).toEqual([]);
  });
});
