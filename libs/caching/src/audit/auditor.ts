import { checkAround, transactionOf } from '../coherence/call-context.js';
import type { Loading } from '../coherence/loading.js';
import type { Outcome } from '../coherence/outcome.js';
import { Copy } from '../local/copy.js';
import { deadlineOf, type Mark } from '../local/marks.js';
import type { ResolvedAudit } from '../options/settings.js';
import type { AuditedCache } from './audited-cache.js';
import { HitCheck } from './hit-check.js';
import { shuffled } from './shuffled.js';

/** For a share of hits: how many checks of one cache may begin in a second, and may wait for a loader at once. */
const MOST_CHECKS = 5;
const SECOND = 1000;
/** For a share of hits: how many keys of a batch are checked. */
const MOST_KEYS = 100;

/** Picks the hits of one cache that are checked against their loaders. */
export class Auditor {
  private callsLeft: number;
  private turnsLeft: number = 0;
  private turnsUntil: number = -Infinity;
  /** Those under way behind their callers. */
  private readonly checks: Set<HitCheck> = new Set();

  constructor(
    private readonly cache: AuditedCache,
    private readonly settings: ResolvedAudit,
  ) {
    this.callsLeft = this.drawCalls();
  }

  /** Whether this call has to go through `watch`. It is on the path of every hit, so most calls only count down. */
  picks(): boolean {
    return (--this.callsLeft <= 0 || this.cache.audits.loading > 0) && this.decide();
  }

  /** Gives a call's outcomes, and checks those that were hits, with one call of its loader. */
  async watch(pending: Promise<Outcome[]>, loading: Loading): Promise<Outcome[]> {
    const loaded = (loading.loaded = new Set());
    const outer = checkAround(loading.caller);
    const outcomes = await pending;
    const hits = outcomes.filter((outcome) => this.isCheckable(outcome)).filter(({ key }) => !loaded.has(key));
    if (hits.length === 0) this.turnsLeft += Number(!outer);
    else if (!outer) await this.check(hits, loading, new Set());
    else outer.sourceChecks.push(async (met) => this.takeTurn() && this.check(hits, loading, met));
    return outcomes;
  }

  private decide(): boolean {
    const isDue = this.callsLeft <= 0;
    if (isDue) this.callsLeft = this.drawCalls();
    const caller = this.cache.audits.changes.context.current;
    // The loader may hold the transaction's connection, and see what that has not committed.
    if (transactionOf(caller)) return false;
    // While a derived value is hit, its sources are not, so its check has to reach them.
    return checkAround(caller) !== undefined || (isDue && this.takeTurn());
  }

  /** The distance to the next call that chance picks. A fixed one could stay in step with the app's calls. */
  private drawCalls(): number {
    return Math.min(Math.floor(Math.log1p(-Math.random()) / Math.log1p(-this.settings.share)), 2 ** 29) + 1;
  }

  private takeTurn(): boolean {
    if (this.settings.isStrict) return true;
    const now = this.cache.time.now();
    if (now >= this.turnsUntil) {
      this.turnsLeft = MOST_CHECKS - [...this.checks].filter(({ isLoading }) => isLoading).length;
      this.turnsUntil = now + SECOND;
    }
    return this.turnsLeft > 0 && this.turnsLeft-- > 0;
  }

  /** Neither a stale answer nor a value from a replica that may lag claims to be current. */
  private isCheckable(outcome: Outcome): outcome is Copy {
    if (!(outcome instanceof Copy) || this.cache.time.now() >= outcome.expiresAt) return false;
    return outcome.sources.every((mark) => deadlineOf(mark) === Infinity);
  }

  /** `met` has the keys that are being checked for the same caller. A promise only where that caller waits. */
  private check(hits: readonly Copy[], loading: Loading, met: Set<Mark>): Promise<void> | undefined {
    const { cache, settings, checks } = this;
    const { context } = cache.audits.changes;
    const copies = (settings.isStrict ? hits : this.sample(hits)).filter(
      ({ key }) => met.size < met.add(cache.store.marks.ofKey(key)).size,
    );
    if (copies.length === 0) return undefined;
    const check = new HitCheck(cache, settings, copies, loading, met);
    // The loader starts before the caller goes on, and maybe changes a variable that the loader reads.
    const running = context.outside(() => check.run());
    if (settings.isStrict) return running;
    checks.add(check);
    // What a strict check of a source throws has been reported.
    void running.catch(() => undefined).finally(() => checks.delete(check));
    return undefined;
  }

  private sample(hits: readonly Copy[]): Copy[] {
    const busy = new Set([...this.checks].flatMap(({ copies }) => copies.map(({ key }) => key)));
    const idle = hits.filter(({ key }) => !busy.has(key));
    return idle.length <= MOST_KEYS ? idle : shuffled(idle).slice(0, MOST_KEYS);
  }
}
