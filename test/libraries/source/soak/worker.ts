// Reads and writes until it is killed. It has no invalidation code.
import { setTimeout as sleep } from 'node:timers/promises';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import pg from 'pg';
import { Journal, Kind, now } from '../../databases/soak/journal.js';
import { AUDITED, choices, DOOMED, FAILED, MISMATCH, READS, WRITE } from './workload.js';

const { url, standbyUrl, redis, path, seed, except } = JSON.parse(process.argv[2]);
const ignore = () => {};
const open = (connectionString) =>
  new pg.Pool({ connectionString, max: 5 }).on('error', ignore).on('connect', (client) => client.on('error', ignore));
const [primary, standby] = [open(url), open(standbyUrl)];
const sources = [postgres({ url, install: true, except })];
const caching = createCaching({ appName: 'soak', redis, sources, defaultPolicy: { audit: 1 } });
const items = caching.get('items');
const journal = new Journal(path);
caching.events$.subscribe(({ type }) => type === 'mismatch' && journal.write([MISMATCH, 0, 0, now(), 0]));
const { below, anyItem, activeItem } = choices(seed);

async function load(client, id, shape = below(READS.length)) {
  const [text, values] = READS[shape](id);
  let hasLoaded = false;
  const rows = await items.getOrAdd([shape, ...values], async () => {
    hasLoaded = true;
    return (await client.query(text, values)).rows;
  });
  return { version: rows.find((row) => row.id === id).version, hasLoaded };
}

async function read(id = below(4) === 0 ? activeItem() : anyItem()) {
  const began = now();
  const { version, hasLoaded } = await load(primary, id);
  journal.write([Kind.read, id, version, began, hasLoaded ? 0 : 1]);
}

async function transact(id, isDoomed) {
  const client = await primary.connect();
  try {
    await client.query('BEGIN');
    const { rows } = await client.query(isDoomed ? WRITE.replace('version + 1', `${DOOMED}`) : WRITE, [id]);
    await load(client, id);
    await client.query(isDoomed ? 'ROLLBACK' : 'COMMIT');
    client.release();
    return isDoomed ? [] : rows;
  } catch (error) {
    client.release(true);
    throw error;
  }
}

async function write() {
  const [id, way] = [activeItem(), below(4)];
  try {
    const rows = way < 2 ? await transact(id, way === 0) : (await primary.query(WRITE, [id])).rows;
    for (const { version } of rows) journal.write([Kind.committed, id, version, now(), 0]);
  } catch (error) {
    journal.write([FAILED, id, 0, now(), 0]);
    throw error;
  }
  await read(id);
}

/** Its caller has asked for an old row. No other may be given it. */
const readStandby = () => load(standby, activeItem());

let audited = 0;
async function countAudits() {
  const { audits } = items.stats();
  journal.write([AUDITED, 0, audits - audited, now(), 0]);
  audited = audits;
}

async function repeat(step, pause) {
  for (;;) {
    await step().catch((error) => console.error(error.message));
    await sleep(pause);
  }
}

await items.get('started');
console.log('working');
const readMany = () => Promise.all(Array.from({ length: 10 }, () => read()));
await Promise.all([
  repeat(readMany, 5),
  repeat(readMany, 5),
  repeat(write, 30),
  repeat(readStandby, 30),
  repeat(countAudits, 500),
]);
