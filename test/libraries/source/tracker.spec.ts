import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, describe } from '@jest/globals';
import { closeAll, onCleanup, startProcess } from '../../rig/index.js';
import { openPool } from '../postgres.js';
import { itBehavesAsTheTracker, type RunningTracker } from './tracker-behaviour.js';
import { clientOf } from './tracker-client.js';

const TOUR = /A=(\S+)\/orgs\/1 B=(\S+)\/orgs\/1 DB=(\S+)\n[^]*REDIS_URL=(\S+) node '(.+)';/;

async function launch(...flags: string[]): Promise<RunningTracker> {
  const args = ['scripts/run.js', 'apps/tracker/src/launch.ts', ...flags];
  const tracker = await startProcess(process.execPath, args, { ready: TOUR });
  onCleanup(() => (tracker.signal('SIGTERM'), tracker.exited));
  const [, a, b, DATABASE_URL, REDIS_URL, worker] = tracker.ready;
  const pool = openPool(DATABASE_URL);
  return {
    a: clientOf(a),
    b: clientOf(b),
    sql: (text, values) => pool.query(text, values),
    work: () => promisify(execFile)(process.execPath, [worker], { env: { ...process.env, DATABASE_URL, REDIS_URL } }),
  };
}

describe('npm run tracker', () => {
  afterAll(closeAll);
  itBehavesAsTheTracker(() => launch());
});

describe('npm run tracker -- --by-hand', () => {
  afterAll(closeAll);
  itBehavesAsTheTracker(() => launch('--by-hand'), { seesOutsideWriters: false });
});
