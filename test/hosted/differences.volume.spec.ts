import { describe, expect, it } from '@jest/globals';
import type { HashCache, SetCache } from 'nestjs-coherent-cache';
import { useScopes } from '../contract/fleet.js';
import { problemsOf, range, startNode, startPair } from '../topology/support.js';
import { SERVERLESS, startService, UPSTASH } from './services.js';

useScopes();

const caches = ['rows', { name: 'hashes', kind: 'hash' }, { name: 'sets', kind: 'set' }] as const;
const fieldsOf = (count) => Object.fromEntries(range(count).map((index) => [`f${index}`, index]));

describe('a service that takes 3,999 arguments', () => {
  it('gets every call in commands that fit', async () => {
    const { redis, imitation } = await startService(SERVERLESS);
    const [a, b] = await startPair(redis, { caches });
    const [hashes, sets] = [a.cache<HashCache>('hashes'), a.cache<SetCache>('sets')];
    const tags = range(1000).map(String);
    const writes = await Promise.all([
      ...range(500).map((key) => hashes.set(key, fieldsOf(10))),
      ...range(5).map((key) => a.cache('rows').set(`tagged${key}`, key, { tags: tags.map((tag) => key + tag) })),
      hashes.set('wide', fieldsOf(5000), { tags }),
      a.cache('rows').setMany(range(5000).map((key) => [key, key])),
    ]);
    expect(new Set(writes)).toEqual(new Set([true]));
    await sets.addMany('wide', range(5000));

    expect(await b.cache('rows').getMany(range(5000))).toEqual(range(5000));
    expect(await b.cache('rows').getMany(range(5).map((key) => `tagged${key}`))).toEqual(range(5));
    expect(await b.cache<HashCache>('hashes').get('wide')).toEqual(fieldsOf(5000));
    expect(await hashes.removeFields('wide', Object.keys(fieldsOf(5000)))).toBe(true);
    expect(await a.cache('rows').removeMany(range(5000))).toBe(true);
    expect([imitation.refusals, problemsOf(a), problemsOf(b)]).toEqual([[], [], []]);
  });
});

describe('a service that takes 10 MB a request', () => {
  it('gets 30 MB of values, fields and members in requests that fit', async () => {
    const { redis, imitation } = await startService(UPSTASH);
    const app = await startNode(redis, { caches });
    const texts = range(12).map((index) => `${index}${'€'.repeat(300_000)}`);
    expect(await app.cache('rows').setMany(texts.map((text, key) => [key, text]))).toBe(true);
    expect(await app.cache<HashCache>('hashes').set(1, { ...texts })).toBe(true);
    await app.cache<SetCache>('sets').addMany(1, texts);
    expect(imitation.refusals).toEqual([]);
  });
});
