import { describe, expect, it } from '@jest/globals';
import { eventually, gate, startProxy, startRedis } from '../../rig/index.js';
import { restartPostgres } from '../../rig/postgres.js';
import { healthOf, openSession, RETITLE, sees, startLine, TITLES, titlesIn } from './log-rig.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();

/** Two processes, each with a line of its own to the database. The first polls. */
async function openFleet(options = {}) {
  const database = await openDatabase();
  const lines = [await startLine(database.url), await startLine(database.url)];
  const a = await database.node({ source: { url: lines[0].url }, ...options });
  await eventually(async () => (await database.redis.client.keys(`*${database.name}*@source/*`)).length > 0);
  const b = await database.node({ source: { url: lines[1].url }, ...options });
  await Promise.all([titlesIn(a), titlesIn(b)]);
  const together = (check) => a.until(() => (b.time.advance(250), check()));
  return { ...database, lines, a, b, together };
}

describe('the fleet', () => {
  it('polls as one', async () => {
    const { outside, lines, a, b } = await openFleet();
    const before = lines[1].reads;
    for (const title of ['x', 'y', 'z']) {
      await outside(`UPDATE tasks SET title = '${title}' WHERE id = 1`);
      await sees(a, `${title},b`);
      b.time.advance(400);
      await eventually(async () => (await titlesIn(b)) === `${title},b`);
    }
    expect(lines[1].reads).toBe(before);
  });

  it.each(['stops', 'loses the database', 'closes'])('goes on when its poller %s', async (fate) => {
    const { outside, lines, a, b, together } = await openFleet();
    await titlesIn(b, 2);
    if (fate === 'closes') await a.close();
    if (fate === 'loses the database') lines[0].cut();
    await outside(RETITLE);
    if (fate === 'loses the database') await together(async () => (await titlesIn(a)) === 'new,b');
    await sees(b, 'new,b');
    expect(await b.loads(TITLES, [2])).toBe(false);
  });

  it('serves entries while the database is away, and each health says so until it is back', async () => {
    const { lines, a, b, together } = await openFleet();
    for (const line of lines) line.cut();
    await together(() => [a, b].every((each) => !healthOf(each).up && healthOf(each).cause));
    expect(await a.loads(TITLES, [1])).toBe(false);
    lines[0].restore();
    await together(() => healthOf(a).up && healthOf(b).up);
    // By now the other has stood down.
    const reads = lines[0].reads;
    await together(() => lines[0].reads > reads + 10);
    lines[1].restore();
    await together(() => [a, b].every((each) => healthOf(each).up && !healthOf(each).cause));
  });

  it('serves nothing while a lock hides a change of schema, and each says so once', async () => {
    const { pool, outside, lines, a, b, together } = await openFleet();
    await outside(`CREATE VIEW names AS SELECT name FROM users;
      ALTER TABLE tasks ALTER title TYPE text USING upper(title)`);
    const migration = await openSession(pool);
    await migration('BEGIN; LOCK users');
    await together(async () => (await titlesIn(a)) === 'A,B' && (await titlesIn(b)) === 'A,B');
    const reads = lines[0].reads;
    await together(() => lines[0].reads > reads + 30);
    // The two share a logger.
    expect(a.complaints().filter((line) => line.includes('lock'))).toHaveLength(2);
    await migration('COMMIT');
    await together(async () => !(await b.loads(TITLES, [1])));
  });
});

