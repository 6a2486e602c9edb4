import type { CacheLogger } from '../reporting/reporting.interface.js';
import type { TimeProvider } from '../time/time-provider.js';
import { openTransactionsOf, OUTSIDE } from './call-context.js';
import type { Changes } from './changes.js';
import { LoaderRun } from './flight.js';
import { type Secret, unshareable } from './sources.js';

const REFUSED: Secret = unshareable(undefined);
const UNGUIDED: Secret = unshareable(
  'DataLoader answered it with what it had fetched for no loader, maybe from a replica or an identity map.',
);

/** What is read for a later loader ages meanwhile, whether it comes from a cache or not. */
function beginReads(changes: Changes, time: TimeProvider): LoaderRun {
  const sources = changes.openSources(1);
  sources.dateFrom(time.now());
  return new LoaderRun('', [], sources, undefined, 0, 0, undefined);
}

/** Reads that are made apart from the loaders that will use them: by a batch, or by a route's guards. */
export class Recording {
  private readonly users: Set<LoaderRun> = new Set();
  private reads: LoaderRun | undefined;

  constructor(
    private readonly changes: Changes,
    private readonly time: TimeProvider,
    /** Whether loaders take their rows from it, and not only its sources. */
    private readonly fetchesRows: boolean,
  ) {}

  /** Records what `work` reads from caches, at any depth, until `end`. */
  run<T>(work: () => T): T {
    const { context } = this.changes;
    const { current = OUTSIDE } = context;
    const reads = (this.reads ??= this.begin());
    for (const transaction of openTransactionsOf(current)) reads.sources.keepPrivate(transaction);
    return context.run({ run: reads, tracks: true, transactions: current.transactions }, work);
  }

  /** It has to follow `run`. A second call does no harm. */
  end(): void {
    if (!this.reads || this.reads.isComplete) return;
    this.reads.isComplete = true;
    this.users.clear();
    this.changes.log.close();
    this.changes.context.release();
  }

  /**
   * The loader that calls this is built on the recording. Call the returned function once that has all its reads, and
   * they become the loader's sources. If the recording has begun already, the loader's result is as old as that.
   */
  useInLoader(): () => void {
    const { run, tracks } = this.changes.context.current ?? OUTSIDE;
    const isOlder = this.reads !== undefined;
    if (run && !this.reads?.isComplete) this.users.add(run);
    return () => {
      if (run && !run.isComplete && this.reads) run.sources.adopt(this.reads.sources, tracks, isOlder);
    };
  }

  private begin(): LoaderRun {
    const { changes, users } = this;
    const reads = beginReads(changes, this.time);
    const hasLoader = [...users].some(({ rowsAreFor }) => rowsAreFor === 'a loader');
    reads.users = users;
    reads.rowsAreFor = !this.fetchesRows ? 'others' : hasLoader ? 'a loader' : 'a later loader';
    changes.log.open();
    changes.context.retain();
    return reads;
  }
}

/** A function that another library calls in place of a loader. */
export interface ForeignLoad {
  /** Call it once the function has returned. The loader that stores its result then calls what this gives. */
  end(): () => void;
}

/** What the code that follows a database client, a batcher or a route needs to know of loaders. */
export class LoaderWatch {
  /** Whether a source takes note of loaders' queries, so that each has to be sent in its caller's context. */
  seesQueries: boolean = false;

  private readonly reasons: Set<string> = new Set();
  private isRemembering: boolean = false;

  constructor(
    private readonly changes: Changes,
    private readonly logger: CacheLogger,
    private readonly time: TimeProvider,
  ) {}

  /**
   * Stands for the loader, or its batch, that the calling code fetches rows for. Ask only to fetch them another way for
   * a loader: what a batch fetches after it was told that there is none, no later loader can store.
   */
  get current(): object | undefined {
    const run = this.running;
    if (run?.rowsAreFor === 'a later loader') run.sources.keepPrivate(UNGUIDED);
    return run?.rowsAreFor === 'a loader' ? run : undefined;
  }

  /** Whether what the calling code reads is being recorded, for a loader or for a recording. */
  get isRecording(): boolean {
    return this.running !== undefined;
  }

  /** The same object for all the code whose reads are recorded together, and alike. */
  get reader(): object | undefined {
    return this.running && this.changes.context.current;
  }

  record(fetchesRows: boolean = false): Recording {
    return new Recording(this.changes, this.time, fetchesRows);
  }

  /** Keeps the log of changes while no call is under way too, for recordings that are used long after. */
  remember(): void {
    if (!this.isRemembering) this.changes.log.open();
    this.isRemembering = true;
  }

  /**
   * Records what the running code reads from here on. Nothing tells of its failure, so nothing may depend on `end`:
   * inside a loader, the reads stay that loader's, and the result gets all of its sources.
   */
  enterForeignLoad(): ForeignLoad {
    const { changes, running: outer } = this;
    const { tracks, transactions } = changes.context.current ?? OUTSIDE;
    this.remember();
    const run = outer ?? beginReads(changes, this.time);
    if (!outer) changes.context.enter({ run, tracks: true, transactions });
    return {
      end: () => {
        const isCutShort = run.isComplete;
        if (!outer) run.isComplete = true;
        return () => {
          if (isCutShort) this.running?.sources.addUnknownRead();
          else this.running?.sources.adopt(run.sources, tracks || !outer, true);
        };
      },
    };
  }

  /** The result of the current loader, and all that is built on it, is neither stored nor shared. The log says why, once. */
  refuse(reason: string): void {
    const { running, reasons } = this;
    running?.sources.keepPrivate(REFUSED);
    if (running && reasons.size < reasons.add(reason).size)
      this.logger.warn(`A loader's result was not cached. ${reason}`);
  }

  private get running(): LoaderRun | undefined {
    const run = this.changes.context.current?.run;
    return run?.isComplete ? undefined : run;
  }
}
