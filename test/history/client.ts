import type { Cache, HashCache, HashFields, TimeProvider } from 'nestjs-coherent-cache';
import { asIn, type Audits } from './audits.js';
import type { Cell, Checker, Read, Value, Write } from './checker.js';
import { CACHES, hasL1, type Member } from './fleet.js';
import type { Receipts } from './receipts.js';
import { batchAround, FIELDS, TAGS, type Row } from './rows.js';
import { pick, type Operation } from './scenario.js';
import type { Tally } from './tally.js';

export interface Surroundings {
  readonly checker: Checker;
  /** By app. */
  readonly audits: readonly Audits[];
  readonly receipts: Receipts;
  readonly rows: readonly Row[][];
  readonly tally: Tally;
  readonly time: TimeProvider;
  readonly pagesOf: (member: Member) => { perform(operation: Operation): Promise<void> };
}

type Stored = Value | HashFields<Value>;
/** For each row, the values of its cells. */
type Answer = (Value | undefined)[][];
type ValueOf = (cell: Cell) => Value;

const SOURCE_IS_DOWN = new Error('The source of truth is down.');

/** Uses one cache of one app as an application would, and tells the checker of each call. */
export class Client {
  runningLoads = 0;
  /** Writes that resolved `false`, until their invalidations have been delivered. */
  readonly unconfirmed: Write[] = [];

  private readonly cache: Cache<Stored>;
  private readonly hash: HashCache<Value> | undefined;
  private readonly rows: readonly Row[];
  private readonly hasL1: boolean;
  private editing = 0;
  /** Reads of one key that overlap may share one call to Redis, which is then as old as the first of them. */
  private readonly reading: Map<Row, { count: number; since: number }>;

  constructor(
    private readonly member: Member,
    cacheIndex: number,
    private readonly around: Surroundings,
  ) {
    const cache = CACHES[cacheIndex]!;
    this.cache = member.app.cache(cache.name);
    this.hash = cache.kind === 'hash' ? member.app.cache(cache.name) : undefined;
    this.rows = around.rows[cacheIndex]!;
    this.hasL1 = hasL1(cache, member.index);
    this.reading = new Map(this.rows.map((row) => [row, { count: 0, since: 0 }]));
  }

  /** Never rejects. Only a loader may make a call fail. */
  async perform(operation: Operation): Promise<void> {
    try {
      await this.call(operation);
    } catch (error) {
      if (error === SOURCE_IS_DOWN) return;
      this.around.checker.report(`${operation.method} on ${this.cache.name} rejected: ${(error as Error).stack}`);
    }
  }

  async get(row: Row): Promise<Answer[number]> {
    const [values] = await this.read('get', [row], async () => [valuesOf(row, await this.cache.get(row.key))]);
    return values!;
  }

  /** Reads a row for the loader of a page. The page is judged, and not this. */
  async readAsSource(operation: Operation): Promise<Value[]> {
    const row = this.rows[operation.key]!;
    const found = new Map<Row, Stored>();
    const load = async () => (await this.load(operation, [row], found)).get(row)!;
    const stored = await this.cache.getOrAdd(row.key, load, { tags: row.tags });
    found.set(row, stored);
    return valuesOf(row, stored).flatMap((value) => value ?? []);
  }

  private call(operation: Operation): Promise<unknown> {
    const { cache, hash, rows } = this;
    const { method, choice } = operation;
    const row = rows[operation.key]!;
    const { key, tags } = row;
    const batch = method.endsWith('Many') ? batchAround(rows, operation.key, choice) : [row];
    const keys = batch.map((each) => each.key);
    const write = (changed: readonly Row[], call: (valueOf: ValueOf) => Promise<boolean>) =>
      this.write(operation, changed, call);
    // Hashes have no batch reads or writes, and values no fields, so each does the nearest thing that it has.
    switch (method) {
      case 'page':
        return this.around.pagesOf(this.member).perform(operation);
      case 'get':
        return this.get(row);
      case 'getMany':
        return this.read(hash ? 'getFields' : method, hash ? [row] : batch, async () =>
          hash
            ? [valuesOf(row, await hash.getFields(key, FIELDS))]
            : (await cache.getMany(keys)).map((stored, index) => valuesOf(batch[index]!, stored)),
        );
      case 'getOrAdd':
      case 'getOrAddMany':
        return this.getOrAdd(operation, hash ? [row] : batch);
      case 'set':
      case 'setMany':
        if (hash || method === 'set') return write([row], (of) => cache.set(key, storedOf(row, of), { tags }));
        return write(batch, (of) => cache.setMany(new Map(batch.map((it) => [it.key, storedOf(it, of)])), { tags }));
      case 'change':
        this.editing++;
        return (hash ? this.changeField(hash, operation, row) : this.refresh(row)).finally(() => this.editing--);
      case 'remove':
        return write([row], () => cache.remove(key));
      case 'removeMany':
        return write(batch, () => cache.removeMany(keys));
      case 'invalidateTag': {
        const tag = pick(TAGS, choice);
        const tagged = rows.filter((each) => each.tags.includes(tag));
        return write(tagged, () => cache.invalidateTag(tag));
      }
      case 'clear':
        return write(rows, () => cache.clear());
    }
  }

  private changeField(hash: HashCache<Value>, operation: Operation, row: Row): Promise<void> {
    const { key, tags } = row;
    const field = pick(FIELDS, operation.choice >> 2);
    const cell = pick(row.cells, operation.choice >> 2);
    return this.write(operation, [{ ...row, cells: [cell] }], (valueOf) =>
      operation.choice % 3 === 0
        ? hash.removeFields(key, [field])
        : hash.set(key, { [field]: valueOf(cell) }, { mode: 'merge', tags }),
    );
  }

