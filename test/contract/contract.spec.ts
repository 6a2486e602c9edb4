import { describeContract } from './contract.suite.js';
import { startSingleServer, type Deployment } from './fleet.js';

async function noServer(): Promise<Deployment> {
  return { redis: false, masters: [] };
}

describeContract([
  ['memory', 'no server', noServer],
  ['redis', 'one server', startSingleServer],
  ['multilayer', 'one server', startSingleServer],
]);
