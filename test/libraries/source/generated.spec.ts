/**
 * Schemas, queries and writes from a seed. After each write, whatever is still cached must equal a fresh result.
 * `SOURCE_SEEDS=100-300` runs other seeds, and prints how much was checked.
 */
import { afterAll, expect, it } from '@jest/globals';
import { onCleanup } from '../../rig/index.js';
import { Chance } from '../../simulation/chance.js';
import { QueryWriter } from './generator/queries.js';
import { fullName, literal, Schema, VALUES } from './generator/schema.js';
import { Writes } from './generator/writes.js';
import { useDatabases } from './rig.js';

interface Query {
  name: string;
  text: string;
  values: unknown[];
  rowMode?: 'array';
}

const QUERIES = 150;
const LONGEST_RESULT = 10_000;
const WRITES = 100;
const [FIRST, LAST = FIRST] = (process.env.SOURCE_SEEDS ?? '2-4').split('-').map(Number) as [number, number?];
const SEEDS = Array.from({ length: LAST - FIRST + 1 }, (_, at) => FIRST + at);

const openDatabase = useDatabases();
const totals = { queries: 0, writes: 0, checks: 0, hits: 0, hitsWithRows: 0 };
const sorted = (rows) => String(rows.map((row) => JSON.stringify(row)).sort());
const asLiteral = (value) =>
  literal(Array.isArray(value) ? `{${value.map((each) => `"${each.replaceAll('\\', '$&$&')}"`)}}` : String(value));
/** PostgreSQL's verdict on a statement that is ambiguous or ill-typed, has a spare value, or breaks a constraint. */
const ifRefused = (error) => {
  if (!/^(08P01|0A|22|23|42)/.test(error.code)) throw error;
};

afterAll(() => void (process.env.SOURCE_SEEDS && process.stderr.write(`${JSON.stringify(totals)}\n`)));

async function build(chance: Chance) {
  const schema = new Schema(chance);
  const writes = new Writes(chance, schema);
  const { pool, node } = await openDatabase(schema.statements.join(';\n'));
  const client = await pool.connect();
  onCleanup(async () => client.release(true));
  await client.query(`SET search_path = ${schema.searchPath}; SET jit = off; SET plan_cache_mode = force_generic_plan`);
  const inserts = schema.tables.flatMap((table) => Array.from({ length: VALUES + 2 }, () => writes.insert(table)));
  await client.query(
    `DO $$ BEGIN ${inserts.map((sql) => `BEGIN ${sql}; EXCEPTION WHEN OTHERS THEN END;`).join('')} END $$`,
  );
  while (schema.views.length < 3) {
    const { sql, columns } = new QueryWriter(chance, schema, false).write();
    const view = { schema: 'public', name: `view ${schema.views.length}`, columns };
    const statement = `CREATE VIEW ${fullName(view)} AS ${sql}`;
    if (!(await client.query(statement).catch(ifRefused))) continue;
    schema.statements.push(statement);
    schema.views.push(view);
  }
  await client.query(`ANALYZE ${schema.tables.map(fullName)}`);
  return { schema, writes, client, node };
}

/** Runs prepared queries in one round trip, and gives the rows of each in its own mode. */
async function runAll(client, queries: readonly Query[]): Promise<string[]> {
  const calls = queries.map(
    ({ name, values }) => `EXECUTE ${name}${values.length > 0 ? `(${values.map(asLiteral)})` : ''};`,
  );
  const results = [await client.query({ text: calls.join(''), rowMode: 'array' })].flat();
  return queries.map(({ rowMode }, at) => {
    const { rows, fields } = results[at];
    const asObject = (row) => Object.fromEntries(fields.map(({ name }, place) => [name, row[place]]));
    return sorted(rowMode ? rows : rows.map(asObject));
  });
}

it.each(SEEDS)(
  'no cached result is stale, with seed %i',
  async (seed) => {
    const chance = new Chance(seed);
    const { schema, writes, client, node } = await build(chance);
    const { items, complaints } = await node({ policy: { provider: seed % 4 === 0 ? 'multilayer' : 'memory' } });
    const load = (query: Query) =>
      items.getOrAdd(query.name, async () => sorted((await client.query({ ...query })).rows));

    const queries: Query[] = [];
    for (let tries = 0; queries.length < QUERIES; tries++) {
      const writer = new QueryWriter(chance, schema);
      const query: Query = { name: `q${tries}`, text: writer.write().sql, values: writer.values };
      if (chance.happens(0.3)) query.rowMode = 'array';
      if ((await load(query).catch(ifRefused))?.length < LONGEST_RESULT) queries.push(query);
    }

    let [held, checks, hits] = [queries, 0, 0];
    for (let done = 0; done < WRITES;) {
      const write = writes.any();
      const result = await client.query(write).catch(ifRefused);
      if (!result || result.rowCount === 0) continue;
      done++;
      const cached = await Promise.all(held.map(({ name }) => items.get(name)));
      const [kept, values] = [
        held.filter((_, at) => cached[at] !== undefined),
        cached.filter((each) => each !== undefined),
      ];
      for (const [at, fresh] of (await runAll(client, kept)).entries()) {
        if (values[at] === fresh) continue;
        const story = {
          ...kept[at],
          write,
          cached: values[at],
          fresh,
          searchPath: schema.searchPath,
          schema: schema.statements,
        };
        throw new Error(`A result is stale: ${JSON.stringify(story, null, 1)}`);
      }
      checks += held.length;
      hits += kept.length;
      totals.hitsWithRows += values.filter(Boolean).length;
      // Loading all again each time would spend the run on those that depend on whole tables.
      const reloaded = queries.filter((query) => !kept.includes(query) && chance.happens(0.15));
      for (const query of reloaded) await load(query);
      held = [...kept, ...reloaded];
    }
    totals.queries += QUERIES;
    totals.writes += WRITES;
    totals.checks += checks;
    totals.hits += hits;
    // A cache that keeps nothing is never stale.
    expect([complaints(), hits > checks / 2]).toEqual([[], true]);
  },
  120_000,
);
