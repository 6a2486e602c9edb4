// The part of test/formats that needs PostgreSQL. When this fails, mend the code and leave the fixture alone.
import { readFile } from 'node:fs/promises';
import { afterEach, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { plant } from '../formats/dump.js';
import { LISTS, query, startDatabase, startTracker, TABLE } from '../formats/tracker.js';
import { closeScope, openScope, type RedisServer, startRedis } from '../rig/index.js';

const NOTE = 'tracker:{0}:@source/postgres%3Apostgres';

export function describeStoredSource(release: string): void {
  describe(`what release ${release} has built on PostgreSQL`, () => {
    let redis: RedisServer;
    let url: string;
    let stored: string;

    beforeAll(async () => {
      [redis, url] = await Promise.all([startRedis(), startDatabase()]);
    });
    beforeEach(openScope);
    afterEach(closeScope);

    // The captured position is in the log of a server that is gone. It is moved to this server's, in its own layout.
    beforeEach(async () => {
      await query(url, `DROP TABLE tasks; ${TABLE}`);
      await redis.client.flushall();
      await (await startTracker(redis.url, url)).close();
      const fingerprint = (await redis.client.get(NOTE))!.split(' ')[2];
      const [{ changes }] = await query(url, 'SELECT coherent_cache.changes(NULL)');
      await redis.client.flushall();
      await plant(redis.client, JSON.parse(await readFile(`test/formats/${release}.json`, 'utf8')));
      stored = (await redis.client.get(NOTE))!;
      await redis.client.set(
        NOTE,
        [changes.log, changes.snapshot, fingerprint, ...stored.split(' ').slice(3)].join(' '),
      );
    });

    const open = async () => (await startTracker(redis.url, url)).lists();

    test('is served', async () => {
      expect(await open()).toEqual({ lists: LISTS, loaded: [] });
    });

    test.each([
      [1, 'byInteger'],
      [2, 'byText'],
      [3, 'byPair'],
    ])('goes with row %i, if that changed while no process ran', async (id, list) => {
      await query(url, `UPDATE tasks SET title = 'New' WHERE id = ${id}`);
      expect(await open()).toMatchObject({ lists: { [list]: ['New'] }, loaded: [list, 'wholeTable'] });
    });

    test('goes with all rows at once', async () => {
      await query(url, 'TRUNCATE tasks');
      expect((await open()).loaded).toEqual(Object.keys(LISTS));
    });

    test('is loaded again if its position is in the log of another server', async () => {
      await redis.client.set(NOTE, stored);
      expect(await open()).toEqual({ lists: LISTS, loaded: Object.keys(LISTS) });
    });
  });
}
