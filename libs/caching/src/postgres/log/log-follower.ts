import type { SourceMarks } from '../../coherence/source-marks.js';
import type { SourceHost } from '../../core/source.js';
import { within } from '../../time/real-time.js';
import type { Timer } from '../../time/time-provider.js';
import type { Catalogue } from '../catalogue/catalogue.js';
import { CatalogueWatch } from '../catalogue/catalogue-watch.js';
import type { Database } from '../database.js';
import { FleetProgress, type Progress } from './fleet-progress.js';
import { type Bookmark, LogReader } from './log-reader.js';

const POLL_INTERVAL = 250;
/** How often the other processes look whether the poller is alive. */
const WATCH_INTERVAL = 500;
const SCHEMA_INTERVAL = 2000;

export interface FollowerEvents {
  /** After each look at the schema. */
  checked(catalogue: Catalogue): void;
  /** `undefined` when the database has answered again. */
  failed(error: unknown): void;
}

/** Keeps one process in step with a database: by polling, by the word of the process that polls, and after its own writes. */
export class LogFollower {
  private readonly fleet: FleetProgress;
  private readonly reader: LogReader;
  private readonly schema: CatalogueWatch;
  /** After a catch-up that failed, nothing is served until a later one succeeds. Each tick tries. */
  private debt: { readonly trust: () => void; readonly isOfSchema: boolean } | undefined;
  private hasFailed: boolean = false;
  private timer: Timer | undefined;
  private schemaCheckedAt: number = -Infinity;
  private foreignFingerprint: string | undefined;
  private isClosed: boolean = false;

  constructor(
    database: Database,
    except: readonly string[],
    private readonly marks: SourceMarks,
    private readonly host: SourceHost,
    private readonly events: FollowerEvents,
  ) {
    this.fleet = new FleetProgress(marks, host.time, (progress) => this.hear(progress, true));
    this.reader = new LogReader(database, this.fleet.invalidate);
    this.schema = new CatalogueWatch(database, except, () => marks.distrust(), this.fleet.invalidate);
  }

  get catalogue(): Catalogue | undefined {
    return this.schema.catalogue;
  }

  /** A writer takes it before its commit. */
  get bookmark(): Bookmark {
    return this.reader.bookmark;
  }

  get lag(): number {
    return this.host.time.now() - this.fleet.heardAt;
  }

  /** Catches up from where the app's processes had got, and from then on stays in step. */
  async start(): Promise<void> {
    const progress = await this.fleet.consult();
    // Nothing tells which tables a change of schema has touched meanwhile.
    if (progress && progress.fingerprint === this.catalogue?.rows.fingerprint) this.reader.adopt(progress.position);
    await this.poll();
    await this.fleet.delivered;
    this.scheduleTick();
  }

  async checkSchema(): Promise<Catalogue> {
    this.schemaCheckedAt = this.host.time.now();
    const earlier = this.catalogue;
    const catalogue = await this.schema.check();
    if (catalogue !== earlier) this.announce();
    this.events.checked(catalogue);
    return catalogue;
  }

  /** For a write that this process has committed. It never rejects, and takes at most `timeout`. */
  async catchUp(from: Bookmark, isOfSchema: boolean): Promise<void> {
    let isRead = false;
    const reading = this.settle(from, isOfSchema).then((isSettled) => (isRead = isSettled) && this.fleet.delivered);
    await within(this.host.timeout, reading);
    if (isRead || this.isClosed) return;
    this.debt = { trust: this.debt?.trust ?? this.marks.distrust(), isOfSchema: isOfSchema || !!this.debt?.isOfSchema };
  }

  /** Reads the log, and says whether it could. */
  async settle(from: Bookmark, isOfSchema: boolean): Promise<boolean> {
    const { debt } = this;
    try {
      await Promise.all([this.read(from), (isOfSchema || debt?.isOfSchema) && this.checkSchema()]);
    } catch (error) {
      this.fail(error);
      return false;
    }
    if (debt && debt === this.debt) {
      this.debt = undefined;
      debt.trust();
    }
    return true;
  }

  async close(): Promise<void> {
    const { progress } = this;
    this.isClosed = true;
    this.timer?.cancel();
    this.schema.close();
    this.debt?.trust();
    if (progress && this.fleet.isPoller) await this.fleet.record(progress, true);
  }

  /** A process that cannot read the schema has none, so that the others look for themselves. */
  private get progress(): Progress | undefined {
    const [{ position }, { catalogue, isBehind }] = [this.bookmark, this.schema];
    return position && catalogue && !isBehind ? { position, fingerprint: catalogue.rows.fingerprint } : undefined;
  }

  private async read(from?: Bookmark): Promise<void> {
    const began = this.host.time.now();
    if (await this.reader.read(from)) this.announce();
    this.fleet.heardAt = Math.max(this.fleet.heardAt, began);
    if (!this.schema.isBehind) this.fail(undefined);
  }

  private fail(error: unknown): void {
    this.hasFailed = error !== undefined;
    this.events.failed(error);
  }

  private announce(): void {
    const { progress } = this;
    if (progress) this.fleet.announce(progress);
  }

  /** A message arrives after the invalidations that it speaks of. The note may be ahead of them, so it moves no bookmark. */
  private hear({ position, fingerprint }: Progress, isMessage: boolean): void {
    if (this.isClosed || !this.bookmark.position) return;
    const isOfSchema = fingerprint !== this.catalogue?.rows.fingerprint && fingerprint !== this.foreignFingerprint;
    this.foreignFingerprint = fingerprint;
    if (position.log !== this.bookmark.position.log || isOfSchema) void this.catchUp(this.bookmark, isOfSchema);
    if (isMessage) this.reader.adopt(position);
  }

  private async poll(): Promise<void> {
    // It does not wait for the schema, whose query takes longer.
    if (this.host.time.now() - this.schemaCheckedAt >= SCHEMA_INTERVAL || this.schema.isBehind)
      this.checkSchema().catch((error: unknown) => this.fail(error));
    await this.read();
    const { progress } = this;
    if (progress && this.fleet.isPoller && !this.isClosed) void this.fleet.record(progress);
  }

  private async tick(): Promise<void> {
    // A Redis that is slow to answer must not hold the poller up.
    const consulting = this.fleet.consult().then((progress) => progress && this.hear(progress, false));
    if (!this.fleet.isPoller) await consulting;
    if (this.debt) await this.settle(this.bookmark, false);
    if (this.fleet.isPoller || this.hasFailed || this.schema.isBehind)
      await this.poll().catch((error: unknown) => this.fail(error));
    this.scheduleTick();
  }

  private scheduleTick(): void {
    if (this.isClosed) return;
    const interval = this.fleet.isPoller || this.debt ? POLL_INTERVAL : WATCH_INTERVAL;
    this.timer = this.host.time.scheduleBeat(interval, () => void this.tick());
  }
}
