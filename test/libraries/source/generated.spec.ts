/**
 * Schemas, queries and writes from a seed. After each write, whatever is still cached must equal a fresh result.
 * `SOURCE_SEEDS=100-300` runs other seeds, and prints how much was checked.
 */
import { afterAll, expect, it } from '@jest/globals';
import { onCleanup } from '../../rig/index.js';
import { Chance } from '../../simulation/chance.js';
import { QueryWriter } from './generator/queries.js';
import { quote, Schema, VALUES } from './generator/schema.js';
import { Writes } from './generator/writes.js';
import { useDatabases } from './rig.js';

const QUERIES = 120;
const WRITES = 40;
const [FIRST, LAST = FIRST] = (process.env.SOURCE_SEEDS ?? '1-6').split('-').map(Number) as [number, number?];
const SEEDS = Array.from({ length: LAST - FIRST + 1 }, (_, at) => FIRST + at);

const openDatabase = useDatabases();
const totals = { queries: 0, writes: 0, checks: 0, hits: 0, hitsWithRows: 0, changed: 0 };
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();
/** PostgreSQL's verdict on a statement that is ambiguous or ill-typed, has a spare value, or breaks a constraint. */
const ifRefused = (error) => {
  if (!/^(08P01|0A|22|23|42)/.test(error.code)) throw error;
};

afterAll(() => void (process.env.SOURCE_SEEDS && process.stderr.write(`${JSON.stringify(totals)}\n`)));

it.each(SEEDS)(
  'no cached result is stale, with seed %i',
  async (seed) => {
    const chance = new Chance(seed);
    const schema = new Schema(chance);
    const writes = new Writes(chance, schema);
    const { pool, node } = await openDatabase(schema.statements.join(';\n'));
    const client = await pool.connect();
    onCleanup(async () => client.release(true));
    await client.query(`SET search_path = ${schema.searchPath}; SET jit = off`);
    for (const table of schema.tables)
      for (let row = 0; row < VALUES + 2; row++) await client.query(writes.insert(table)).catch(ifRefused);
    while (schema.views.length < 3) {
      const { sql, columns } = new QueryWriter(chance, schema, false).select(1);
      const view = { schema: 'public', name: `view ${schema.views.length}`, columns };
      if (!(await client.query(`CREATE VIEW public.${quote(view.name)} AS ${sql}`).catch(ifRefused))) continue;
      schema.statements.push(`CREATE VIEW public.${quote(view.name)} AS ${sql}`);
      schema.views.push(view);
    }
    await client.query('ANALYZE');

    const { items, complaints } = await node({ policy: { provider: seed % 4 === 0 ? 'multilayer' : 'memory' } });
    const run = async (query) => sorted((await client.query({ ...query })).rows);
    const queries: { query: object; last: string[] }[] = [];
    while (queries.length < QUERIES) {
      const writer = new QueryWriter(chance, schema);
      const { sql } = writer.select(2);
      const query = {
        text: sql,
        values: writer.values,
        name: `q${queries.length}`,
        ...(chance.happens(0.3) && { rowMode: 'array' }),
      };
      const rows = await run({ ...query, name: undefined }).catch(ifRefused);
      if (rows && rows.length < 300)
        queries.push({ query, last: await items.getOrAdd(queries.length, () => run(query)) });
    }
    totals.queries += QUERIES;

    let hits = 0;
    for (let done = 0; done < WRITES;) {
      const write = writes.any();
      const result = await client.query(write).catch(ifRefused);
      if (!result || result.rowCount === 0) continue;
      done++;
      for (const [key, entry] of queries.entries()) {
        let isHit = true;
        const cached = await items.getOrAdd(key, () => ((isHit = false), run(entry.query)));
        const fresh = isHit ? await run(entry.query) : cached;
        if (String(cached) !== String(fresh)) {
          const { searchPath, statements } = schema;
          throw new Error(
            `Stale: ${JSON.stringify({ ...entry.query, write, cached, fresh, searchPath, statements }, null, 1)}`,
          );
        }
        hits += Number(isHit);
        totals.hitsWithRows += Number(isHit && fresh.length > 0);
        totals.changed += Number(String(fresh) !== String(entry.last));
        entry.last = fresh;
      }
    }
    totals.writes += WRITES;
    totals.checks += WRITES * QUERIES;
    totals.hits += hits;
    // A cache that keeps nothing is never stale.
    expect([complaints(), hits > (WRITES * QUERIES) / 4]).toEqual([[], true]);
  },
  120_000,
);
