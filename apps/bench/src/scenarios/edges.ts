import { OURS } from '../contestants/contestant.js';
import type * as Workloads from './edge-workloads.js';
import type { Scenario } from './scenario.js';

function edge(id: string, title: string, workload: keyof typeof Workloads, ...others: string[]): Scenario {
  return {
    id,
    title,
    contestants: [OURS, ...others],
    // Imported late, so that the peers' processes do not load Nest.
    prepare: async (setting) => (await import('./edge-workloads.js'))[workload](setting),
  };
}

export const EDGES: readonly Scenario[] = [
  edge('decorator', '@Cached: L1 hit', 'decoratedHits'),
  edge('keyv', 'cache-manager on our Keyv store: L1 hit', 'keyvHits'),
  edge('telemetry-l1', 'OpenTelemetry on: L1 hit', 'observedHits'),
  edge('telemetry-cold', 'OpenTelemetry on: cold getOrAdd, 64 callers', 'observedLoads'),
  edge('http', 'Cached route on Fastify, client included, 16 callers', 'routeHits', 'cache-interceptor'),
];
