import type { SourceMarks } from '../coherence/source-marks.js';
import type { OpenSource, SourceHost } from '../core/source.js';
import { CacheConfigurationError } from '../errors.js';
import type { SourceHealth } from '../reporting/reporting.interface.js';
import { performance, sleep } from '../time/real-time.js';
import type { Timer } from '../time/time-provider.js';
import type { Catalogue } from './catalogue/catalogue.js';
import { Coalesced } from './coalesced.js';
import { causeOf, Database, isLockTimeout } from './database.js';
import { QueryWatch, type WatchedDatabase } from './driver/query-watch.js';
import { LogFollower } from './log/log-follower.js';
import type { PostgresSettings } from './options.js';
import { loadDriver, loadParser, type Parser } from './peers.js';
import { Plans } from './queries/plans.js';
import { checkServer, explainFailure, missingTriggers } from './set-up.js';
import { install, listed, needsInstalling } from './triggers/installation.js';

const RETRY_INTERVAL = 1000;
/** How long start-up keeps trying for the lock of a busy table, and its pause between tries. */
const LONGEST_INSTALL = 3000;
const INSTALL_PAUSE = 200;
/** With more lag than this, no process is reading the log. */
const LONGEST_LAG = 6000;

/** One database as a source, in one process. It starts the parts, and says what is wrong. */
export class PostgresSource implements OpenSource, WatchedDatabase {
  readonly firstAttempt: Promise<void>;
  follower: LogFollower | undefined;
  plans: Plans | undefined;
  uncached: number = 0;
  isStarted: boolean = false;

  private readonly watch: QueryWatch;
  private readonly attempts: Coalesced<void> = new Coalesced(() => this.attempt());
  private readonly installs: Coalesced<string[]> = new Coalesced(() => this.installMissing());
  /** Until it has caught up, this process serves nothing from the database. */
  private readonly trust: () => void;
  private database: Database | undefined;
  private parser: Parser | undefined;
  private retry: Timer | undefined;
  private cause: string | undefined;
  private complaint: string | undefined;
  private isInstalling: boolean = false;
  private isClosed: boolean = false;

  constructor(
    private readonly settings: PostgresSettings,
    readonly marks: SourceMarks,
    private readonly host: SourceHost,
  ) {
    this.trust = marks.distrust();
    this.watch = QueryWatch.of(host).add(this);
    this.firstAttempt = this.attemptUntilStarted();
  }

  get name(): string {
    return this.settings.name;
  }

  get blindSpot(): string | undefined {
    return this.watch.blindSpot;
  }

  /** By now the app's migrations have run, so the tables are all there. */
  async verify(): Promise<void> {
    const { name, settings, host } = this;
    await this.firstAttempt;
    if (this.isClosed) return;
    try {
      await this.attempts.run();
    } catch (error) {
      // A migration may hold its lock for long. Until the next attempt gets through, the app runs uncached.
      if (isLockTimeout(error))
        return this.complain('it is waiting for a lock, and nothing is cached from it meanwhile.');
      throw this.isClosed ? error : explainFailure(name, error);
    }
    const { unwatched, unmatched } = (this.follower as LogFollower).catalogue as Catalogue;
    if (unwatched.length > 0 && !settings.install) throw explainFailure(name, missingTriggers(unwatched));
    for (const pattern of unmatched)
      host.logger.warn(`Source "${name}": "${pattern}" in except names no table so far.`);
    await this.watch.checkClients();
  }

  async catchUp(): Promise<boolean> {
    return this.isStarted && (await this.follower?.settle(this.follower.bookmark, true)) === true;
  }

  health(): SourceHealth {
    const { cause, uncached } = this;
    const lag = this.follower?.lag ?? Infinity;
    const unwatched = this.follower?.catalogue?.unwatched.map(({ id }) => id) ?? [];
    return { up: lag <= (cause ? RETRY_INTERVAL : LONGEST_LAG), ...(cause && { cause }), lag, unwatched, uncached };
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.retry?.cancel();
    this.watch.remove(this);
    await this.follower?.close();
    await this.database?.close();
    this.trust();
  }

  private async attemptUntilStarted(): Promise<void> {
    try {
      await this.attempts.run();
    } catch (error) {
      this.cause = causeOf(error);
      if (!this.isClosed)
        this.retry = this.host.time.scheduleBeat(RETRY_INTERVAL, () => void this.attemptUntilStarted());
    }
  }

  private async attempt(): Promise<void> {
    const follower = this.follower ?? (await this.connect());
    let catalogue = await follower.checkSchema();
    checkServer(catalogue.rows);
    if (this.settings.install && needsInstalling(catalogue)) catalogue = await this.installPatiently(follower);
    if (catalogue.rows.identity === null) throw missingTriggers(catalogue.unwatched);
    if (this.isStarted) return;
    await follower.start();
    this.isStarted = true;
    // Writers have not waited for the log until now.
    await follower.catchUp(follower.bookmark, false);
    this.trust();
  }

  private async connect(): Promise<LogFollower> {
    const { settings, marks, host } = this;
    const [driver, parser] = await Promise.all([loadDriver(), loadParser()]);
    if (this.isClosed) throw new CacheConfigurationError('The cache was closed before it had started.');
    this.watch.hook(driver);
    this.parser = parser;
    this.database = new Database(driver, settings);
    return (this.follower = new LogFollower(this.database, settings.except, marks, host, {
      checked: (catalogue) => this.onChecked(catalogue),
      failed: (error) => this.onFailure(error),
    }));
  }

  private async installPatiently(follower: LogFollower): Promise<Catalogue> {
    const deadline = performance.now() + LONGEST_INSTALL;
    let busy: string[];
    while ((busy = await this.installs.run()).length > 0 && performance.now() < deadline) await sleep(INSTALL_PAUSE);
    if (busy.length > 0)
      this.host.logger.warn(
        `Source "${this.name}": ${listed(busy)} will get a trigger once no transaction holds a lock.`,
      );
    return follower.catalogue as Catalogue;
  }

  /** Gives the tables that were too busy. */
  private async installMissing(): Promise<string[]> {
    const follower = this.follower as LogFollower;
    const catalogue = follower.catalogue as Catalogue;
    if (!needsInstalling(catalogue)) return [];
    const busy = await install(this.database as Database, catalogue).finally(() => follower.checkSchema());
    return busy.map(({ id }) => id);
  }

  private onChecked(catalogue: Catalogue): void {
    if (this.plans?.catalogue !== catalogue) this.plans = new Plans(catalogue, this.parser as Parser);
    if (!this.isStarted || !this.settings.install || this.isInstalling) return;
    this.isInstalling = true;
    void this.installs
      .run()
      .catch((error: unknown) => this.complain(causeOf(error)))
      .finally(() => (this.isInstalling = false));
  }

  private complain(message: string): void {
    if (message !== this.complaint && !this.isClosed) this.host.logger.warn(`Source "${this.name}": ${message}`);
    this.complaint = message;
  }

  private onFailure(error: unknown): void {
    const cause = error === undefined ? undefined : causeOf(error);
    if (cause && !this.cause) this.complain(`its changes cannot be read (${cause}).`);
    if (!cause && this.cause) this.complaint = undefined;
    this.cause = cause;
  }
}
