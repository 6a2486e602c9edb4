import { afterAll, beforeAll, describe } from '@jest/globals';
import type { CacheProvider } from 'nestjs-coherent-cache';
import { closeScope, openScope } from '../rig/index.js';
import { describeCommonMethods } from './common.suite.js';
import { describeDerivedValues } from './derived.suite.js';
import { describeDisabled } from './disabled.suite.js';
import { Fleet, useScopes, type Deployment } from './fleet.js';
import { describeHashCache } from './hash.suite.js';
import { describeLoadingMethods } from './loading.suite.js';
import { describeSetCache } from './set.suite.js';
import { describeTransactions } from './transaction.suite.js';
import { describeValueCache } from './value.suite.js';

type Setting = readonly [provider: CacheProvider, where: string, deploy: () => Promise<Deployment>];

/** Every method, in each of these settings. */
export function describeContract(settings: readonly Setting[]): void {
  useScopes();

  describe.each(settings)('%s on %s', (provider, _, deploy) => {
    let fleet: Fleet;

    beforeAll(async () => {
      openScope();
      fleet = await Fleet.start(await deploy(), provider);
    }, 60_000);
    afterAll(closeScope);

    describeCommonMethods(() => fleet);
    describeLoadingMethods(() => fleet);
    describeValueCache(() => fleet);
    describeHashCache(() => fleet);
    describeSetCache(() => fleet);
    describeDerivedValues(() => fleet);
    describeTransactions(() => fleet);
    describeDisabled(() => fleet);
  });
}
