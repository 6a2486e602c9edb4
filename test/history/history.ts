import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import type { CachingHealth } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import { closeScope, eventually, onCleanup, openScope } from '../rig/index.js';
import { stopTellingLogsApart } from '../rig/logs.js';
import { Audits } from './audits.js';
import { Checker } from './checker.js';
import { Client, type Surroundings } from './client.js';
import { DEPLOYMENTS, type Deployment, type Rollback, type Topology } from './deployments.js';
import { dataFaults, LINK_FAULTS, strikeLinks } from './faults.js';
import { APPS, CACHES, PAGES, RECEIPTS, STALENESS_BOUND, startMember, TOPIC, type Member } from './fleet.js';
import { PageClient } from './pages.js';
import { Receipts } from './receipts.js';
import { createRows } from './rows.js';
import { pick, scenarios, type Fault, type Operation, type Scenario } from './scenario.js';
import { Tally } from './tally.js';

/** The fake clock runs this much faster than the real one, so that many faults outlast the staleness bound. */
const CLOCK_SPEED = 2;
const LONGEST_CLOCK_STEP = 50;
const PAUSE_STEP = 4;
const LONGEST_RECOVERY = 600;
const MOST_OPEN_CALLS = 2_000;
const PATIENCE = 30_000;
const LULL_AFTER = 3_000;
const MOST_VIOLATIONS_SHOWN = 3;

/** Three apps on one deployment of Redis, which play one scenario after another and are never restarted. */
export class History {
  readonly tally = new Tally();
  /** By app. */
  readonly audits: Audits[] = [];
  private readonly time = new FakeTimeProvider();
  private readonly checker = new Checker(() => this.time.now(), STALENESS_BOUND);
  private readonly around: Surroundings;
  private readonly members: Member[] = [];
  /** By app, and then by cache. */
  private readonly clients: Client[][] = [];
  private readonly pages: PageClient[] = [];
  private journal: string[] = [];
  private playing = false;
  /** No calls or link faults begin. */
  private lull = false;

  private constructor(
    private readonly topology: Topology,
    private readonly deployment: Deployment,
    private readonly callsPerTurn: number,
  ) {
    const { checker, tally, time } = this;
    const receipts = new Receipts(checker, deployment.partitions);
    this.around = {
      checker,
      tally,
      time,
      receipts,
      audits: this.audits,
      rows: createRows(checker),
      pagesOf: ({ index }) => this.pages[index]!,
    };
  }

  /** Each app begins `callsPerTurn` calls about once a millisecond, whether or not the earlier ones have ended. */
  static async start(topology: Topology, callsPerTurn: number): Promise<History> {
    const history = new History(topology, await DEPLOYMENTS[topology](), callsPerTurn);
    history.runClock();
    for (let index = 0; index < APPS; index++) await history.addMember(index);
    return history;
  }

  /** Plays the scenario of this seed, and throws if a promise was broken. */
  async check(seed: number): Promise<void> {
    const serverFaults = { ...dataFaults(this.deployment, this.members, this.tally), ...this.deployment.faults };
    const property = fc.asyncProperty(scenarios(Object.keys(LINK_FAULTS), Object.keys(serverFaults)), (scenario) =>
      this.play(scenario, (fault) => serverFaults[fault.kind]!(fault, this.rollback)),
    );
    // The seed fixes the calls and the faults, but not how they interleave, so shrinking would only mislead.
    const { failed, errorInstance } = await fc.check(property, { seed, numRuns: 1, endOnFailure: true });
    if (!failed) return;
    const replay = `npm run soak -- --topology ${this.topology} --seed ${seed}`;
    throw new Error(`Seed ${seed} failed (${replay}).\n${(errorInstance as Error).message}`, { cause: errorInstance });
  }

  private async play(scenario: Scenario, strikeServers: (fault: Fault) => Promise<unknown>): Promise<void> {
    stopTellingLogsApart();
    this.journal = [];
    this.playing = true;
    const serverFaults = async () => {
      try {
        for (const fault of scenario.serverFaults) await this.inject('Redis', fault, strikeServers);
        // What the last fault has left behind needs time to show.
        await sleep(STALENESS_BOUND);
      } finally {
        this.playing = false;
      }
    };
    await Promise.all([
      serverFaults(),
      ...this.members.map((member) => this.keepStriking(member, scenario.linkFaults[member.index]!)),
      ...this.members.map((member) => this.keepCalling(member, scenario.programs[member.index]!)),
    ]);
    if (this.checker.violations.length === 0) await this.checkAtRest();
    for (const { app } of this.members) app.logs.length = 0;
    const caches = this.members.flatMap(({ app }) => [...CACHES, ...PAGES].map(({ name }) => app.cache(name)));
    this.tally.audits = caches.reduce((sum, cache) => sum + cache.stats().audits, 0);
    const violations = this.checker.violations.splice(0);
    if (violations.length === 0) return;
    throw new Error([...violations.slice(0, MOST_VIOLATIONS_SHOWN), 'Faults:', ...this.journal].join('\n'));
  }

  private async keepCalling(member: Member, program: readonly Operation[]): Promise<void> {
    const clients = this.clients[member.index]!;
    let open = 0;
    const ended = () => open--;
    for (let next = 0; this.playing; await sleep(1)) {
      // Calls that never reach Redis are cheap, and would make up most of the history.
      const wanted = stateOf(member) === 'down' ? this.callsPerTurn / 4 : this.callsPerTurn;
      for (let calls = 0; !this.lull && calls < wanted && open < MOST_OPEN_CALLS; calls++, open++) {
        const operation = pick(program, next++);
        void clients[operation.cache]!.perform(operation).then(ended);
      }
      if (this.checker.violations.length > 0) this.playing = false;
    }
    await eventually(() => open === 0, PATIENCE);
  }

