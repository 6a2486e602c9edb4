// Records what this release stores: node scripts/run.js test/formats/capture.ts test/formats/<release>.json
import { writeFile } from 'node:fs/promises';
import type { HashCache, SetCache } from 'nestjs-coherent-cache';
import { closeAll, eventually, gate, startRedis, type TestApp } from '../rig/index.js';
import {
  EVENTS,
  FIELDS,
  FILTERS,
  KEYS,
  LARGE,
  MEMBERS,
  METADATA,
  Money,
  Parcel,
  startShop,
  VALUES,
} from './contents.js';
import { dump } from './dump.js';
import { REQUESTS, startSite } from './site.js';
import { startDatabase, startTracker } from './tracker.js';

async function writeValues({ cache }: TestApp): Promise<void> {
  await cache('values').setMany([...Object.entries(VALUES), ['money', new Money(1999n)], ['invalid', new Date(NaN)]]);
  await cache('keys').setMany(KEYS.map((key, index) => [key, index]));
  await cache('filters').setMany(FILTERS.map((key, index) => [key, index]));
  await cache('lives').clear();
  await cache('lives').getOrAdd('default', () => 1);
  await cache('lives').set('named', 2, { ttl: '10m' });
  await cache('lives').set('unbounded', 3, { ttl: 'unbounded' });
  await cache('tagged').invalidateTag('unused');
  await cache('tagged').set('both', 1, { tags: ['red', 'odd\ntag'] });
  await cache('tagged').set('red', 2, { tags: ['red'], ttl: 'unbounded' });
  await cache('tagged').set('odd', 3, { tags: ['odd\ntag'] });
  await cache('versioned').set('k', 1);
  await cache('graceful').getOrAdd('k', () => 1);
  await cache('odd: {name}').set('k', 1);
  const unfinished = gate();
  void cache('lives').getOrAdd('leased', unfinished.wait);
  await unfinished.reached;
}

async function writeCollections({ cache }: TestApp): Promise<void> {
  const [hashes, sets] = [cache<HashCache>('hashes'), cache<SetCache>('sets')];
  await hashes.set('whole', FIELDS, { metadata: METADATA, tags: ['red'] });
  await hashes.set('partial', { name: 'Ada' }, { mode: 'merge', metadata: METADATA });
  await hashes.set('empty', {}, { ttl: 'unbounded' });
  await hashes.getOrAdd('null', () => null);
  await sets.addMany('mixed', MEMBERS);
  await sets.add('unbounded', 1, { ttl: 'unbounded' });
}

/** `outer` is built from `inner`, and that from one source of each kind and a key that is missing. */
async function writeDerived({ cache }: TestApp): Promise<void> {
  const [sources, pages] = [cache('sources'), cache('pages')];
  await sources.set('price', 5, { tags: ['sale'] });
  const buildInner = async (): Promise<unknown[]> => [
    await sources.get('price'),
    await sources.get('missing'),
    await cache<HashCache>('hashes').getField('partial', 'name'),
    await cache<SetCache>('sets').count('unbounded'),
  ];
  await pages.getOrAdd('outer', async () => ({ inner: await pages.getOrAdd('inner', buildInner) }));
}

async function writeEncodings({ cache }: TestApp): Promise<void> {
  await cache('learned').set('k', new Parcel());
  await cache('compressed').set('k', LARGE);
  await cache<HashCache>('compressedFields').set('k', { large: LARGE, small: 1 });
}

/** The group handles one event, and `EVENTS` wait for it. */
async function writeEvents({ topic }: TestApp): Promise<void> {
  const orders = topic('orders');
  let handled = false;
  const subscription = orders.events$.subscribe(() => void (handled = true));
  await orders.publish('handled');
  await eventually(() => handled);
  subscription.unsubscribe();
  for (const event of EVENTS) await orders.publish(event);
}

async function writeResponses(redis: string): Promise<void> {
  const site = await startSite(redis);
  for (const [path, headers] of REQUESTS) await site.get(path, headers);
  await site.close();
}

/** The process ends in good order, so its position is the last that it read. */
async function writeLists(redis: string): Promise<void> {
  const tracker = await startTracker(redis, await startDatabase());
  await tracker.lists();
  await tracker.close();
}

/** A transaction that never ends has invalidated these, and old values have been stored since. */
async function writeIntents({ cache, factory }: TestApp): Promise<void> {
  const [values, hashes, unfinished] = [cache('intended'), cache<HashCache>('intendedFields'), gate()];
  void factory.transaction(async () => {
    await values.remove('key');
    await values.invalidateTag('tag');
    await hashes.set('k', { merged: 'new' }, { mode: 'merge' });
    await unfinished.wait();
  });
  await unfinished.reached;
  await values.getOrAdd('key', () => 'old');
  await values.getOrAdd('tagged', () => 'old', { tags: ['tag'] });
  await values.set('bystander', 'kept');
  await hashes.set('k', { merged: 'old', bystander: 'kept' });
}

try {
  const redis = await startRedis();
  for (const write of [writeResponses, writeLists]) await write(redis.url);
  const app = await startShop(redis.url);
  for (const write of [writeValues, writeCollections, writeDerived, writeEncodings, writeEvents, writeIntents])
    await write(app);
  await writeFile(process.argv[2]!, JSON.stringify(await dump(redis.client), null, 2), { flag: 'wx' });
} finally {
  await closeAll();
}
