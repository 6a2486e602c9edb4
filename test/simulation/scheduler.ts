import { AimedPrograms } from './aimed-programs.js';
import type { App } from './app.js';
import { Chance } from './chance.js';
import type { History } from './history.js';
import { Network } from './network.js';
import {
  type Action,
  type CachePlan,
  FAMILIES,
  type Family,
  type Key,
  type Link,
  type Move,
  type Setting,
} from './plan.js';

/** How many seeds use a family, where that is not most of them. Trouble hides races behind misses, so it is rare. */
const SHARES: Partial<Record<Family, number>> = {
  derived: 0.95,
  cluster: 0.35,
  memory: 0.15,
  topics: 0.08,
  cycles: 0.1,
  lifetimes: 0.1,
  hashes: 0.5,
  sets: 0.25,
  failures: 0.9,
  uncached: 0.9,
  resultTags: 0.6,
  batches: 0.4,
  lateCaches: 0.35,
  loaderWrites: 0.3,
  leftBehind: 0.3,
  transactions: 0.2,
  runners: 0.15,
  waits: 0.1,
  cuts: 0.08,
  evictions: 0.08,
  gaps: 0.15,
  kills: 0.06,
};
/** The audit's own look at transactions and at streams matters most to a cache in memory. */
const AUDITED_SHARES: typeof SHARES = { ...SHARES, memory: 0.5 };
/** The audit would repeat a loader's writes, and cannot know whose connection a loader borrows. */
const NOT_AUDITED: readonly Family[] = ['loaderWrites', 'leftBehind', 'borrowing'];
const LIFETIMES = [{}, { ttl: 2000 }, { ttl: 1500, rehydrate: true }, { ttl: 1000, staleIfError: 60_000 }];

/**
 * Decides everything in one history, from its seed. A history is a few *rounds*, each a handful of crowded moves and then
 * a look at what they have left. Each seed and each round has a mix of its own, since few things at once meet more often.
 */
export class Scheduler {
  readonly setting: Setting;
  private readonly chance: Chance;
  private readonly families: ReadonlySet<Family>;
  private readonly programs: AimedPrograms;

  constructor(seed: number, choice: Record<'with' | 'without', readonly Family[]>, isAudited: boolean) {
    const chance = (this.chance = new Chance(Math.imul(isAudited ? ~seed : seed, 0x9e3779b1)));
    const shares = isAudited ? AUDITED_SHARES : SHARES;
    const isUsed = (family: Family): boolean =>
      (chance.happens(shares[family] ?? 0.8) || choice.with.includes(family)) && !choice.without.includes(family);
    this.families = new Set(FAMILIES.filter(isUsed).filter((it) => !isAudited || !NOT_AUDITED.includes(it)));
    this.setting = {
      ...this.makeSetting(seed),
      ...(isAudited && { audit: chance.pick([1, 1, 1, 'strict'] as const) }),
    };
    this.programs = new AimedPrograms(chance, this.families, this.setting);
  }

  async *moves(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    // A cache is defined only once, and trouble never ends for the checker.
    const isShort = (['lateCaches', 'waits', 'cuts', 'evictions', 'kills'] as const).some((it) =>
      this.families.has(it),
    );
    const hasTransactions = this.families.has('transactions') || this.families.has('runners');
    const mayPart = (['derived', 'failures', 'uncached'] as const).every((it) => this.families.has(it));
    const blackouts = this.families.has('gaps') ? 40 : this.families.has('batches') ? 8 : 2;
    const { audit } = this.setting;
    for (let rounds = isShort || audit ? chance.pick([1, 1, 2, 4]) : 16; rounds > 0; rounds--) {
      programs.remix();
      if (this.families.has('runners') && this.families.has('borrowing') && chance.happens(0.5))
        yield callOn(history.apps[0]!, [programs.openRunner()]);
      yield* chance.weigh([
        [2, () => this.brawl(history)],
        [this.setting.apps > 1 ? 7 : 2, () => this.stampede(history)],
        [this.setting.apps > 1 && mayPart ? 2 : 0, () => this.partWays(history)],
        [4, () => this.duel(history)],
        [6, () => this.straggle(history)],
        [hasTransactions ? 2 : 0, () => this.interleave(history, programs.contest(), chance.pick([0.5, 1]), 1)],
        [this.setting.apps > 1 ? blackouts : 0, () => this.blackout(history)],
        [this.setting.apps > 1 && this.families.has('waits') ? 20 : 0, () => this.maroon(history)],
        [this.setting.masters > 1 ? 8 : 0.5, () => this.jam(history)],
        [audit ? 30 : 0, () => this.suspect(history)],
      ]);
      yield { move: 'rest' };
    }
  }

