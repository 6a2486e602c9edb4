import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import pg from 'pg';

const command = (action: string) => execFileSync('node_modules/.bin/coherent-cache', ['postgres', action]);

async function main() {
  const url = process.env.DATABASE_URL;
  const pool = new pg.Pool({ connectionString: url });
  await pool.query('DROP TABLE IF EXISTS prices');
  await pool.query('CREATE TABLE prices (id int PRIMARY KEY, price int); INSERT INTO prices VALUES (1, 250)');
  command('install');

  const caching = createCaching({ sources: [postgres({ url })] });
  await caching.ready();
  const prices = caching.get('prices');
  const price = () =>
    prices.getOrAdd(1, async () => (await pool.query('SELECT price FROM prices WHERE id = 1')).rows[0].price);
  assert.deepEqual([await price(), await price(), prices.stats().loads], [250, 250, 1]);
  await pool.query('UPDATE prices SET price = 300');
  assert.equal(await price(), 300);
  await caching.close();

  command('uninstall');
  await pool.end();
  console.log('PostgreSQL is a source.');
}

void main();
