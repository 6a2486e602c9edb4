import { describe, expect, it, jest } from '@jest/globals';
import { keysUpTo, LONG_TIMEOUT, useFleet } from './fleet.js';

const fleet = useFleet({ serverPerTest: true });
jest.setTimeout(60_000);

describe('a brief cut', () => {
  it('during a setMany of 11,000 keys removes only those', async () => {
    const node = await fleet.node({ timeout: LONG_TIMEOUT, policy: { provider: 'redis' } });
    const keys = keysUpTo(20_000);
    await node.items.setMany(keys.map((key) => [key, 'old']));
    await node.cut();
    expect(await node.items.setMany(keys.slice(0, 11_000).map((key) => [key, 'new']))).toBe(false);
    await node.restore();
    expect(await node.items.getMany(keys)).toEqual(keys.map((_, index) => (index < 11_000 ? undefined : 'old')));
  });
});