describe('a writer', () => {
  it.each(['cut', 'stall'])('resolves, and serves nothing, while its line has a %s', async (fault) => {
    const { url, sql, node } = await openDatabase();
    const line = await startLine(url);
    const a = await node({ source: { url: line.url }, timeout: 400 });
    await Promise.all([titlesIn(a), titlesIn(a, 2)]);
    line[fault]();
    await sql(RETITLE);
    await sql(`UPDATE tasks SET title = 'too' WHERE id = 2`);
    expect([await titlesIn(a), await a.loads(TITLES, [2]), await a.loads(TITLES, [2])]).toEqual([
      'new,too',
      true,
      true,
    ]);
    line.restore();
    await a.until(async () => !(await a.loads(TITLES, [1])));
    expect(await titlesIn(a)).toBe('new,too');
  });

  it('reads its own write that came while the app was catching up', async () => {
    const { url, sql, node } = await openDatabase();
    const [old, line, page] = [await node(), await startLine(url), gate()];
    await titlesIn(old);
    await old.close();
    line.onPage = () => void (line.held = page.wait());
    const starting = node({ source: { url: line.url } });
    await page.reached;
    await sql(RETITLE);
    page.open();
    expect(await titlesIn(await starting)).toBe('new,b');
  });

  it('is seen when it commits after one that began later', async () => {
    const { pool, outside, node } = await openDatabase();
    const [a, slow] = [await node(), await openSession(pool)];
    await slow(`BEGIN; ${RETITLE}`);
    await outside(`UPDATE tasks SET title = 'fast' WHERE id = 2`);
    await titlesIn(a, 2);
    await outside(`UPDATE tasks SET title = 'later' WHERE id = 3`);
    await a.until(async () => (await titlesIn(a, 2)) === 'later');
    expect([await titlesIn(a), await a.loads(TITLES, [1])]).toEqual(['a,fast', false]);
    await slow('COMMIT');
    await sees(a, 'new,fast');
  });
});

describe('Redis', () => {
  it('is away: each process follows the log by itself', async () => {
    const { outside, node, redis } = await openDatabase();
    const proxy = await startProxy(redis.port);
    const options = { redis: proxy.url, policy: { provider: 'memory' }, timeout: 500 };
    const nodes = [await node(options), await node(options)];
    for (const each of nodes) await titlesIn(each);
    proxy.cut();
    await outside(RETITLE);
    for (const each of nodes) await sees(each, 'new,b');
    proxy.restore();
    for (const each of nodes) await each.until(() => each.factory.health().redis === 'up');
  });

  it.each(['runs', 'is stopped'])('goes back in time while the app %s', async (state) => {
    const [{ sql, node }, redis] = [await openDatabase(), await startRedis()];
    const options = { redis: redis.url, policy: { provider: 'redis' } };
    const a = await node(options);
    await a.until(async () => !(await a.loads(TITLES, [1])));
    await redis.client.save();
    await sql(RETITLE);
    if (state === 'is stopped') await a.close();
    await redis.restart({ keepData: true });
    const reader = state === 'runs' ? a : await node(options);
    await reader.until(async () => !(await reader.loads(TITLES, [1])));
    expect(await titlesIn(reader)).toBe('new,b');
  });
});

describe('everything is invalidated', () => {
  it.each(['cleanly', 'by a crash'] as const)('when the database restarts %s', async (how) => {
    const { url, outside, node } = await openDatabase();
    const a = await node();
    await Promise.all([titlesIn(a), titlesIn(a, 2)]);
    await outside(RETITLE);
    await restartPostgres(url, how);
    await sees(a, 'new,b');
    expect(await a.loads(TITLES, [2])).toBe(true);
  });

  /** As if there had been this many statements. */
  const use = (count) => `SELECT setval('coherent_cache.used', last_value + ${count}) FROM coherent_cache.used`;
  const size = async (sql) => (await sql('SELECT count(*)::int FROM coherent_cache.log'))[0].count;

  it('for an app whose position another has trimmed away, and not for that one', async () => {
    const { sql, outside, node } = await openDatabase();
    const [a, behind] = [await node(), await node({ appName: 'behind' })];
    await Promise.all([titlesIn(a, 2), titlesIn(behind)]);
    await outside(RETITLE);
    await a.until(async () => (await outside(use(20_000)), (await size(sql)) === 0));
    await sees(behind, 'new,b');
    expect(await a.loads(TITLES, [2])).toBe(false);
  });

  it('after the log has filled up with no app running, and again when a writer that found no room commits', async () => {
    const { pool, sql, outside, node } = await openDatabase();
    const old = await node();
    await titlesIn(old);
    await old.close();
    await outside(use(250_000));
    const slow = await openSession(pool);
    await slow(`BEGIN; UPDATE tasks SET title = 'slow' WHERE id = 2`);
    await outside(RETITLE);
    expect(await size(sql)).toBe(0);
    const a = await node();
    expect([await titlesIn(a), await a.loads(TITLES, [1])]).toEqual(['new,b', false]);
    await slow('COMMIT');
    await sees(a, 'new,slow');
  });
});