  private async keepStriking(member: Member, faults: readonly Fault[]): Promise<void> {
    for (let next = 0; this.playing; next++) {
      while (this.lull) await sleep(PAUSE_STEP);
      await this.inject(`app ${member.index}`, pick(faults, next), (fault) => strikeLinks(member, fault));
      // An app that never gets back would have little to be wrong about.
      for (let left = LONGEST_RECOVERY; left > 0 && this.playing && stateOf(member) !== 'up'; left -= PAUSE_STEP) {
        await sleep(PAUSE_STEP);
      }
    }
  }

  private async inject(target: string, fault: Fault, strike: (fault: Fault) => Promise<unknown>): Promise<void> {
    // In steps, so that a busy event loop gets as many turns to recover as a quick one.
    for (let left = fault.pause; left > 0 && this.playing; left -= PAUSE_STEP) await sleep(PAUSE_STEP);
    if (!this.playing) return;
    const began = this.checker.tick();
    await strike(fault).catch((cause: Error) => {
      throw new Error(`The fault "${fault.kind}" did not run its course: ${cause.message}`, { cause });
    });
    this.tally.faults++;
    this.journal.push(`  ticks ${began} to ${this.checker.tick()}, ${target}: ${JSON.stringify(fault)}`);
  }

  private readonly rollback: Rollback = async (preserve, lose) => {
    const preserved = this.checker.tick();
    await preserve();
    this.checker.doubtWritesAfter(preserved);
    await lose();
    // On a slow machine, the load and the link faults never leave all partitions within the short timeout at once.
    const easing = setTimeout(() => (this.lull = true), LULL_AFTER);
    await Promise.all(this.members.map(reachEveryPartition)).finally(() => {
      clearTimeout(easing);
      this.lull = false;
    });
    this.checker.endDoubt();
  };

  /** Once every write binds every app, looks at each key in each L1 and in Redis. */
  private async checkAtRest(): Promise<void> {
    // No call waits for a rehydration, which could otherwise land between the looks at two tiers.
    const isAtRest = ({ unconfirmed, runningLoads }: Client) => unconfirmed.length === 0 && runningLoads === 0;
    await eventually(() => this.clients.flat().every(isAtRest), PATIENCE);
    this.time.advance(STALENESS_BOUND);
    openScope();
    try {
      const auditor = await startMember(this.deployment, this.time, APPS);
      await reachEveryPartition(auditor);
      // An app that is behind would not show what its L1 holds.
      await eventually(() => this.members.every(({ app }) => app.factory.health().topics[TOPIC]!.current), PATIENCE);
      const everybody = [...this.clients, this.clientsOf(auditor)];
      const looks = this.around.rows.flatMap((rows, cache) =>
        rows.map(async (row) => {
          const answers = await Promise.all(everybody.map((clients) => clients[cache]!.get(row)));
          for (const [index, cell] of row.cells.entries()) {
            const values = answers.map((answer) => answer[index]);
            this.checker.judgeAgreement(cell, values);
          }
        }),
      );
      const pages = [...this.pages, new PageClient(auditor, [], this.around)];
      await Promise.all([...looks, ...pages.map((client) => client.lookAtAll())]);
    } finally {
      await closeScope();
    }
  }

  private async addMember(index: number): Promise<void> {
    const member = await startMember(this.deployment, this.time, index);
    this.audits.push(new Audits(index, this.checker, this.time));
    member.app.factory.events$.subscribe((event) => {
      this.audits[index]!.hear(event);
      if (this.around.receipts.hear(index, event)) this.tally.receipts++;
      else this.tally.count(event);
    });
    this.members.push(member);
    this.clients.push(this.clientsOf(member));
    this.pages.push(new PageClient(member, this.clients[index]!, this.around));
  }

  private clientsOf(member: Member): Client[] {
    return CACHES.map((_, cache) => new Client(member, cache, this.around));
  }

  private runClock(): void {
    let last = performance.now();
    const clock = setInterval(() => {
      this.noteDeliveries();
      const now = performance.now();
      this.time.advance(Math.min(Math.ceil((now - last) * CLOCK_SPEED), LONGEST_CLOCK_STEP));
      last = now;
    }, 2);
    const upkeep = setInterval(() => this.checker.forgetOldWrites(), 500);
    onCleanup(() => [clock, upkeep].forEach(clearInterval));
  }

  private noteDeliveries(): void {
    for (const { app, index } of this.members) {
      const owing = this.clients[index]!.filter(({ unconfirmed }) => unconfirmed.length > 0);
      if (owing.length === 0 || app.factory.health().undeliveredInvalidations > 0) continue;
      for (const write of owing.flatMap(({ unconfirmed }) => unconfirmed.splice(0))) this.checker.confirm(write);
    }
  }
}

function stateOf({ app }: Member): CachingHealth['redis'] {
  return app.factory.health().redis;
}

/** A tag is invalidated in every partition, and no entry has this one. */
function reachEveryPartition({ app }: Member): Promise<unknown> {
  return eventually(async () => {
    if (await app.cache(RECEIPTS).invalidateTag('probe')) return true;
    throw new Error(`A partition is out of reach: ${JSON.stringify(app.factory.health())}`);
  }, PATIENCE);
}
