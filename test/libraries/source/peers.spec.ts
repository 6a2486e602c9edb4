import { afterEach, expect, it, jest } from '@jest/globals';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { closeAll, reservePort, startApp } from '../../rig/index.js';

afterEach(closeAll);

it('start-up names a peer package that is missing', async () => {
  jest.unstable_mockModule('libpg-query', () => Promise.reject(new Error('Cannot find package')));
  const sources = [postgres({ url: `postgres://127.0.0.1:${await reservePort()}/shop` })];
  await expect(startApp({ options: { sources } })).rejects.toThrow(/needs the package libpg-query.*npm install/);
});
