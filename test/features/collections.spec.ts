import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { CacheUnavailableError, type HashCache, type SetCache } from 'nestjs-coherent-cache';
import { cacheOn, PROVIDERS, SHARED_PROVIDERS, useFleets, type Fleet } from '../contract/fleet.js';
import { expectToReach, range, sorted } from '../contract/kinds.js';
import { eventually, startProxy } from '../rig/index.js';
const RUNS = { seed: 20_250_101, numRuns: 12 };

const startFleet = useFleets();
const fieldsOf = (size: number, value: number) => Object.fromEntries(range(size).map((index) => [`f${index}`, value]));

/** Sequences of calls. Each is made by one of two processes, on one of two keys. */
function scripts<Method extends string>(methods: Method[], item: fc.Arbitrary<string>) {
  const step = fc.record({
    method: fc.constantFrom(...methods),
    process: fc.nat(1),
    key: fc.constantFrom('x', 'y'),
    items: fc.array(item, { minLength: 1, maxLength: 4 }),
  });
  return fc.array(step, { minLength: 15, maxLength: 30 });
}

/** A process sees its own writes at once, and another's once it has heard of them. */
function turnTaker<C>(fleet: Fleet, all: C[]): (process: number) => Promise<C> {
  let last = 0;
  return async (process) => {
    if (process !== last && fleet.provider === 'multilayer') await fleet.settle();
    last = process;
    return all[process % all.length]!;
  };
}

describe.each(PROVIDERS)('on %s', (provider) => {
  it('a set cache behaves as a Set', async () => {
    const fleet = await startFleet(provider);
    const methods = [
      'add',
      'addMany',
      'addMany',
      'removeMember',
      'removeMembers',
      'popMany',
      'remove',
      'clear',
    ] as const;
    const property = fc.asyncProperty(scripts([...methods], fc.constantFrom(...'abcde', '')), async (steps) => {
      const turn = turnTaker(fleet, (await fleet.open<SetCache<string>>({ kind: 'set' })).all);
      const models = { x: new Set<string>(), y: new Set<string>() };
      for (const { method, process, key, items } of steps) {
        const [cache, model, item] = [await turn(process), models[key], items[0]!];
        const before = model.size;
        if (method === 'add') expect(await cache.add(key, item)).toBe(model.add(item).size > before);
        if (method === 'addMany') {
          for (const member of items) model.add(member);
          expect(await cache.addMany(key, items)).toBe(model.size - before);
        }
        if (method === 'removeMember') expect(await cache.removeMember(key, item)).toBe(model.delete(item));
        if (method === 'removeMembers') {
          expect(await cache.removeMembers(key, items)).toBe(items.filter((member) => model.delete(member)).length);
        }
        if (method === 'popMany') {
          const popped = await cache.popMany(key, items.length);
          expect(popped.map((member) => model.delete(member))).toEqual(items.slice(0, before).map(() => true));
        }
        if (method === 'remove' && (await cache.remove(key))) model.clear();
        if (method === 'clear' && (await cache.clear())) for (const each of Object.values(models)) each.clear();
        const reads = [cache.hasMember(key, item), cache.count(key), cache.has(key), cache.members(key).then(sorted)];
        expect(await Promise.all(reads)).toEqual([model.has(item), model.size, model.size > 0, sorted([...model])]);
      }
    });
    await fc.assert(property, RUNS);
  });

  it('a hash cache behaves as a Map', async () => {
    const fleet = await startFleet(provider);
    const methods = [
      'replace',
      'merge',
      'merge',
      'removeFields',
      'setMetadata',
      'getOrAdd',
      'remove',
      'clear',
    ] as const;
    const names = fc.constantFrom(...'abc', '', '\x1e', '\x1f');
    const property = fc.asyncProperty(scripts([...methods], names), async (steps) => {
      const turn = turnTaker(fleet, (await fleet.open<HashCache<number>>({ kind: 'hash' })).all);
      const models = new Map<string, { fields: Map<string, number>; whole: boolean; metadata?: object }>();
      for (const [index, { method, process, key, items }] of steps.entries()) {
        const [cache, before] = [await turn(process), models.get(key)];
        const fields = new Map(items.map((name) => [name, index]));
        const given = Object.fromEntries(fields);
        if (method === 'replace' && (await cache.set(key, given))) models.set(key, { fields, whole: true });
        if (method === 'merge' && (await cache.set(key, given, { mode: 'merge' }))) {
          models.set(key, { whole: false, ...before, fields: new Map([...(before?.fields ?? []), ...fields]) });
        }
        if (method === 'removeFields' && (await cache.removeFields(key, items))) {
          for (const name of items) before?.fields.delete(name);
        }
        if (method === 'setMetadata') {
          expect(await cache.setMetadata(key, { index })).toBe(before !== undefined);
          if (before) before.metadata = { index };
        }
        if (method === 'getOrAdd') {
          // A load is not stored if news of a write to its key comes during its look-up.
          if (provider === 'redis') await fleet.settle();
          if (!before?.whole) models.set(key, { fields, whole: true });
          expect(await cache.getOrAdd(key, () => given)).toEqual(Object.fromEntries(models.get(key)!.fields));
        }
        if (method === 'remove' && (await cache.remove(key))) models.delete(key);
        if (method === 'clear' && (await cache.clear())) models.clear();
        const model = models.get(key);
        expect(await Promise.all([cache.getField(key, 'a'), cache.getMetadata(key), cache.get(key)])).toEqual([
          model?.fields.get('a'),
          model?.metadata,
          model && Object.fromEntries(model.fields),
        ]);
      }
    });
    await fc.assert(property, RUNS);
  });
});