  /** It supersedes nothing, and must bring nothing back either. */
  private refresh({ key }: Row): Promise<boolean> {
    this.around.tally.operations++;
    return this.cache.refresh(key);
  }

  private async getOrAdd(operation: Operation, rows: readonly Row[]): Promise<void> {
    const { checker } = this.around;
    const [first] = rows as [Row];
    const { tags } = first;
    const read = this.beginRead(rows.length === 1 ? 'getOrAdd' : 'getOrAddMany');
    const found = new Map<Row, Stored>();
    const load = (missed: readonly Row[]) => this.load(operation, missed, found);
    const loadOne = async () => (await load(rows)).get(first)!;
    const answers =
      rows.length === 1
        ? new Map([[first, await this.cache.getOrAdd(first.key, loadOne, { tags })]])
        : await this.cache.getOrAddMany(rows, load, { tags, key: (it) => it.key });
    for (const [row, stored] of answers) found.set(row, stored);
    for (const row of rows) {
      if (found.get(row) === undefined) checker.report(`${read.method} of ${row.cells[0]!.name} gave nothing.`);
      this.judge(read, row, valuesOf(row, found.get(row)));
    }
  }

  /** `found` has the call's answers by the time that the audit checks them. */
  private async load(
    { loadTime, loadFails }: Operation,
    rows: readonly Row[],
    found: ReadonlyMap<Row, Stored>,
  ): Promise<Map<Row, Stored>> {
    const { checker, time, audits } = this.around;
    const { index } = this.member;
    const isCheck = audits[index]!.isCheck(this.cache);
    const read = (row: Row) =>
      isCheck ? this.readForCheck(row, found) : storedOf(row, (it) => checker.load(it, index));
    const loaded = new Map(rows.map((row) => [row, read(row)]));
    this.runningLoads++;
    if (loadTime > 0) await new Promise<void>((resolve) => time.schedule(loadTime, resolve));
    this.runningLoads--;
    if (loadFails) throw SOURCE_IS_DOWN;
    return loaded;
  }

  /** The source does not know of removed fields, so those that the hit lacks are left out. */
  private readForCheck(row: Row, found: ReadonlyMap<Row, Stored>): Stored {
    const { checker, audits } = this.around;
    const { index } = this.member;
    const cached = valuesOf(row, found.get(row)).flatMap((value, at) =>
      value ? [[row.cells[at]!, value] as const] : [],
    );
    audits[index]!.note(this.cache.name, row.key, found, cached);
    const fresh = cached.map(
      ([cell, value]) => [FIELDS[row.cells.indexOf(cell)]!, asIn(value, checker.load(cell, index))] as const,
    );
    return this.hash ? Object.fromEntries(fresh) : fresh[0]![1];
  }

  private beginRead(method: string): Read {
    const { checker, tally, time } = this.around;
    tally.operations++;
    return { method, app: this.member.index, began: checker.tick(), beganAt: time.now() };
  }

  private async read(method: string, rows: readonly Row[], call: () => Promise<Answer>): Promise<Answer> {
    const read = this.beginRead(method);
    const overlaps = rows.map((row) => this.reading.get(row)!);
    for (const overlap of overlaps) if (overlap.count++ === 0) overlap.since = read.began;
    const answer = await call();
    for (const [index, overlap] of overlaps.entries()) {
      overlap.count--;
      this.judge(this.hasL1 ? read : { ...read, askedRedis: overlap.since }, rows[index]!, answer[index]!);
    }
    return answer;
  }

  private judge(read: Read, { cells }: Row, values: Answer[number]): void {
    for (const [index, cell] of cells.entries()) this.around.checker.judge(read, cell, values[index]);
  }

  /** Commits to the source, tells the cache, and reads back as soon as that has resolved. */
  private async write(
    { method, choice }: Operation,
    rows: readonly Row[],
    call: (valueOf: ValueOf) => Promise<boolean>,
  ): Promise<void> {
    const { checker, receipts, tally } = this.around;
    tally.operations++;
    tally.writes++;
    // Each partition has a stream of its own, so the others receive a write in parts.
    const cellsIn = new Map<number, Cell[]>();
    for (const { key, cells } of rows) {
      const partition = receipts.partitionOf(key);
      cellsIn.set(partition, [...(cellsIn.get(partition) ?? []), ...cells]);
    }
    const parts = [...cellsIn].map(([partition, cells]) => {
      return { partition, cells, write: checker.beginWrite(method, this.member.index, cells) };
    });
    const accepting = call((cell) => checker.valueOf(parts.find(({ cells }) => cells.includes(cell))!.write, cell));
    // Not for every write, so that some of them are the last in their stream.
    // A call may wait behind a change in place, and then a receipt would overtake it.
    if (choice % 4 !== 0 && this.editing === 0)
      for (const { write, partition } of parts) receipts.request(this.member, write, partition);
    const accepted = await accepting;
    for (const { write } of parts) {
      checker.endWrite(write, accepted);
      if (!accepted) this.unconfirmed.push(write);
    }
    if (!accepted) tally.unconfirmedWrites++;
    const { key } = pick(rows, choice);
    await this.get(this.rows.find((row) => row.key === key)!);
  }
}

function storedOf({ cells }: Row, valueOf: ValueOf): Stored {
  if (cells.length === 1) return valueOf(cells[0]!);
  return Object.fromEntries(cells.map((cell, index) => [FIELDS[index], valueOf(cell)]));
}

function valuesOf({ cells }: Row, stored: Stored | undefined): Answer[number] {
  if (cells.length === 1) return [stored as Value | undefined];
  return FIELDS.map((field) => (stored as HashFields<Value> | undefined)?.[field]);
}
