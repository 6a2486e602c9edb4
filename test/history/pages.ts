import type { Cache } from 'nestjs-coherent-cache';
import { asIn } from './audits.js';
import type { Cell, Read, Value } from './checker.js';
import type { Client, Surroundings } from './client.js';
import { type Member, PAGES } from './fleet.js';
import { type Operation, pick } from './scenario.js';

/** The values that a page was built from, at whatever depth. */
type Page = Value[];

const LEVELS = 3;
const WIDTH = 8;

const keyOf = (level: number, index: number): string => `${level}-${index}`;

/**
 * Reads derived values. A page of level 0 is built from two rows. A higher one is built from two neighbours of the level
 * below, which makes chains and diamonds. No write names a page, so only its dependencies can invalidate it.
 */
export class PageClient {
  private readonly cells: Map<string, Cell>;

  constructor(
    private readonly member: Member,
    private readonly sources: readonly Client[],
    private readonly around: Surroundings,
  ) {
    this.cells = new Map(around.rows.flat().flatMap(({ cells }) => cells.map((cell) => [cell.name, cell])));
  }

  async perform(operation: Operation): Promise<void> {
    const read = this.beginRead();
    const cache = this.member.app.cache<Cache<Page>>(pick(PAGES, operation.choice).name);
    this.judge(read, await this.build(cache, operation.choice % LEVELS, operation.key % WIDTH, operation));
  }

  async lookAtAll(): Promise<void> {
    const keys = Array.from({ length: LEVELS * WIDTH }, (_, index) =>
      keyOf(index % LEVELS, Math.floor(index / LEVELS)),
    );
    for (const { name } of PAGES) {
      const read = this.beginRead();
      for (const page of await this.member.app.cache<Cache<Page>>(name).getMany(keys)) this.judge(read, page ?? []);
    }
  }

  private async build(cache: Cache<Page>, level: number, index: number, operation: Operation): Promise<Page> {
    const part = (offset: number): Promise<Page> =>
      level > 0
        ? this.build(cache, level - 1, (index + offset) % WIDTH, operation)
        : pick(this.sources, index + offset).readAsSource({ ...operation, key: 3 * index + offset, loadFails: false });
    const { checker, audits } = this.around;
    const [key, audit] = [keyOf(level, index), audits[this.member.index]!];
    const load = async (): Promise<Page> => {
      const isCheck = audit.isCheck(cache);
      const fresh = (await Promise.all([part(0), part(1)])).flat();
      if (!isCheck) return fresh;
      const cached = page.map((value) => [this.cells.get(value.cell)!, value] as const);
      audit.note(cache.name, key, load, cached);
      // The source does not know of removed fields.
      const isAlike = fresh.length === page.length && fresh.every(({ cell }, at) => cell === page[at]!.cell);
      return isAlike ? fresh.map((value, at) => asIn(page[at]!, { ...value, tick: checker.tick() })) : page;
    };
    const page: Page = await cache.getOrAdd(key, load);
    return page;
  }

  private beginRead(): Read {
    const { checker, tally, time } = this.around;
    tally.operations++;
    return { method: 'a page', app: this.member.index, began: checker.tick(), beganAt: time.now() };
  }

  private judge(read: Read, page: Page): void {
    for (const value of page) this.around.checker.judge(read, this.cells.get(value.cell)!, value);
  }
}