it('a set in memory keeps a member that is added after a clear that was not awaited', async () => {
  const { a } = await (await startFleet('memory')).open<SetCache>({ kind: 'set' });
  await a.add('k', 'old');
  await Promise.all([a.clear(), a.add('k', 'new')]);
  expect(await a.members('k')).toEqual(['new']);
});

describe.each(SHARED_PROVIDERS)('on %s', (provider) => {
  it('four processes never pop a member twice', async () => {
    const { a, all } = await (await startFleet(provider, {}, 4)).open<SetCache<number>>({ kind: 'set' });
    await a.addMany('jobs', range(400));
    await Promise.all(all.map((cache) => cache.members('jobs')));
    const popped: number[] = [];
    const drain = async (cache: SetCache<number>, count: number) => {
      for (let some; (some = await cache.popMany('jobs', count)).length > 0;) popped.push(...some);
    };
    await Promise.all(all.flatMap((cache) => [drain(cache, 1), drain(cache, 3)]));
    expect(sorted(popped)).toEqual(range(400));
  });

  it('a pop whose reply is lost rejects, takes one member, and is not retried', async () => {
    const fleet = await startFleet(provider, {}, 1);
    const { a, name } = await fleet.open<SetCache<number>>({ kind: 'set' });
    await a.addMany('jobs', range(5));
    const proxy = await startProxy(fleet.server.port);
    const remote = cacheOn<SetCache<number>>(await fleet.startApp({ redis: proxy.url }), { name, kind: 'set' });
    // The first pop has Redis learn the script, so that the second is one request.
    const first = await remote.pop('jobs');
    await remote.members('jobs');
    void proxy.dropNextReply('editSet ');
    await expect(remote.pop('jobs')).rejects.toThrow(CacheUnavailableError);
    await expectToReach(() => remote.count('jobs'), 3);
    const rest = await eventually(() => remote.popMany('jobs', Infinity));
    expect(new Set([first, ...rest]).size).toBe(4);
  });

  it('field and member calls leave a large key in Redis', async () => {
    const fleet = await startFleet(provider);
    const hashes = await fleet.open<HashCache>({ kind: 'hash' });
    const sets = await fleet.open<SetCache>({ kind: 'set' });
    await Promise.all([hashes.a.set('k', fieldsOf(500, 1)), sets.a.addMany('k', range(500))]);
    const { client } = fleet.server;
    expect([await client.type(fleet.redisKey(hashes.a, 'k')), await client.type(fleet.redisKey(sets.a, 'k'))]).toEqual([
      'hash',
      'set',
    ]);
    await client.config('RESETSTAT');
    const reads = [hashes.b.getField('k', 'f7'), hashes.b.has('k'), sets.b.hasMember('k', 7), sets.b.count('k')];
    expect(await Promise.all(reads)).toEqual([1, true, true, 500]);
    expect(await client.info('commandstats')).not.toMatch(/hgetall|smembers/);
  });

  it('a reader never sees half of a replaced hash', async () => {
    const { a, b } = await (await startFleet(provider)).open<HashCache<number>>({ kind: 'hash' });
    const size = 6000;
    await a.set('k', fieldsOf(size, 0));
    const replacing = (async () => {
      for (const generation of [1, 2, 3, 4]) await a.set('k', fieldsOf(size, generation));
    })();
    const watch = async (count: number, look: () => Promise<Record<string, number> | undefined>) => {
      for (let values: number[] = []; values[0] !== 4; await new Promise(setImmediate)) {
        values = Object.values((await look()) ?? {});
        expect([values.length, new Set(values).size]).toEqual([count, 1]);
      }
    };
    await Promise.all([
      replacing,
      watch(size, () => b.get('k')),
      watch(2, () => b.getFields('k', ['f0', `f${size - 1}`])),
    ]);
  });
});