  /** Any calls at all. */
  private async *brawl(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    if (chance.happens(0.5)) yield callOn(history.apps.at(-1)!, programs.prepare(chance.below(3)));
    const bodies = Array.from({ length: 3 + chance.below(6) }, () => programs.any());
    yield* this.interleave(history, bodies, chance.pick([0.3, 0.6, 1]), chance.pick([0.5, 2, 6]));
    yield* this.challenge(history);
  }

  /** Many callers want one key, while its load is slow. */
  private async *stampede(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    yield callOn(history.apps.at(-1)!, [...programs.prepare(2), programs.slowLoad()]);
    const bodies = Array.from({ length: 3 + chance.below(7) }, () => programs.rush());
    yield* this.interleave(history, bodies, chance.pick([0.6, 1, 1]), chance.pick([0, 0, 0, 1]));
    yield* this.challenge(history);
  }

  /** Callers that have waited together for another app end up with loads of their own. */
  private async *partWays(history: History): AsyncGenerator<Move> {
    const [waiter, holder] = history.apps as [App, App];
    const [slow, ...waiting] = this.programs.partingCalls();
    yield callOn(holder, [...this.programs.prepare(2), slow]);
    for (const call of waiting) yield callOn(waiter, [call]);
    yield* this.challenge(history);
  }

  /** A load meets a few changes of its source, with nothing after them that could hide the outcome. */
  private async *duel(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    yield callOn(history.apps.at(-1)!, programs.prepare(1));
    yield* this.interleave(history, programs.rivals(), chance.pick([0.6, 1, 1]), 10);
  }

  /** Callers come after a change, while the call that they could join has yet to learn all that it rests on. */
  private async *straggle(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    const depth = chance.pick([1, 1, 2, 2, 2, 3]);
    yield callOn(history.apps.at(-1)!, programs.prepare(chance.happens(0.8) ? depth : depth - 1));
    const chain = programs.chain(depth);
    const bodies = [[chain]];
    for (let count = chance.pick([1, 1, 1, 2]); count > 0; count--)
      bodies.push([programs.changeOfLink(depth)], ...(chance.happens(0.8) ? [programs.latecomer(chain)] : []));
    yield* this.interleave(history, bodies, chance.pick([0.5, 1, 1]), chance.pick([0, 0, 2]));
  }

  /** An app does not hear of a change to what it is loading: for a while, or because its stream has a gap. */
  private async *blackout(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    const [deaf, other] = [history.apps[0]!, history.apps.at(-1)!];
    const lanes = this.linksOf(deaf).map((link) => Network.ringsOf(link));
    const depth = chance.pick([1, 1, 1, 2]);
    yield callOn(other, programs.prepare(depth));
    const chain = programs.chain(depth);
    yield callOn(deaf, [chain]);
    for (const lane of lanes) yield { move: 'hold', lane };
    yield callOn(chance.happens(0.7) ? other : deaf, [programs.changeOfLink(depth)]);
    if (this.families.has('gaps')) {
      for (const lane of lanes) yield { move: 'lose', lane };
      for (let count = chance.pick([0, 1, 1, 1, 2]); count > 0; count--) yield await this.gap(history);
      if (chance.happens(0.5)) for (const lane of lanes) yield { move: 'release', lane };
      if (chance.happens(0.5)) yield callOn(other, [programs.idleChange()]);
      if (chance.happens(0.2)) yield { move: 'wait', milliseconds: chance.pick([1200, 6500]) };
    }
    for (let count = chance.pick([0, 1, 1, 2]); count > 0; count--)
      yield callOn(chance.happens(0.7) ? other : deaf, programs.latecomer(chain));
  }

  /** An app is cut off from some masters, and its calls build on one another seconds apart, so that their ages add up. */
  private async *maroon(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    const [app, other] = [history.apps[0]!, history.apps.at(-1)!];
    yield callOn(app, programs.prepare(chance.pick([0, 1, 2, 2])));
    for (const link of this.linksOf(app).filter(() => chance.happens(0.8))) {
      yield { move: 'hold', lane: Network.lanesOf(link)[1]! };
      yield { move: 'hold', lane: Network.ringsOf(link) };
      if (chance.happens(0.7)) yield { move: 'cut', link };
    }
    yield callOn(other, [chance.happens(0.5) ? programs.changeOfSource() : programs.changeOfLink(2)]);
    for (let steps = 2 + chance.below(4); steps > 0; steps--) {
      yield { move: 'wait', milliseconds: chance.pick([300, 2000, 3500, 3500]) };
      if (history.paused.length > 0 && chance.happens(0.3))
        yield { move: 'resume', gate: chance.pick(history.paused).gate };
      yield callOn(app, chance.happens(0.3) ? programs.any() : [programs.anyChain()]);
    }
  }

