import { encodeKey } from '../values/keys.js';
import type { LoaderRun } from './flight.js';
import { type Secret, unshareable } from './sources.js';

const KEY_CHANGED: Secret = unshareable(
  'Other code went on to change what its key is made of, as by query.page++. Give each call its own arguments.',
);

/** Makes a stored key anew, from what the caller has passed. */
export type FindKey = (id: string) => unknown;

/**
 * A loader runs later than its call. After a `query.page++` in between, its result would be that of another key. One of
 * these serves all the runs of a check.
 */
export class KeyWatch {
  /** The caller has had an expired value, and may have gone on. */
  isAnswered: boolean = false;

  private isStopped: boolean = false;
  private latest: LoaderRun | undefined = undefined;
  /** What the loader itself has made of each key, as by giving an argument a default. */
  private excused: Map<string, string | null> | undefined = undefined;

  /** Keys that are made of primitives need no `findKey`. */
  constructor(private findKey: FindKey | undefined) {}

  begin(run: LoaderRun, findKey: FindKey | undefined = this.findKey): void {
    this.latest = run;
    this.findKey = findKey;
    this.compare(run);
  }

  /** Keeps the run's result from being stored, if a key has changed. */
  compare({ flights, sources }: LoaderRun): void {
    if (!this.findKey || this.isStopped) return;
    for (const { key } of flights) {
      const text = this.textOf(key);
      if (text !== key && text !== this.excused?.get(key)) return sources.keepPrivate(KEY_CHANGED);
    }
  }

  /** For when the caller has had no chance to change anything since the run began. */
  excuse({ flights, sources }: LoaderRun): void {
    if (!this.findKey || sources.isPrivate) return;
    for (const { key } of flights) (this.excused ??= new Map()).set(key, this.textOf(key));
  }

  /** For a check whose caller waits. If a later change alters the result, its runs differ, and that does not count. */
  stop(): void {
    this.isStopped = true;
  }

  answer(): void {
    if (this.latest && !this.isAnswered) this.excuse(this.latest);
    this.isAnswered = true;
  }

  private textOf(id: string): string | null {
    try {
      return encodeKey(this.findKey?.(id));
    } catch {
      return null;
    }
  }
}
