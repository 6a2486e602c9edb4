// What a healthy cache on a quick machine never shows in the browser.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, it } from '@jest/globals';
import { Spread } from '../../apps/sample/src/dashboard/price/spread.js';
import { pageOf } from '../../apps/sample/src/dashboard/replica-client.js';
import { judgeStampede } from '../../apps/sample/src/dashboard/stampede/stampede-verdict.js';
import { judgeReads } from '../../apps/sample/src/dashboard/transaction/outside-reads.js';
import { closeAll, onCleanup } from '../rig/cleanup.js';

const [OLD, NEW] = [1, 2];

describe('the conclusions of the demo', () => {
  afterAll(closeAll);

  it.each([
    ['kept', 'an old price that was asked for in time and answered late', 0, 5900],
    ['broken', 'an old price that was asked for too late', 0, 6100],
    ['kept', 'an old price while the invalidation waited for Redis', 1000, 6100],
  ])('are "%s" for %s', (standing, _, deliveredAt, askedAt) => {
    const spread = new Spread(['A'], 'A', NEW, 6000);
    spread.deliver(deliveredAt);
    spread.see('A', { revision: OLD, askedAt, answeredAt: 8000 });
    spread.see('A', { revision: NEW, askedAt: 8000, answeredAt: 9000 });
    expect(spread.verdict().standing).toBe(standing);
  });

  it.each([
    ['kept', 1, []],
    ['broken', 2, []],
    ['excused', 2, ['C']],
    ['broken', 3, ['C']],
  ])('are "%s" for a stampede of %d reads, with %j lacking Redis', (standing, loads, withoutRedis) => {
    expect(judgeStampede(loads, withoutRedis).standing).toBe(standing);
  });

  it('count the reads that saw an uncommitted price, and claim nothing without reads', () => {
    const uncommitted = { priceCents: 1, revision: NEW };
    const reads = [{ priceCents: 1, revision: OLD }, { ...uncommitted }];
    expect(judgeReads(reads, uncommitted).text).toMatch(/^Promise broken: 1 of 2 reads/);
    expect(judgeReads([], uncommitted).standing).toBe('excused');
  });

  it('wait for the page of a live replica for longer than the 3 s that make one silent', async () => {
    const replica = createServer(async ({ url }, response) => {
      if (url === '/catalogue') await sleep(3200);
      response.setHeader('connection', 'close').end('{"totalCents":5}');
    }).listen(0, '127.0.0.1');
    onCleanup(() => replica.close());
    await once(replica, 'listening');
    expect(await pageOf({ name: 'A', url: `http://127.0.0.1:${replica.address().port}` })).toEqual({ totalCents: 5 });
  });
});
