import { IMITATIONS } from '../hosted/services.js';
import { startCluster, startSentinel } from '../rig/index.js';
import { describeContract } from './contract.suite.js';
import type { Deployment } from './fleet.js';

async function startThreeShards(): Promise<Deployment> {
  // Nothing fails here, so a busy machine must not be taken for a failure.
  const cluster = await startCluster({ masters: 3, replicas: 1, nodeTimeout: 15_000 });
  return { redis: { cluster: cluster.seeds }, masters: await cluster.masters() };
}

async function startSentinelSet(): Promise<Deployment> {
  const set = await startSentinel({ downAfter: 15_000 });
  return { redis: { sentinels: set.sentinels, name: set.name }, masters: [await set.master()] };
}

describeContract([
  ['multilayer', 'Cluster', startThreeShards],
  ['multilayer', 'Sentinel', startSentinelSet],
  ...IMITATIONS.map(([name, deploy]) => ['multilayer', name, deploy] as const),
]);
