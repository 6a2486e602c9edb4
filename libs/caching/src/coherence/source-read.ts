import type { Mark } from '../local/marks.js';
import type { LoaderRun } from './flight.js';
import { type Secret, unshareable } from './sources.js';

/** One query of a loader. What it read is known only once it has returned, and counts from when it was sent. */
export class SourceRead {
  constructor(
    readonly loader: LoaderRun,
    /** `false` inside `untracked`. */
    readonly isTracked: boolean,
    private readonly tick: number,
  ) {}

  dependOn(marks: readonly Mark[]): void {
    if (this.isTracked && !this.loader.isComplete) this.loader.sources.add(marks, this.tick);
  }

  /** The result is neither stored nor shared. */
  keepPrivate(reason: string): void {
    this.conceal(unshareable(reason));
  }

  /** The same, unless the cache's keys tell callers apart. */
  needScopedKeys(reason: string): void {
    this.conceal({ reason, isOwnedBy: (sources) => sources.hasScopedKeys });
  }

  /** The result is not stored. Callers that wait for it still get it. */
  fail(): void {
    if (this.isTracked && !this.loader.isComplete) this.loader.sources.addUnknownRead();
  }

  private conceal(secret: Secret): void {
    if (!this.loader.isComplete) this.loader.sources.keepPrivate(secret);
  }
}
