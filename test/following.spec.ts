import { afterEach, expect, it } from '@jest/globals';
import { CacheConfigurationError } from 'nestjs-coherent-cache';
import { closeAll, startApp } from './rig/index.js';

afterEach(closeAll);

it.each([[undefined], [null], ['postgres://localhost'], [{}], [{ transaction() {} }], [class {}]])(
  'refuses to follow %p, and names the clients that it knows',
  async (client) => {
    const { factory } = await startApp();
    expect(() => factory.followTransactions(client)).toThrow(CacheConfigurationError);
    expect(() => factory.followTransactions(client)).toThrow(/TypeORM.*CacheFactory\.transaction/);
  },
);

it('looks for clients among the providers with no getter or trap run', async () => {
  async function touchesWith(followTransactions) {
    const touches = [];
    const traps = Object.getOwnPropertyNames(Reflect).map((trap) => [
      trap,
      (...args) => (touches.push(trap), Reflect[trap](...args)),
    ]);
    const proxy = new Proxy({}, Object.fromEntries(traps));
    const lazy = {};
    for (const name of ['client', '@instanceof', '_originalClient', 'context', 'session', '_', 'modelManager']) {
      Object.defineProperty(lazy, name, { enumerable: true, get: () => touches.push(name) });
    }
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const values = [
      proxy,
      lazy,
      { context: proxy, _: 1, query: 1, session: proxy },
      { proxy, lazy, revoked: revoked.proxy },
    ];
    const providers = values.map((useValue, index) => ({ provide: `value ${index}`, useValue }));
    await startApp({ options: { followTransactions }, providers });
    return touches;
  }
  // Nest itself asks each provider for its hooks.
  expect(await touchesWith(true)).toEqual(await touchesWith(false));
});
