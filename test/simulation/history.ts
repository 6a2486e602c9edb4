import { App, type Library, type Stage } from './app.js';
import { Checker } from './checker.js';
import { Network } from './network.js';
import { appName, type Move, type Plan, type Setting } from './plan.js';
import type { Violation } from './records.js';
import { Source } from './source.js';
import { describeMove } from './story.js';
import { virtual } from './virtual-process.js';
import type { VirtualRedis } from './virtual-redis.js';

/** The longest that a dead process's transaction may leave an old value. */
const RECOVERY_TIME = 10_000;
const LONGEST_CALL = 60_000;

export interface Rig {
  readonly library: Library;
  readonly redis: VirtualRedis;
}

export interface Telling {
  tell?(line: string): void;
  /** Gets every request, reply and ring. */
  trace?(line: string): void;
}

export interface Result {
  readonly plan: Plan;
  readonly violation: Violation | undefined;
  readonly answers: number;
  readonly audits: number;
  readonly fingerprint: string;
}

/** One short life of a few apps on an empty Redis. */
export class History implements Stage {
  readonly library: Library;
  readonly checker: Checker;
  readonly source: Source;
  readonly network: Network;
  readonly members = new Map<string, number>();
  readonly tell: Telling['tell'];
  /** The living ones. */
  apps: App[] = [];
  paused: { gate: number; app: App; resume(): void }[] = [];
  private readonly headline: Telling['tell'];
  private started = 0;
  private isResting = false;

  constructor(
    readonly rig: Rig,
    readonly setting: Setting,
    { tell, trace }: Telling = {},
  ) {
    this.library = rig.library;
    this.tell = tell && ((line) => tell(`      ${line}`));
    this.checker = new Checker(setting);
    this.source = new Source(setting, this.checker);
    this.network = new Network(rig.redis, setting, trace);
    this.headline = tell;
  }

  static replay(rig: Rig, { setting, moves }: Plan, telling?: Telling): Promise<Result> {
    return new History(rig, setting, telling).play(moves);
  }

  pause(gate: number, app: App): Promise<void> {
    return this.isResting ? Promise.resolve() : new Promise((resume) => this.paused.push({ gate, app, resume }));
  }

  async play(source: Iterable<Move> | AsyncIterable<Move>): Promise<Result> {
    const { checker, setting, network } = this;
    const moves: Move[] = [];
    const crash = (error: unknown): void => checker.report('Unhandled error', String((error as Error)?.stack ?? error));
    process.on('unhandledRejection', crash).on('uncaughtException', crash);
    try {
      virtual.reset(setting.seed);
      await this.rig.redis.reset();
      for (let index = 0; index < setting.apps; index++) this.startApp();
      await this.wait(1);
      for await (const move of source) {
        this.headline?.(`${String(moves.length + 1).padStart(3)}. ${describeMove(move)}`);
        moves.push(move);
        await this.make(move);
        await this.wait(1, move.hops);
        if (checker.violations.length > 0) break;
      }
      if (checker.violations.length === 0) await this.end();
      await virtual.settle();
    } finally {
      process.off('unhandledRejection', crash).off('uncaughtException', crash);
    }
    const [violation] = checker.violations;
    return {
      plan: { setting, moves },
      violation,
      answers: checker.answers,
      audits: this.apps.reduce((sum, { audits }) => sum + audits, 0),
      fingerprint: network.fingerprint.digest('hex'),
    };
  }

  private startApp(): void {
    this.apps.push(new App(appName(this.started++), this));
  }

  /** A move that shrinking has left without its object does nothing. */
  private async make(move: Move): Promise<unknown> {
    const { network, checker } = this;
    if (['wait', 'cut', 'evict', 'lose', 'trim', 'flush', 'kill'].includes(move.move))
      checker.troubled = Math.min(checker.troubled, checker.tick());
    if (move.move === 'evict' || move.move === 'flush') this.source.hasLostKeys = true;
    switch (move.move) {
      case 'call':
        return this.apps.find(({ name }) => name === move.app)?.start(move.body);
      case 'resume': {
        const index = this.paused.findIndex(({ gate }) => gate === move.gate);
        return index >= 0 && this.paused.splice(index, 1)[0]!.resume();
      }
      case 'hold':
        return network.held.add(move.lane);
      case 'release':
        return network.held.delete(move.lane);
      case 'pass':
        return network.pass(move.lane);
      case 'wait':
        return this.wait(move.milliseconds);
      case 'cut':
        return network.cut(move.link);
      case 'evict':
        return this.rig.redis.run(['DEL', move.key]);
      case 'lose':
        return network.lose(move.lane);
      case 'trim':
        return this.rig.redis.run(['XTRIM', move.stream, 'MAXLEN', String(move.keeps)]);
      case 'flush':
        return this.rig.redis.run(['FLUSHALL']);
      case 'rest':
        return this.rest();
      case 'kill':
        return this.kill(move.app);
    }
  }

