/**
 * How hits are checked. A difference alone proves nothing, since the invalidation may be on its way:
 *
 * 1. The loader runs. Mostly it gives what is cached, and the check ends.
 * 2. It runs twice more, at once and after a pause, the last time on the sources that Redis has. What differs between
 *    its results does not count.
 * 3. The check waits out the staleness bound, and then for all that may still carry a change.
 * 4. If no mark of the entry has changed since the hit, nobody has invalidated it.
 *
 * The cached sources that the loader reads answer as they would for a load, so they cause no difference. Each gets a check
 * of its own.
 */
import { UNCHECKED } from '../coherence/flight.js';
import type { Loading } from '../coherence/loading.js';
import type { Sources } from '../coherence/sources.js';
import type { Copy } from '../local/copy.js';
import type { Mark } from '../local/marks.js';
import type { ResolvedAudit } from '../options/settings.js';
import { sleep } from '../time/real-time.js';
import type { AuditedCache } from './audited-cache.js';
import { type Difference, differences } from './differences.js';
import { NOTHING, Reload } from './reload.js';
import { type Mismatch, mismatchError, reportMismatch } from './report.js';
import { shuffled } from './shuffled.js';

/** Long enough for a timestamp to move on: one in milliseconds, and one in seconds. */
const SHORT_PAUSE = 2;
const LONG_PAUSE = 1500;

/** A hit that has not been cleared yet. */
interface Suspect {
  readonly copy: Copy;
  /** Of the cached value, and of each fresh one. */
  readonly texts: [cached: string, ...fresh: string[]];
  /** Those of the entry and of its sources, as of the hit. */
  readonly marks: Sources;
  differences: Difference[];
}

/** The check of one call's hits. */
export class HitCheck {
  isLoading: boolean = false;

  private suspects: Suspect[] = [];

  /** `run` has to follow. */
  constructor(
    private readonly cache: AuditedCache,
    private readonly settings: ResolvedAudit,
    readonly copies: readonly Copy[],
    private readonly loading: Loading,
    private readonly met: Set<Mark>,
  ) {
    cache.audits.changes.log.open();
  }

  /** A strict check rejects with the first mismatch. */
  async run(): Promise<void> {
    try {
      this.suspects = this.copies.flatMap((copy) => this.suspect(copy));
      const { sourceChecks, emptySources } = await this.reload(true);
      for (const checkSource of shuffled(sourceChecks)) await checkSource(this.met);
      if (this.suspects.length > 0) await this.confirm(emptySources);
    } finally {
      this.cache.audits.changes.log.close();
    }
  }

  private async confirm(emptySources: ReadonlySet<Mark>): Promise<void> {
    const { audits, time, monitor } = this.cache;
    const { isStrict, bound, replicaLag } = this.settings;
    const mayBePending = audits.watchPending();
    // A test may have stopped the app's clock, and its caller is waiting.
    const wait = (delay: number): Promise<unknown> =>
      isStrict ? sleep(delay) : new Promise<void>((resolve) => time.schedule(delay, resolve));
    const began = time.now();
    const paused = isStrict ? undefined : wait(LONG_PAUSE + replicaLag);
    const overdue = isStrict ? undefined : wait(bound);
    const blames = new Map(this.suspects.map(({ copy }) => [copy, this.blame(copy, emptySources)]));
    await sleep(SHORT_PAUSE);
    await this.reload();
    if (this.suspects.length > 0) await (paused ?? wait(LONG_PAUSE + replicaLag));
    await Promise.all(this.suspects.map(({ copy }) => audits.dropCopies(copy.sources)));
    await this.reload();
    if (this.suspects.length > 0) await overdue;
    const verdicts = this.suspects.map(async (suspect): Promise<Mismatch[]> => {
      const { copy, marks, differences } = suspect;
      const age = await blames.get(copy);
      if (!isUnchanged(suspect) || (await mayBePending(marks.marks)) || !isUnchanged(suspect)) return [];
      await this.cache.writes.invalidate('key', copy.key);
      return age === undefined ? [] : [{ key: copy.key, differences, age: age + time.now() - began }];
    });
    const mismatches = (await Promise.all(verdicts)).flat();
    for (const mismatch of mismatches) reportMismatch(monitor, mismatch);
    if (isStrict && mismatches[0]) throw mismatchError(monitor.cache, mismatches[0]);
  }

  /** The entry's age, unless a source that has expired or was loaded anew may be what makes the difference. */
  private async blame(copy: Copy, emptySources: ReadonlySet<Mark>): Promise<number | undefined> {
    const { audits, store, local } = this.cache;
    const age = store.ageOf(copy.key).then((stored) => stored ?? local.ageOf(copy));
    const sources = copy.sources.filter((mark) => !emptySources.has(mark));
    return (await audits.areOlder(sources, age)) ? age : undefined;
  }

  private suspect(copy: Copy): Suspect[] {
    const { audits, store, codec } = this.cache;
    const marks = audits.changes.openSources(1);
    marks.add([...store.marks.ofEntry(copy.key, copy.tags), ...copy.sources], this.loading.askedAt);
    try {
      return [{ copy, texts: [codec.encode(copy.take())], marks, differences: [] }];
    } catch {
      // A class's own `decode` has made something that its `encode` refuses.
      return [];
    }
  }

  /** Runs the loader for the suspects, and keeps those that still differ. */
  private async reload(isFirst: boolean = false): Promise<Reload> {
    const { codec, monitor } = this.cache;
    const suspects = this.suspects.filter(isUnchanged);
    const reload = new Reload(
      this.cache,
      suspects.map(({ copy }) => copy),
      // The check of a source begins once the loader that read it has ended.
      this.settings.isStrict && this.loading.caller?.run?.check === undefined,
    );
    this.isLoading = true;
    const results = await reload.run(this.loading);
    this.isLoading = false;
    if (isFirst) monitor.audits += results.filter((result) => result !== UNCHECKED).length;
    this.suspects = suspects.filter((suspect, index) => {
      const [result, { texts }] = [results[index], suspect];
      if (typeof result !== 'string' || result === texts[0]) return false;
      texts.push(result);
      const [cached, ...fresh] = texts.map((text) => (text === NOTHING ? undefined : codec.decodePlain(text)));
      return (suspect.differences = differences(cached, fresh)).length > 0;
    });
    return reload;
  }
}

function isUnchanged({ copy, marks }: Suspect): boolean {
  return marks.stand && !copy.epoch.ended;
}
