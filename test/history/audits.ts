import type { BaseCache, CacheEvent, TimeProvider } from 'nestjs-coherent-cache';
import type { Cell, Checker, Suspicion, Value } from './checker.js';

/** Follows the audit's checks in one app, so that the checker can judge a mismatch by the hit that led to it. */
export class Audits {
  /** Checks that got to their last run with a difference, and mismatches that were right. */
  readonly counts = { suspicions: 0, trueMismatches: 0 };
  /** By cache, as its `stats()` last had them. */
  private readonly loads = new Map<string, number>();
  /** By cache and key, of its last check. The audit has one at a time. */
  private readonly checks = new Map<string, { hit: object; runs: number; suspicions: Suspicion[] }>();

  constructor(
    private readonly app: number,
    private readonly checker: Checker,
    private readonly time: TimeProvider,
  ) {}

  /** For each loader that is starting. The statistics have counted it by then, unless it runs for the audit. */
  isCheck(cache: BaseCache): boolean {
    const [before = 0, { loads }] = [this.loads.get(cache.name), cache.stats()];
    this.loads.set(cache.name, loads);
    return loads === before;
  }

  /** A loader reads the source for a check. `hit` is the same for each run of that check. */
  note(cache: string, key: string, hit: object, cached: readonly (readonly [Cell, Value])[]): void {
    const check = this.checks.get(`${cache}/${key}`);
    if (check?.hit === hit) return void (this.counts.suspicions += Number(++check.runs === 3));
    const suspicions = cached.map(([cell, value]) => ({ cell, value, writes: [...cell.writes], at: this.time.now() }));
    this.checks.set(`${cache}/${key}`, { hit, runs: 1, suspicions });
  }

  hear(event: CacheEvent): void {
    if (event.type !== 'mismatch') return;
    const name = `${event.cache}/${event.key}`;
    const what = `app ${this.app} reported ${name} for ${event.paths.join(', ')}`;
    if (this.checker.judgeMismatch(what, this.checks.get(name)?.suspicions ?? [])) this.counts.trueMismatches++;
  }
}

/** Where a value came from is no part of the source, so a check finds only the version to differ. */
export function asIn(cached: Value, { version, tick }: Value): Value {
  return { ...cached, version, tick };
}
