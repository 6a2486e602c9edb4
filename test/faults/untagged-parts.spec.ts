// A `tags` function needs a value, so a miss or an error has no tags to be invalidated by.
import { describe, expect, it } from '@jest/globals';
import { eventually } from '../rig/index.js';
import { heldLoader, type Node, useFleet } from './fleet.js';

const fleet = useFleet();
const options = { tags: (value) => (value === 'other' ? [] : ['t']) };

const PARTS = [
  ['a miss', (node: Node, load) => node.items.getOrAdd('k', load, options), () => undefined],
  ['null', (node: Node, load) => node.items.getOrAdd('k', load, options), () => null],
  ['an error', (node: Node, load) => node.items.getOrAdd('k', load, options), () => Promise.reject('not found')],
  [
    'a gap in a batch',
    (node: Node, load) =>
      node.items
        .getOrAddMany(
          ['j', 'k'],
          async () =>
            new Map([
              ['j', 'other'],
              ['k', await load()],
            ]),
          options,
        )
        .then((found) => found.get('k')),
    () => undefined,
  ],
  [
    'a missing hash',
    (node: Node, load) =>
      node.rows
        .getOrAdd('k', () => Promise.resolve(load()).then((field) => field && { field }), options)
        .then((hash) => hash?.field),
    () => undefined,
  ],
] as const;

describe.each(['multilayer', 'redis', 'memory'] as const)('on %s', (provider) => {
  describe.each(PARTS)('a page that is built on %s', (_, part, findNothing) => {
    function pageOf(node: Node, load) {
      const pages = node.factory.get({ name: 'pages', policy: { provider } });
      return pages.getOrAdd('page', async () => (await part(node, load).catch(() => {})) ?? 'fallback');
    }

    it('stays until a tag of the part is invalidated, in any process', async () => {
      const [a, b] = await fleet.pair({ policy: { provider } });
      expect(await pageOf(a, findNothing)).toBe('fallback');
      await a.factory.get({ name: 'others', policy: { provider } }).set('k', 1);
      expect(await pageOf(a, () => 'new')).toBe('fallback');
      await b.factory.invalidateTag('t');
      await eventually(async () => expect(await pageOf(a, () => 'new')).toBe('new'));
    });

    it('is neither shared nor stored if the tag was invalidated during the part', async () => {
      const node = await fleet.node({ policy: { provider } });
      const held = heldLoader(undefined);
      const first = pageOf(node, () => held.load().then(findNothing));
      await held.reached;
      await Promise.all([node.items.invalidateTag('t'), node.rows.invalidateTag('t')]);
      const late = pageOf(node, () => 'new');
      held.release();
      expect([await first, await late, await pageOf(node, () => 'newer')]).toEqual(['fallback', 'new', 'new']);
    });
  });

  it.each(['parts', 'pages'])(
    'a page in "%s" stays until a process without that cache invalidates the tag',
    async (name) => {
      const [a, b] = await fleet.pair();
      const [parts, pages] = ['parts', name].map((each) => a.factory.get({ name: each, policy: { provider } }));
      const page = (part) =>
        pages.getOrAdd('page', async () => (await parts.getOrAdd('k', () => part, options)) ?? 'fallback');
      await a.inStep();
      expect([await page(undefined), await page('new')]).toEqual(['fallback', 'fallback']);
      await b.factory.invalidateTag('t');
      await eventually(async () => expect(await page('new')).toBe('new'));
    },
  );
});
