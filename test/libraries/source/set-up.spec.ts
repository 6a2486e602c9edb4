import { chmodSync, chownSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { CacheConfigurationError } from 'nestjs-coherent-cache';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { reservePort } from '../../rig/index.js';
import { restartPostgres, startStandby } from '../../rig/postgres.js';
import { createCertificate } from '../../rig/redis.js';
import { asRole, healthOf, RETITLE, sees, titlesIn } from './log-rig.js';
import { useDatabases } from './rig.js';

const openDatabase = useDatabases();

async function expectRefusal(start: () => unknown, cause: RegExp) {
  const error = await (async () => start())().then(
    () => 'It started.',
    (failure) => failure,
  );
  expect(error).toBeInstanceOf(CacheConfigurationError);
  expect(error.message).toMatch(cause);
  expect(inspect(error)).not.toContain('hunter2');
}

describe('start-up names the cause, and no password', () => {
  it('of a wrong URL', async () => {
    const { url, node } = await openDatabase();
    const refuses = (wrong, cause) => expectRefusal(() => node({ source: { url: wrong } }), cause);
    const good = asRole(url, 'postgres:hunter2');
    await refuses(good.replace(/:\d+\//, `:${await reservePort()}/`), /ECONNREFUSED.*Check its url/);
    await refuses(`${good}x`, /database "\w+" does not exist/);
    await refuses(asRole(url, 'nobody:hunter2'), /role "nobody" does not exist/);
    await refuses(`${good}?sslmode=verify-full`, /does not support SSL/);
    await refuses(good.replace(/:\d+\//, ':port/'), /Invalid URL/);
  });

  it('of missing triggers and rights', async () => {
    const { url, outside, node } = await openDatabase();
    await outside('CREATE ROLE guest LOGIN');
    const asGuest = (install) => () => node({ source: { url: asRole(url, 'guest:hunter2'), install } });
    await expectRefusal(asGuest(false), /no trigger on public.projects.*coherent-cache postgres install/);
    await expectRefusal(asGuest(true), /could not be installed: permission denied for database/);
    await (await node()).close();
    await expectRefusal(asGuest(false), /permission denied.*GRANT ALL ON ALL TABLES IN SCHEMA coherent_cache/);
    await outside(`GRANT ALL ON ALL TABLES IN SCHEMA coherent_cache TO guest;
      GRANT ALL ON ALL SEQUENCES IN SCHEMA coherent_cache TO guest`);
    await (await asGuest(false)()).close();
    await outside('CREATE TABLE notes ()');
    await expectRefusal(asGuest(true), /public.notes \(permission denied.*owner of the tables/);
  });

  it("of a replica's URL", async () => {
    const { url, name, node } = await openDatabase();
    const standby = (await startStandby(url)).replace(/\w+$/, name);
    await expectRefusal(() => node({ source: { url: standby } }), /leads to a replica/);
  });

  const url = 'postgres://app:hunter2@127.0.0.1/shop';
  it.each<[any, RegExp]>([
    [undefined, /url is required/],
    [{ url: ' ' }, /url is required/],
    [url, /object/],
    [{ url: `jdbc:${url}` }, /must look like/],
    [{ url: `"${url}"` }, /must look like/],
    ...[...'/?#'].map((sign): any => [{ url: url.replace('hunter2', `1${sign}hunter2`) }, /percent-encoded/]),
    [{ url, instal: true }, /install/],
    [{ url, install: 'maybe' }, /install must be true or false/],
    [{ url, except: [1] }, /name of a table/],
    [{ url, connection: { pasword: 'hunter2' } }, /password/],
  ])('of the options %j', (options, cause) => expectRefusal(() => postgres(options), cause));
});

it('takes options as they come from the environment', async () => {
  const { url, sql, node } = await openDatabase();
  const source = { url: ` ${url}?schema=public&application_name=a@b\n`, install: 'TRUE', name: '', connection: null };
  const a = await node({ source: { ...source, except: 'Users, public.projects, jobs,' } });
  expect(await sql(`SELECT DISTINCT tgrelid::regclass FROM pg_trigger WHERE NOT tgisinternal`)).toEqual([
    { tgrelid: 'tasks' },
  ]);
  expect(a.complaints()).toEqual([expect.stringContaining('"jobs" in except names no table')]);
});

it('connects with the certificate and the fresh password of `connection`', async () => {
  const { url, sql, outside, node } = await openDatabase();
  const [{ data_directory: data }] = await sql('SHOW data_directory');
  const ca = await createCertificate(data);
  for (const file of ['key.pem', 'cert.pem']) {
    chownSync(join(data, file), statSync(data).uid, statSync(data).gid);
    chmodSync(join(data, file), 0o600);
  }
  writeFileSync(join(data, 'postgresql.auto.conf'), `ssl = on\nssl_key_file = 'key.pem'\nssl_cert_file = 'cert.pem'`);
  writeFileSync(join(data, 'pg_hba.conf'), 'hostssl all careful all md5\nhost all postgres all trust');
  await outside(`CREATE ROLE careful SUPERUSER LOGIN PASSWORD 'hunter2'`);
  await restartPostgres(url);
  const start = (connection) => node({ source: { url: asRole(url, 'careful'), connection } });
  await expectRefusal(() => start({ ssl: 'true', password: 'hunter2' }), /self.signed/);
  await expectRefusal(() => start({ ssl: { ca }, password: 'hunter22' }), /password authentication failed/);
  const a = await start({ ssl: { ca }, password: async () => 'hunter2' });
  await titlesIn(a);
  await outside(RETITLE);
  await sees(a, 'new,b');
  expect(healthOf(a).up).toBe(true);
});
