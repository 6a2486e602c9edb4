import type { Frame } from '../coherence/call-context.js';
import type { SourceMarks } from '../coherence/source-marks.js';
import type { SourceRead } from '../coherence/source-read.js';
import type { SourceTransaction } from '../coherence/source-transaction.js';
import type { SqlClient } from '../databases/follow-client.js';
import type { Source } from '../options/caching-options.interface.js';
import type { CacheLogger, SourceHealth } from '../reporting/reporting.interface.js';
import type { SteadyClock } from '../time/steady-clock.js';

/** All that the core knows of a source. */
export interface OpenableSource extends Source {
  open(marks: SourceMarks, app: SourceHost): OpenSource;
}

export interface OpenSource {
  /** Resolves once the first attempt to catch up has ended, however that went. */
  readonly firstAttempt: Promise<void>;
  /** Why any loader may have read rows unseen. */
  readonly blindSpot: string | undefined;
  /** For the end of start-up. Rejects with `CacheConfigurationError` if the source cannot keep its promise. */
  verify(): Promise<void>;
  /** Invalidates what has changed up to now, and says whether it could tell. */
  catchUp(): Promise<boolean>;
  health(): SourceHealth;
  close(): Promise<void>;
}

/** What an app offers to its sources. */
export interface SourceHost {
  readonly time: SteadyClock;
  readonly timeout: number;
  readonly logger: CacheLogger;
  /** Where the calling code is. */
  readonly caller: Frame | undefined;
  /** Call it as a query is sent. Gives nothing outside a loader. */
  beginRead(caller: Frame | undefined): SourceRead | undefined;
  openTransaction(): SourceTransaction;
  /** Invalidates all that loaders have stored. */
  dropLoaded(): Promise<unknown>;
  readonly clients: readonly SqlClient[];
  /** Tells of each client as it is followed. It takes one listener. */
  onClient(listener: (client: SqlClient) => void): void;
  /** Sends a query through the client in a loader of its own, which `onLoader` gets first. Says whether it was answered. */
  tryClient(client: SqlClient, onLoader: (loader: object) => void): Promise<boolean>;
}
