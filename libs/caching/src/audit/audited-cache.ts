import type { Flights } from '../coherence/flight.js';
import type { Format } from '../coherence/format.js';
import type { WritePath } from '../coherence/write-path.js';
import type { LocalTier } from '../local/local-tier.js';
import type { Monitor } from '../reporting/monitor.js';
import type { EntryStore } from '../store/entry-store.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { ValueCodec } from '../values/codec.js';
import type { Audits } from './audits.js';

/** The parts of one cache that its audit works with. */
export interface AuditedCache {
  readonly audits: Audits;
  readonly store: EntryStore;
  readonly local: LocalTier;
  readonly flights: Flights;
  readonly writes: WritePath;
  readonly format: Format;
  readonly codec: ValueCodec;
  readonly monitor: Monitor;
  readonly time: TimeProvider;
}
