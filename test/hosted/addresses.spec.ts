import { beforeAll, describe, expect, it } from '@jest/globals';
import { useScopes } from '../contract/fleet.js';
import { eventually, startApp, startCluster, startRedis } from '../rig/index.js';
import { expectInStep, healthy, keysOn, problemsOf, RINGS_ONLY, startNode, uniqueName } from '../topology/support.js';

useScopes();

describe('a URL as people paste it', () => {
  let address;
  beforeAll(async () => {
    const { host, port } = await startRedis({ password: 'p@ss+w:rd=' });
    address = `default:p@ss+w:rd=@${host}:${port}`;
  });

  it.each([
    ' redis://%/ \n',
    '"redis://%"',
    "'redis://%/0'",
    'REDIS://%',
    'valkey://%',
    'redis-cli -u redis://%',
    "redis-cli -u 'redis://%'",
    'redis://%?family=0',
  ])('works as %j', async (form) => {
    expect(await (await startNode(form.replace('%', address))).cache('rows').set(1, 1)).toBe(true);
  });

  it.each([
    ['k3+Zq=', 'k3+Zq='],
    ['k3%2BZq%3D', 'k3+Zq='],
    ['a+b/c?d==&family=4', 'a+b/c?d=='],
    ['a%20b%26c%23%40', 'a b&c#@'],
    ['50%off+', '50%off+'],
  ])('logs in with ?password=%s', async (query, password) => {
    const { host, port, client } = await startRedis();
    await client.call('ACL', 'SETUSER', 'a+b', 'on', `>${password}`, '~*', '&*', '+@all');
    const app = await startNode(`redis://${host}:${port}?username=a+b&password=${query}`);
    expect(await app.cache('rows').set(1, 1)).toBe(true);
  });

  it('takes TLS from the command that a console offers', async () => {
    const secure = await startRedis({ tls: true });
    const url = `redis-cli --tls -u ${secure.url.replace('rediss', 'redis')}`;
    expect(await (await startNode({ url, tls: { ca: secure.ca } })).cache('rows').set(1, 1)).toBe(true);
  });

  it.each([
    ['${REDIS_URL}', /variable that was not expanded/],
    ['REDIS_URL=redis://:hunter2@127.0.0.1:1', /starts with the name of a variable/],
    ['https://default:hunter2@127.0.0.1:1', /not its REST one/],
    ['127.0.0.1:1,password=hunter2,ssl=True', /\.NET connection string/],
    ['default:hunter2@127.0.0.1:1', /does not start with redis:/],
    ['redis+sentinel://:hunter2@127.0.0.1:1', /another scheme/],
    ['redis://127.0.0.1:1,127.0.0.1:2', /several servers/],
    ['redis://:hunter2@127.0.0.1:1,127.0.0.1:2', /several servers/],
    ['redis://:hun/ter2=@127.0.0.1:1', /Percent-encode/],
    ['redis://:hun#ter2@127.0.0.1:1', /Percent-encode/],
    ['redis://127.0.0.1:1?password=hun&ter2', /Percent-encode any of & # @/],
    ['redis://127.0.0.1:1?password=hun&ter2=', /Percent-encode any of & # @/],
    ['redis://127.0.0.1:1?password=hunter2&', /Percent-encode any of & # @/],
    ['redis://127.0.0.1:1?password=hun#ter2', /Percent-encode any of & # @/],
    ['redis://127.0.0.1:1?password=hunter2#', /Percent-encode any of & # @/],
    ['redis://127.0.0.1:1?password=hun@ter2', /Percent-encode any of & # @/],
    ['redis://127.0.0.1:1?password=hunter2&lazyConnect=true', /lazyConnect cannot be set/],
    ['redis://default:hunter2', /host or port is not valid/],
    ['redis://default:********@127.0.0.1:1', /placeholder for its password/],
    ['redis://default:<password>@127.0.0.1:1', /placeholder for its password/],
    [{ host: 'redis://:hunter2@127.0.0.1:1' }, /redis\.host must be a host name/],
    [{ host: '127.0.0.1:1' }, /redis\.host must be a host name/],
    [{ cluster: [{ host: ':hunter2@127.0.0.1', port: 1 }] }, /host must be a host name/],
  ])('fails with the cause, and without the password, as %j', async (redis, cause) => {
    const error = await startApp({ options: { appName: 'shop', redis } }).catch((error) => error);
    expect(error.message).toMatch(cause);
    expect(error.stack).not.toMatch(/hun|ter2/);
  });
});

describe('a plain URL that points at a cluster', () => {
  let cluster;
  beforeAll(async () => void (cluster = await startCluster()), 60_000);

  const startOn = (redis, appName) => startNode(redis, { options: { appName, shutdownTimeout: 1, ...RINGS_ONLY } });

  it('works through any node, master or replica', async () => {
    const appName = uniqueName();
    const apps = [];
    for (const { url } of cluster.nodes) apps.push(await startOn(url, appName));
    await healthy(...apps);
    for (const [index, app] of apps.entries()) await expectInStep(app, apps.at(index - 1), [1, 2]);
    expect(apps.flatMap(problemsOf)).toEqual([]);
  });

  it('is the same as redis.cluster once it has redis.partitions', async () => {
    const appName = uniqueName();
    const a = await startOn({ url: cluster.nodes[0].url, partitions: '32' }, appName);
    const b = await startOn({ cluster: cluster.seeds }, appName);
    await expectInStep(a, b);
    for (const master of await cluster.masters()) expect(await keysOn([master], `${appName}*:e:*`)).not.toEqual([]);
  });

  it.each([
    ['second', /plain address for a cluster, but the data of its appName has 32\. Set redis\.partitions to 32/],
    ['first', /redis\.partitions = 32, but the data of its appName was stored through a plain address/],
  ])('never runs unheard beside redis.cluster when it comes %s', async (order, message) => {
    const appName = uniqueName();
    const both = [{ cluster: cluster.seeds }, cluster.nodes[1].url];
    if (order === 'first') both.reverse();
    const [early, late] = [await startOn(both[0], appName), await startOn(both[1], appName)];
    await eventually(() => expect(late.factory.health().redis).toBe('down'));
    expect(problemsOf(late).join()).toMatch(message);
    expect([await late.cache('rows').remove(1), await early.cache('rows').remove(1)]).toEqual([false, true]);
  });

  it('follows its keys to another master, and outlives the node that it names', async () => {
    const appName = uniqueName();
    const slot = await cluster.nodes[0].client.cluster('KEYSLOT', '{0}');
    const home = await cluster.masterOf(slot);
    const other = (await cluster.masters()).find((master) => master !== home);
    const [a, b] = [await startOn(home.url, appName), await startOn(home.url, appName)];
    await expectInStep(a, b, [1]);
    const successor = await cluster.killMaster(home);
    await expectInStep(a, b, [1]);
    await cluster.moveSlot(slot, other);
    await expectInStep(a, b, [1]);
    await eventually(() =>
      expect(b.factory.health().servers).toMatchObject([{ server: `${other.host}:${other.port}` }]),
    );
    expect(await keysOn([successor], `${appName}:{0}*`)).toEqual([]);
  }, 60_000);
});
