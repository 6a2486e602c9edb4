import { Chance } from './chance.js';
import type { History } from './history.js';
import { Network } from './network.js';
import { type CachePlan, FAMILIES, type Family, type Key, type Link, type Move, type Setting } from './plan.js';
import { Programs } from './programs.js';

/** How many seeds use a family, where that is not most of them. Trouble hides races behind misses, so it is rare. */
const SHARES: Partial<Record<Family, number>> = {
  derived: 0.95,
  cluster: 0.35,
  memory: 0.15,
  topics: 0.08,
  cycles: 0.1,
  lifetimes: 0.1,
  hashes: 0.4,
  sets: 0.2,
  resultTags: 0.4,
  batches: 0.3,
  lateCaches: 0.25,
  loaderWrites: 0.2,
  leftBehind: 0.3,
  transactions: 0.2,
  runners: 0.15,
  waits: 0.1,
  cuts: 0.08,
  evictions: 0.08,
  kills: 0.06,
};
const LIFETIMES = [{}, { ttl: 2000 }, { ttl: 1500, rehydrate: true }, { ttl: 1000, staleIfError: 60_000 }];

/**
 * Decides everything in one history, from its seed. A history is a few *rounds*, each a handful of crowded moves and then
 * a look at what they have left. Each seed and each round has a mix of its own, since few things at once meet more often.
 */
export class Scheduler {
  readonly setting: Setting;
  private readonly chance: Chance;
  private readonly families: ReadonlySet<Family>;
  private readonly programs: Programs;

  constructor(seed: number, without: readonly Family[]) {
    const chance = (this.chance = new Chance(Math.imul(seed, 0x9e3779b1)));
    const isUsed = (family: Family): boolean => chance.happens(SHARES[family] ?? 0.8) && !without.includes(family);
    this.families = new Set(FAMILIES.filter(isUsed));
    this.setting = this.makeSetting(seed);
    this.programs = new Programs(chance, this.families, this.setting);
  }

  async *moves(history: History): AsyncGenerator<Move> {
    const { chance, programs } = this;
    // A cache is defined only once, and trouble never ends for the checker.
    const isShort = (['lateCaches', 'waits', 'cuts', 'evictions', 'kills'] as const).some((it) =>
      this.families.has(it),
    );
    for (let rounds = isShort ? chance.pick([1, 2, 4]) : 16; rounds > 0; rounds--) {
      programs.remix();
      if (chance.happens(0.5)) yield { move: 'call', app: history.apps.at(-1)!.name, body: programs.warmUp() };
      yield* this.crowd(history);
      yield { move: 'rest' };
      // A value that has lost one of its sources shows only when that one changes.
      yield { move: 'call', app: chance.pick(history.apps).name, body: programs.changeOfSource() };
      yield { move: 'rest' };
    }
  }

  private async *crowd(history: History): AsyncGenerator<Move> {
    const { chance, setting } = this;
    const { network } = history;
    const focus = chance.pick([0.3, 0.6, 1]);
    const app = (): string => (chance.happens(focus) ? history.apps[0]! : chance.pick(history.apps)).name;
    const link = (): Link => ({ app: app(), master: chance.below(setting.masters) });
    const hold = (): Move => ({ move: 'hold', lane: chance.pick(Network.lanesOf(link())) });
    const evict = async (): Promise<Move> => ({
      move: 'evict',
      key: chance.pick([...(await history.rig.redis.keys()), 'none']),
    });
    const trouble = (family: Family): number => (this.families.has(family) ? 1.5 : 0);
    const pace = chance.pick([[undefined], [0, 1, 2, 3, 4, 6, 8, undefined], [0, 1, 2, 3, 4]]);
    const holding = chance.pick(setting.masters > 1 ? [0, 1, 1, 2] : [0, 0, 0, 1]);
    const resuming = chance.pick([0.5, 2, 6]);
    for (let count = 0; count < holding; count++) yield hold();
    for (let calls = 3 + chance.below(6), left = 24; left > 0; left--) {
      const { busy, held } = network;
      const { paused } = history;
      if (calls === 0 && paused.length === 0) return;
      const hops = chance.pick(pace);
      const call = (): Move => (calls--, { move: 'call', app: app(), body: this.programs.next(), hops });
      yield chance.weigh<Move | Promise<Move>>([
        [calls && 10, call],
        [paused.length && resuming, () => ({ move: 'resume', gate: chance.pick(paused).gate, hops })],
        [calls && holding / 2, hold],
        [calls && held.size / 2, () => ({ move: 'release', lane: chance.pick([...held]), hops })],
        [busy.length && 3 * held.size, () => ({ move: 'pass', lane: chance.pick(busy), hops })],
        [trouble('waits'), () => ({ move: 'wait', milliseconds: chance.pick([100, 1200, 1200, 3000, 6500]) })],
        [trouble('cuts'), () => ({ move: 'cut', link: link(), hops })],
        [trouble('evictions') * 2, evict],
        [trouble('kills') / 2, () => ({ move: 'kill', app: app() })],
      ]);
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
    const keys = caches.flatMap(({ name: cache, kind }): Key[] => {
      const tags = families.has('tags') && kind !== 'set' ? chance.pick([[], ['t'], ['t'], ['u'], ['t', 'u']]) : [];
      const hasResultTags = tags.length > 0 && families.has('resultTags') && chance.happens(0.5);
      const first = chance.below(6);
      const count = caches.length === 1 ? 3 : chance.pick(families.has('batches') ? [1, 2, 2] : [1, 1, 1, 2]);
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
