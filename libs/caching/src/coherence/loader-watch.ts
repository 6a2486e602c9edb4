import type { CacheLogger } from '../reporting/reporting.interface.js';
import { openTransactionsOf, OUTSIDE } from './call-context.js';
import type { Changes } from './changes.js';
import type { Secret } from './evidence.js';
import { LoaderRun } from './flight.js';

const NOBODYS: Secret = { isOwnedBy: () => false };

/** Reads that are made apart from the loaders that will use them: by a batch, or by a route's guards. */
export class Recording {
  private readonly reads: LoaderRun;

  constructor(private readonly changes: Changes) {
    const { context, log } = changes;
    this.reads = new LoaderRun('', [], changes.openSources(false, 1), undefined, 0, 0);
    log.open();
    context.retain();
  }

  /** Records what `work` reads from caches, at any depth, until `end`. */
  run<T>(work: () => T): T {
    const { context } = this.changes;
    const { current = OUTSIDE } = context;
    for (const transaction of openTransactionsOf(current)) this.reads.sources.keepPrivate(transaction);
    return context.run({ run: this.reads, tracks: true, transactions: current.transactions }, work);
  }

  /** It has to be called. A second call does no harm. */
  end(): void {
    if (this.reads.isComplete) return;
    this.reads.isComplete = true;
    this.changes.log.close();
    this.changes.context.release();
  }

  /**
   * The loader that calls this is built on the recording. Call the returned function once that has all its reads. They
   * become the loader's sources, and its result counts as read when the recording began.
   */
  useInLoader(): () => void {
    const { run, tracks } = this.changes.context.current ?? OUTSIDE;
    if (run && !this.reads.isComplete) (this.reads.users ??= new Set()).add(run);
    return () => {
      if (run && !run.isComplete) run.sources.adopt(this.reads.sources, tracks);
    };
  }
}

/** What the code that follows a database client, a batcher or a route needs to know of loaders. */
export class LoaderWatch {
  private readonly reasons: Set<string> = new Set();

  constructor(
    private readonly changes: Changes,
    private readonly logger: CacheLogger,
  ) {}

  /** Stands for the innermost loader or recording that the calling code runs in, until that has ended. */
  get current(): object | undefined {
    const run = this.changes.context.current?.run;
    return run?.isComplete ? undefined : run;
  }

  record(): Recording {
    return new Recording(this.changes);
  }

  /** Keeps the log of changes while no call is under way too, for recordings that are used long after. */
  remember(): () => void {
    this.changes.log.open();
    return () => this.changes.log.close();
  }

  /** The result of the current loader, and all that is built on it, is neither stored nor shared. The log says why, once. */
  refuse(reason: string): void {
    const run = this.changes.context.current?.run;
    if (!run || run.isComplete) return;
    run.sources.keepPrivate(NOBODYS);
    if (this.reasons.size < this.reasons.add(reason).size)
      this.logger.warn(`A loader's result was not cached. ${reason}`);
  }
}
