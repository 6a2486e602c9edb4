import { describe, expect, it, jest } from '@jest/globals';
import type { Cache, CacheEvent, HashCache, SetCache } from 'nestjs-coherent-cache';
import { gate } from '../rig/index.js';
import { cacheOn, type Fleet, MINUTE } from './fleet.js';
import { expectToReach, KINDS, load, LOADING_KINDS, range, read, unexpectedLoad, write } from './kinds.js';

export function describeDerivedValues(fleet: () => Fleet): void {
  const open = async (definition = {}) => ({ sources: await fleet().open(definition), pages: await fleet().open() });
  const factory = () => fleet().apps[0]!.factory;

  /** The page is in both processes, and then in neither. */
  async function expectToGo(pages: { a: Cache; b: Cache }, change: () => Promise<unknown>) {
    await expectToReach(() => Promise.all([pages.a.has('page'), pages.b.has('page')]), [true, true]);
    await change();
    expect(await pages.a.has('page')).toBe(false);
    await expectToReach(() => pages.b.has('page'), false);
  }

  describe('a derived value', () => {
    describe.each(KINDS)('that was built from a %s', (kind) => {
      it.each<[string, (source) => Promise<unknown>]>([
        ['a write', (source) => write(source, 'k', 2)],
        ['remove', (source) => source.remove('k')],
        ['clear', (source) => source.clear()],
      ])('goes with %s, after a hit and after a miss', async (_, change) => {
        const { sources, pages } = await open({ kind });
        for (const exists of [true, false]) {
          await (exists ? write(sources.a, 'k', 1) : sources.a.remove('k'));
          await pages.a.getOrAdd('page', async () => [await read(sources.a, 'k')]);
          await expectToGo(pages, () => change(sources.a));
        }
      });
    });

    it.each<[string, string, (source) => Promise<unknown>, (source) => Promise<unknown>]>([
      ['getMany', 'value', (it: Cache) => it.getMany(['x', 'k']), (it) => it.remove('k')],
      ['has', 'value', (it: Cache) => it.has('k'), (it) => it.remove('k')],
      [
        'getOrAddMany',
        'value',
        (it: Cache) => it.getOrAddMany(['k'], () => new Map([['k', 1]])),
        (it) => it.remove('k'),
      ],
      ['getField', 'hash', (it: HashCache) => it.getField('k', 'only'), (it) => it.removeFields('k', ['only'])],
      ['hasMember', 'set', (it: SetCache) => it.hasMember('k', 1), (it) => it.pop('k')],
    ])('depends on what %s has read', async (_, kind, readSource, change) => {
      const { sources, pages } = await open({ kind });
      await write(sources.a, 'k', 1);
      await pages.a.getOrAdd('page', async () => (await readSource(sources.a), 'page'));
      await expectToGo(pages, () => change(sources.a));
    });

    it.each(LOADING_KINDS)(
      'that is a %s goes with a tag of its source, at any depth and through a diamond',
      async (kind) => {
        const { sources, pages } = await open();
        const parts = (await fleet().open({ kind })).a;
        const part = (name: string, depth: number) =>
          load(parts, [name, depth], () =>
            depth === 0 ? sources.a.getOrAdd('k', () => 1, { tags: ['red'] }) : part(name, depth - 1),
          );
        await pages.a.getOrAdd('page', () => Promise.all([part('left', 20), part('right', 2)]));
        await expectToGo(pages, () => sources.a.invalidateTag('red'));
        expect(await parts.has(['left', 20])).toBe(false);
      },
    );

    it('inherits the sources of a part that came from the store, or from a load that it joined', async () => {
      const { sources, pages } = await open();
      await pages.b.getOrAdd('stored', async () => [await sources.b.get('first')]);
      const held = gate();
      const part = pages.a.getOrAdd('joined', async () => [await sources.a.get('second'), await held.wait()]);
      await held.reached;
      const build = () =>
        pages.a.getOrAdd('page', () => Promise.all(['stored', 'joined'].map((key) => pages.a.getOrAdd(key, () => 0))));
      const joining = gate();
      const page = pages.a.getOrAdd('page', () => {
        joining.open();
        return Promise.all(['stored', 'joined'].map((key) => pages.a.getOrAdd(key, unexpectedLoad)));
      });
      await joining;
      held.open();
      await Promise.all([part, page]);
      await expectToGo(pages, () => sources.a.remove('second'));
      await build();
      await expectToGo(pages, () => sources.a.remove('first'));
    });

    it('is not stored if its source changes during the load, and later callers neither join nor wait', async () => {
      const { sources, pages } = await open();
      await sources.a.set('k', 'old');
      const held = gate();
      const early = pages.a.getOrAdd('page', async () => [await sources.a.get('k'), await held.wait()][0]);
      await held.reached;
      await sources.a.set('k', 'new');
      expect(await pages.a.getOrAdd('page', () => sources.a.get('k'))).toBe('new');
      held.open();
      expect([await early, await pages.a.get('page'), await pages.b.get('page')]).toEqual(['old', 'new', 'new']);
    });

    it('outlives the expiry, refresh and reload of its source, and still goes with its removal', async () => {
      const { sources, pages } = await open();
      await pages.a.getOrAdd('page', () => sources.a.getOrAdd('k', () => 1, { ttl: '1m' }));
      await sources.a.refresh('k', { ttl: '2m' });
      await fleet().elapse(3 * MINUTE);
      expect(await sources.a.getOrAdd('k', () => 2)).toBe(2);
      await sources.a.remove('unrelated');
      await expectToGo(pages, () => sources.a.remove('k'));
    });

    it("survives its loader's own write, and what is read untracked", async () => {
      const { sources, pages } = await open();
      await pages.a.getOrAdd('page', async () => {
        if ((await sources.a.get('k')) === undefined) await sources.a.set('k', 1);
        return [await factory().untracked(() => sources.a.get('counter'))];
      });
      await sources.a.set('counter', 1);
      await expectToGo(pages, () => sources.a.remove('k'));
    });

    it.each([
      [1000, true],
      [1001, false],
    ])('with %i sources survives a change of another key: %s', async (count, survives) => {
      const { sources, pages } = await open();
      const build = () => pages.a.getOrAdd('page', async () => (await sources.a.getMany(range(count))).length);
      await build();
      await sources.a.remove('unrelated');
      expect(await pages.a.has('page')).toBe(survives);
      await build();
      await expectToGo(pages, () => sources.a.remove(count - 1));
    });

    it('keeps the sources of a batch, and those of its rehydration', async () => {
      const sources = (await fleet().open()).a;
      const pages = await fleet().open({ policy: { rehydrate: true, ttl: '4m' } });
      const build = (source: string) =>
        pages.a.getOrAddMany(
          ['other', 'page'],
          async (keys) => (await sources.get(source), new Map(keys.map((key) => [key, source]))),
        );
      await build('first');
      await expectToGo(pages, () => sources.remove('first'));
      await build('first');
      await fleet().elapse(3.5 * MINUTE);
      await build('second');
      await expectToReach(() => pages.a.get('page'), 'second');
      await expectToGo(pages, () => sources.remove('second'));
    });

    it('depends on a memory cache, and on what that was built from', async () => {
      const { sources, pages } = await open();
      const own = cacheOn(fleet().apps[0]!, { name: `${pages.name} own`, policy: { provider: 'memory' } });
      await own.getOrAdd('page', async () => [await sources.a.get('k')]);
      await pages.a.getOrAdd('page', async () => [await own.get('k'), await own.get('page')]);
      await own.remove('k');
      expect(await pages.a.has('page')).toBe(false);
      await pages.a.getOrAdd('page', async () => [await own.get('page')]);
      await sources.b.remove('k');
      await expectToReach(() => Promise.all([own.has('page'), pages.a.has('page')]), [false, false]);
    });

    it('says why it went', async () => {
      const { sources, pages } = await open();
      const [events, traced] = [[] as CacheEvent[], [] as unknown[]];
      const subscription = factory().events$.subscribe((event) => event.type === 'dependency' && events.push(event));
      factory().trace((operation, run) => (operation.type === 'dependency' && traced.push(operation.source), run()));
      await pages.a.getOrAdd('page', () => sources.a.getOrAdd('k', () => 1, { tags: ['red'] }));
      await sources.a.invalidateTag('red');
      subscription.unsubscribe();
      factory().trace(undefined);
      const reasons = fleet().provider === 'redis' ? [] : [{ cache: sources.name, scope: 'tag', tag: 'red' }];
      expect([events, traced]).toEqual([
        reasons.map((source) => ({ type: 'dependency', cache: pages.name, key: 'page', source })),
        reasons,
      ]);
    });
  });

  describe('a loader that needs its own key', () => {
    it('runs the inner loader uncached', async () => {
      const { a } = await fleet().open();
      expect(await a.getOrAdd('k', async () => `outer ${await a.getOrAdd('k', () => 'inner')}`)).toBe('outer inner');
      expect(await a.get('k')).toBe('outer inner');
    });

    it('is answered when two loads that began apart ask for each other', async () => {
      const { sources, pages } = await open();
      const [left, right] = [gate(), gate()];
      const first = sources.a.getOrAdd('k', async () => (await left.wait(), pages.a.getOrAdd('k', () => 'inner')));
      const second = pages.a.getOrAdd('k', async () => (await right.wait(), sources.a.getOrAdd('k', () => 'inner')));
      await Promise.all([left.reached, right.reached]);
      for (const held of [left, right]) held.open();
      expect(await Promise.all([first, second])).toEqual(['inner', 'inner']);
    });

    it('without end gets an error that names the caches', async () => {
      const { sources, pages } = await open();
      const ping = () => sources.a.getOrAdd('k', pong);
      const pong = () => pages.a.getOrAdd('k', ping);
      const { message } = await ping().catch((error) => error);
      for (const part of ['cycle', sources.name, pages.name]) expect(message).toContain(part);
    });
  });

  describe('tags that are computed from the result', () => {
    const tags = (value) => [`colour:${value}`];

    it('invalidate the entry, also of a batch', async () => {
      const pages = await fleet().open();
      await pages.a.getOrAddMany(
        ['page', 'other'],
        () =>
          new Map([
            ['page', 'red'],
            ['other', 'blue'],
          ]),
        { tags },
      );
      await expectToGo(pages, () => pages.a.invalidateTag('colour:red'));
      expect(await pages.b.get('other')).toBe('blue');
    });

    it.each([
      ['colour:red', undefined],
      ['colour:blue', 'red'],
    ])('hold against %s being invalidated during the load', async (tag, left) => {
      const { a, b } = await fleet().open();
      const held = gate<string>();
      const loading = a.getOrAdd('k', held.wait, { tags });
      await held.reached;
      await b.invalidateTag(tag);
      held.open('red');
      expect([await loading, await a.get('k'), await b.get('k')]).toEqual(['red', left, left]);
    });

    it('are not computed for null', async () => {
      const { a } = await fleet().open({ policy: { nullTtl: '1m' } });
      const computed = jest.fn(tags);
      expect([await a.getOrAdd('k', () => null, { tags: computed }), await a.has('k')]).toEqual([null, true]);
      expect(computed).not.toHaveBeenCalled();
    });
  });

  it('CacheFactory.invalidateTag reaches caches that its process has not defined', async () => {
    const owner = fleet().apps.at(-1)!;
    const caches = LOADING_KINDS.map((kind) => cacheOn(owner, { name: `only here ${kind}`, kind }));
    for (const cache of caches)
      await Promise.all([write(cache, 'k', 1, { tags: ['tenant:7'] }), write(cache, 'kept', 1)]);
    expect(await factory().invalidateTag('tenant:7')).toBe(true);
    for (const cache of caches)
      await expectToReach(() => Promise.all([cache.has('k'), cache.has('kept')]), [false, true]);
  });
}