  private linksOf({ name }: App): Link[] {
    return Array.from({ length: this.setting.masters }, (_, master) => ({ app: name, master }));
  }

  private async gap({ rig }: History): Promise<Move> {
    const { chance } = this;
    const streams = await rig.redis.streams();
    const stream = chance.happens(0.8) ? streams[0]! : chance.pick(streams);
    return chance.weigh<Move>([
      [streams.length && 4, () => ({ move: 'trim', stream, keeps: chance.below(2) })],
      [streams.length && 2, () => ({ move: 'evict', key: stream })],
      [1, () => ({ move: 'flush' })],
    ]);
  }

  /** Changes queue up behind a master that is slow to answer, while a load goes on with the others. */
  private async *jam({ apps, network }: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    const [app] = apps as [App];
    yield callOn(apps.at(-1)!, programs.prepare(1));
    yield { ...callOn(app, [programs.slowChange()]), hops: 1 };
    const lanes = network.busy.slice(0, 1);
    for (const lane of lanes) yield { move: 'hold', lane };
    yield callOn(app, [programs.change()]);
    yield callOn(app, [programs.pausedLoad()]);
    for (let passes = chance.below(3); passes >= 0; passes--) for (const lane of lanes) yield { move: 'pass', lane };
  }

  /** The audit finds a difference, and its invalidation comes early, at the last moment, too late or never. */
  private async *suspect(history: History): AsyncGenerator<Move> {
    const { apps } = history;
    const { chance, programs, setting } = this;
    const [auditor, writer] = [apps[0]!, chance.happens(0.8) ? apps.at(-1)! : apps[0]!];
    const { change, hit, gates } = programs.slowInvalidation();
    const requests = chance.happens(0.4) ? this.linksOf(writer).map((link) => Network.lanesOf(link)[0]!) : [];
    const rings = chance.happens(0.4) ? this.linksOf(auditor).map((link) => Network.ringsOf(link)) : [];
    yield callOn(writer, [change]);
    yield callOn(auditor, [hit]);
    for (const lane of [...requests, ...rings]) yield { move: 'hold', lane };
    yield { move: 'resume', gate: gates[0] };
    if (writer !== auditor && chance.happens(0.15)) yield { move: 'kill', app: writer.name };
    yield callOn(auditor, [hit]);
    const delays = setting.audit === 'strict' ? [1, 700, 1400, 2000] : [1, 1400, 3000, 5900, 5900, 6500, 9000];
    const delay = chance.pick(delays);
    const outageAt = chance.happens(0.25) ? chance.below(delay) : delay;
    yield { move: 'wait', milliseconds: outageAt };
    if (outageAt < delay) {
      for (const link of this.linksOf(auditor)) yield { move: 'cut', link };
      const lanes = this.linksOf(auditor).map((link) => Network.lanesOf(link)[1]!);
      for (const lane of lanes) yield { move: 'hold', lane };
      // A connection that comes back soon is no outage.
      yield { move: 'wait', milliseconds: 3500 };
      for (const lane of lanes) yield { move: 'release', lane };
      yield { move: 'wait', milliseconds: delay - outageAt };
    }
    for (const lane of requests) yield { move: 'release', lane };
    yield { move: 'resume', gate: gates[1] };
    for (const lane of rings) yield { move: 'lose', lane };
    if (this.families.has('gaps')) yield await this.gap(history);
    yield { move: 'wait', milliseconds: chance.pick([200, 6500]) };
  }

  /** A value that has lost one of its sources shows only when that one changes. */
  private *challenge({ apps }: History): Generator<Move> {
    yield { move: 'rest' };
    yield callOn(this.chance.pick(apps), [this.programs.changeOfSource()]);
  }

