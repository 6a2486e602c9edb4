import type { SourceMarks } from '../../coherence/source-marks.js';
import type { SourceHost } from '../../core/source.js';
import type { Catalogue } from '../catalogue/catalogue.js';
import type { LogFollower } from '../log/log-follower.js';
import type { Plans } from '../queries/plans.js';

/** What the code at the driver needs of one source. */
export interface WatchedDatabase {
  readonly name: string;
  readonly marks: SourceMarks;
  readonly isStarted: boolean;
  readonly follower: LogFollower | undefined;
  readonly plans: Plans | undefined;
  uncached: number;
}

/** What a statement needs of the app. */
export interface Watch {
  readonly host: SourceHost;
  readonly databases: readonly WatchedDatabase[];
  readonly catalogues: readonly Catalogue[];
  /** For each loader that is trying a client, what has been seen of its query. */
  readonly trials: Map<object, 'unseen' | 'seen' | 'on no source'>;
  noteUnfollowedTransaction(): void;
}
