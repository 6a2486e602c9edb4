import { afterEach, describe, expect, it } from '@jest/globals';
import * as current from 'nestjs-coherent-cache';
import { importRelease, startRelease } from './formats/release.js';
import { closeAll, startRedis } from './rig/index.js';

afterEach(closeAll);

describe('a page that extends Array', () => {
  class Page extends Array {
    constructor(total, rows = []) {
      super();
      this.push(...rows);
      this.total = total;
      Object.defineProperty(this, 'command', { value: 'SELECT' });
    }
    toJSON() {
      return { total: this.total, ids: this.map((row) => row.id) };
    }
  }

  it('is a miss for release 0.2.0', async () => {
    const options = { appName: 'shop', redis: (await startRedis()).url };
    const [a, b] = [await startRelease(current, options), await startRelease(await importRelease('0.2.0'), options)];
    await a.items.setMany([
      [1, new Page(7, [1])],
      [2, 'plain'],
    ]);
    expect(await b.items.getMany([1, 2])).toEqual([undefined, 'plain']);
  }, 120_000);
});