  /** Starts these programs in order, among other moves. `focus` is how often it is the first app's turn. */
  private async *interleave(
    history: History,
    bodies: Action[][],
    focus: number,
    resuming: number,
  ): AsyncGenerator<Move> {
    const { chance, setting } = this;
    const { network } = history;
    const app = (): string => (chance.happens(focus) ? history.apps[0]! : chance.pick(history.apps)).name;
    const link = (): Link => ({ app: app(), master: chance.below(setting.masters) });
    const hold = (): Move => ({ move: 'hold', lane: chance.pick(Network.lanesOf(link())) });
    const evict = async (): Promise<Move> => ({
      move: 'evict',
      key: chance.pick([...(await history.rig.redis.keys()), 'none']),
    });
    const trouble = (family: Family): number => (this.families.has(family) ? 2 : 0);
    const mostHops = chance.pick([2, 4, 10, 10, undefined]);
    const holding = chance.pick(setting.masters > 1 ? [0, 1, 1, 1, 2] : [0, 0, 0, 0, 1]);
    for (let count = 0; count < holding; count++) yield hold();
    for (let left = 24; left > 0; left--) {
      const { busy, held } = network;
      const { paused } = history;
      const hops = mostHops && chance.below(mostHops + 1);
      const calls = Math.sign(bodies.length);
      yield chance.weigh<Move | Promise<Move>>([
        [calls * 10, () => ({ move: 'call', app: app(), body: bodies.shift()!, hops })],
        [paused.length && resuming, () => ({ move: 'resume', gate: chance.pick(paused).gate, hops })],
        [(calls * holding) / 2, hold],
        [(calls * held.size) / 2, () => ({ move: 'release', lane: chance.pick([...held]), hops })],
        [busy.length && 1 + 2 * held.size, () => ({ move: 'pass', lane: chance.pick(busy), hops })],
        [trouble('waits'), () => ({ move: 'wait', milliseconds: chance.pick([100, 1200, 1200, 3000, 6500]) })],
        [trouble('cuts'), () => ({ move: 'cut', link: link(), hops })],
        [trouble('evictions') * 2, evict],
        [trouble('gaps'), () => ({ move: 'lose', lane: Network.ringsOf(link()) })],
        [trouble('gaps'), () => this.gap(history)],
        [trouble('kills') / 2, () => ({ move: 'kill', app: app() })],
      ]);
      if (bodies.length === 0 && (history.paused.length === 0 || resuming === 0) && chance.happens(0.6)) return;
      if (bodies.length === 0 && network.busy.length === 0 && history.paused.length * resuming === 0) return;
    }
  }

  private makeSetting(seed: number): Setting {
    const { chance, families } = this;
    const some = <const T>(family: Family, ...options: T[]): T[] => (families.has(family) ? options : []);
    const caches = ['rows', 'parts', 'pages'].slice(0, chance.pick([1, 2, 3, 3, 3])).map((name, index): CachePlan => {
      const sourceKinds = [...some('hashes', 'hash'), ...some('sets', 'set')];
      const kind = index === 0 && sourceKinds.length > 0 ? chance.pick(sourceKinds) : 'value';
      const policy = {
        provider: chance.pick([
          'multilayer',
          'multilayer',
          'redis',
          ...some('memory', 'memory', 'memory', 'memory'),
        ] as const),
        ...(families.has('topics') && chance.happens(0.5) && { topic: 'other' }),
        ...(families.has('lifetimes') && kind !== 'set' && chance.pick(LIFETIMES)),
      };
      return { name, kind, policy, isLate: families.has('lateCaches') && chance.happens(0.7) };
    });
    // A gap in one stream matters most to what is derived on another.
    const sharedId = chance.happens(families.has('gaps') ? 0.1 : 0.7) ? chance.below(6) : undefined;
    const keys = caches.flatMap(({ name: cache, kind }, place): Key[] => {
      const tags = families.has('tags') && kind !== 'set' ? chance.pick([[], ['t'], ['t'], ['u'], ['t', 'u']]) : [];
      const hasResultTags = tags.length > 0 && families.has('resultTags') && chance.happens(0.5);
      const first = sharedId ?? chance.below(6);
      const hasSeveral = families.has('batches') || (place === 0 && families.has('cluster'));
      const count = caches.length === 1 ? 3 : chance.pick(hasSeveral ? [2] : [1, 1, 1, 2]);
      return Array.from({ length: count }, (_, index) => ({ cache, id: String(first + index), tags, hasResultTags }));
    });
    return {
      seed,
      apps: chance.pick([1, 2, 2, 2, 2, 3]),
      masters: families.has('cluster') ? chance.pick([2, 2, 3]) : 1,
      scanPages: families.has('sets') ? chance.pick([1, 8, 8]) : 1,
      usesRunners: families.has('runners') || chance.happens(0.5),
      caches,
      keys,
    };
  }
}

function callOn({ name }: App, body: Action[]): Move {
  return { move: 'call', app: name, body };
}
