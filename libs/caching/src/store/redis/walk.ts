import { EVERY_CACHE, type Mark, parseMark } from '../../local/marks.js';
import { escapeGlob, showBraces } from '../../redis/key-layout.js';
import { lifetimeArgument } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import { DISCARD } from '../../redis/scripts/entries.lua.js';
import { FIT_MARK } from '../../redis/scripts/marks.lua.js';
import { performance, sleep } from '../../time/real-time.js';
import { MOST_ITEMS } from './chunks.js';
import { lifetimeLeft, marksOf, readHeader } from './header.js';
import { scan } from './scan.js';
import type { SharedMarks } from './shared-marks.js';

/** A write that has pinned its marks stores its entry within this time. */
const WRITE_TIME = 1000;
/** A mark outlives its entries by at least this, since a write that is under way may have pinned it. */
const MARGIN = 5000;
const MOST_MARKS = 250_000;

/** A mark in question, with the longest time for which a valid entry needs it. */
type Need = { readonly partition: Partition; readonly key: string; lifetime: number };
type Needs = ReadonlyMap<Mark, Need>;

/** Deletes invalid entries, and lets marks expire with the last valid entry that needs them. */
export class Walk {
  private seen: number = 0;
  private freed: number = 0;

  constructor(
    readonly partitions: readonly Partition[],
    private readonly marks: SharedMarks,
  ) {}

  /** Whether it has freed enough to be worth the load on Redis. */
  get hasPaid(): boolean {
    return this.freed > this.seen / 10;
  }

  /** Adds what the valid ones need to `needs`. Returns whether it reached them all. */
  entries(cache: string, partitions: readonly Partition[], needs?: Needs): Promise<boolean> {
    return scan(partitions, {
      glob: `@${cache === EVERY_CACHE ? '*' : escapeGlob(cache)}:e:*`,
      visit: (partition, rest) => {
        const [, name, id = ''] = /^@([^:/]+):e:(.*)$/s.exec(showBraces(rest)) ?? [];
        return name ? this.visit(partition, name, id, needs) : undefined;
      },
    });
  }

  /** Unless Redis is full, only the marks that never expire are in question. */
  async everything(isFull: boolean): Promise<void> {
    const found: [Mark, Need][] = [];
    await scan(this.partitions, {
      glob: '@*:[kt]:*',
      visit: async (partition, rest) => {
        const key = partition.keys.root + rest;
        if (!parseMark(rest) || !(isFull || (await partition.command('PTTL', [key])) === -1)) return;
        found.push([partition.keys.index + showBraces(rest), { partition, key, lifetime: 0 }]);
        if (found.length === MOST_MARKS) await this.fit(new Map(found.splice(0)));
      },
    });
    if (isFull || found.length > 0) await this.fit(new Map(found));
  }

  /**
   * An entry may be stored behind the walk, under a mark that then looks needless. So marks are not deleted but made to
   * expire, and a second walk finds such entries in time. A write that comes later pins its marks anew.
   */
  private async fit(needs: Needs): Promise<void> {
    const began = performance.now();
    if (!(await this.entries(EVERY_CACHE, this.partitions, needs))) return;
    const margin = MARGIN + 4 * (performance.now() - began);
    const shortened = await setLifetimes(
      [...needs.values()].filter(({ lifetime }) => lifetime < Infinity),
      margin,
      true,
    );
    if (shortened === 0) return;
    this.freed += shortened;
    await sleep(WRITE_TIME, undefined, { ref: false });
    await this.entries(EVERY_CACHE, this.partitions, needs);
    await setLifetimes(
      [...needs.values()].filter(({ lifetime }) => lifetime > 0),
      margin,
      false,
    );
  }

  private async visit(partition: Partition, cache: string, id: string, needs?: Needs): Promise<unknown> {
    const found = await partition.call({ operation: DISCARD, cache, id, args: [''] });
    if (!Array.isArray(found)) return found;
    this.seen++;
    const header = readHeader(found[0]);
    const tokens = header && marksOf(header, partition.keys.index, cache);
    const stands = tokens && (await this.marks.stand(tokens));
    if (!header || !tokens || !stands) {
      this.freed++;
      return partition.call({ operation: DISCARD, cache, id, args: [found[1]] });
    }
    const lifetime = lifetimeLeft(header, partition.session.clock.now()) + Number(header.grace);
    for (const mark of tokens.keys()) {
      const need = needs?.get(mark);
      if (need && lifetime > need.lifetime) need.lifetime = lifetime;
    }
    return stands;
  }
}

/** Returns how many marks it has shortened. */
async function setLifetimes(needs: Need[], margin: number, mayShorten: boolean): Promise<number> {
  let shortened = 0;
  while (needs.length > 0) {
    const replies = needs.splice(-MOST_ITEMS).map(({ partition, key, lifetime }) =>
      partition.call({
        operation: FIT_MARK,
        keys: [key],
        args: [lifetimeArgument(lifetime + margin), Number(mayShorten)],
      }),
    );
    shortened += (await Promise.all(replies)).filter((reply) => reply === 1).length;
  }
  return shortened;
}