  private kill(name: string): void {
    const victim = this.apps.find((app) => app.name === name);
    if (!victim) return;
    victim.isAlive = false;
    this.apps = this.apps.filter((app) => app !== victim);
    this.paused = this.paused.filter(({ app }) => app !== victim);
    this.network.kill(name);
    this.startApp();
  }

  private async wait(milliseconds: number, hops = Infinity): Promise<void> {
    const until = virtual.elapsed + milliseconds;
    await this.network.flow(hops);
    while (virtual.fireNext(until)) await this.network.flow(hops === Infinity ? hops : 0);
    this.noteProgress();
  }

  /** An app with nothing on its way has delivered what it does not still owe and, unless rings were lost, heard all. */
  private noteProgress(): void {
    const { checker, setting } = this;
    const quiet = this.apps.filter(({ name }) => this.network.isQuietFor(name));
    for (const write of checker.writes) {
      if (write.confirmed < Infinity || write.resolved === Infinity || write.phase === 'inside') continue;
      if (checker.isOnSet(write.change)) continue;
      const health = quiet.find(({ name }) => name === write.app)?.caching.health();
      if (health?.redis === 'up' && health.undeliveredInvalidations === 0)
        [write.confirmed, write.confirmedAt] = [checker.tick(), virtual.elapsed];
    }
    // An app hears only the topics that it has met.
    if (checker.troubled < Infinity || setting.caches.some(({ policy }) => policy.topic)) return;
    for (const { confirmed, heard } of checker.writes)
      for (const { name } of quiet) if (confirmed < Infinity && !heard.has(name)) heard.set(name, checker.tick());
  }

  private async rest(): Promise<void> {
    const { checker, network } = this;
    // A held lane stays so until the paused loaders have got as far as they can.
    this.isResting = true;
    for (const { resume } of this.paused.splice(0)) resume();
    await this.wait(1);
    network.held.clear();
    await this.finishCalls();
    this.isResting = false;
    checker.judgeLoads();
    await this.readEverything();
  }

  /** After a last rest, it lets the bounds pass for what no ring has vouched for. */
  private async end(): Promise<void> {
    const { checker, network } = this;
    this.headline?.(`  At last: ${describeMove({ move: 'rest' })}`);
    await this.rest();
    const isHeard = checker.writes.every(({ heard, phase }) => phase === 'inside' || heard.size > 0);
    if (isHeard && checker.troubled === Infinity && !this.setting.audit) return;
    if (checker.violations.length > 0) return;
    this.headline?.(`  ${RECOVERY_TIME / 1000} s pass, and each app reads every key again.`);
    network.held.clear();
    // What is still owed gets through in the first part, so its bound passes in the second.
    await this.wait(RECOVERY_TIME / 4);
    await this.wait((3 * RECOVERY_TIME) / 4);
    const isDead = (name: string): boolean => !this.apps.some((app) => app.name === name);
    for (const write of checker.writes)
      if (write.phase === 'end' && write.accepted && isDead(write.app)) write.isInherited = true;
    await this.readEverything();
  }

  private async readEverything(): Promise<void> {
    for (const app of this.apps) app.readEverything();
    await this.finishCalls();
  }

  private async finishCalls(): Promise<void> {
    const { checker } = this;
    const until = virtual.elapsed + LONGEST_CALL;
    await this.wait(1);
    while (this.apps.some(({ running }) => running > 0)) {
      checker.troubled = Math.min(checker.troubled, checker.tick());
      if (virtual.elapsed > until) return checker.report('Hang', `A call has not settled in ${LONGEST_CALL / 1000} s.`);
      await this.wait(1000);
    }
  }
}
