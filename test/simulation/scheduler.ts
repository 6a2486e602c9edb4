import { Chance } from './chance.js';
import type { History } from './history.js';
import { Network } from './network.js';
import { type CachePlan, FAMILIES, type Family, type Key, type Link, type Move, type Setting } from './plan.js';
import { Programs } from './programs.js';

/** How many seeds use a family, where that is not half of them. Trouble hides races behind misses, so it is rarer. */
const SHARES: Partial<Record<Family, number>> = {
  derived: 0.9,
  tags: 0.6,
  cluster: 0.3,
  memory: 0.25,
  topics: 0.1,
  cycles: 0.1,
  lifetimes: 0.1,
  sets: 0.25,
  batches: 0.3,
  lateCaches: 0.25,
  loaderWrites: 0.2,
  leftBehind: 0.3,
  transactions: 0.2,
  runners: 0.2,
  waits: 0.15,
  cuts: 0.12,
  evictions: 0.12,
  kills: 0.1,
};

/** Decides everything in one history, from its seed. Each seed has a mix of its own, since few things at once meet more often. */
export class Scheduler {
  readonly setting: Setting;
  private readonly chance: Chance;
  private readonly families: ReadonlySet<Family>;
  private readonly programs: Programs;
  private readonly weights: Record<'hold' | 'release' | 'pass' | 'resume', number>;
  /** How often a call is the first app's. */
  private readonly focus: number;
  private movesLeft: number;

  constructor(seed: number, without: readonly Family[]) {
    const chance = (this.chance = new Chance(Math.imul(seed, 0x9e3779b1)));
    this.families = new Set(
      FAMILIES.filter((family) => chance.happens(SHARES[family] ?? 0.5) && !without.includes(family)),
    );
    this.setting = this.makeSetting(seed);
    this.programs = new Programs(chance, this.families, this.setting);
    this.weights = {
      hold: chance.pick([0, 2, 4, 4]),
      release: chance.pick([1, 2, 4]),
      pass: chance.pick([2, 6, 16]),
      resume: chance.pick([2, 5, 10]),
    };
    this.focus = chance.pick([0, 0.5, 0.9]);
    this.movesLeft = chance.pick([20, 40, 80]);
  }

  readonly next = ({ apps, network, paused, rig }: History): Move | undefined | Promise<Move | undefined> => {
    if (this.movesLeft-- === 0) return undefined;
    const { chance, weights } = this;
    const { busy, held } = network;
    const app = (): string => (chance.happens(this.focus) ? apps[0]! : chance.pick(apps)).name;
    const link = (): Link => ({ app: app(), master: chance.below(this.setting.masters) });
    const trouble = (family: Family): number => (this.families.has(family) ? 1 : 0);
    const evict = async (): Promise<Move> => ({
      move: 'evict',
      key: chance.pick([...(await rig.redis.keys()), 'none']),
    });
    return chance.weigh<Move | Promise<Move>>([
      [10, () => ({ move: 'call', app: app(), body: this.programs.next() })],
      [paused.length && weights.resume, () => ({ move: 'resume', gate: chance.pick(paused).gate })],
      [weights.hold / (1 + held.size), () => ({ move: 'hold', lane: chance.pick(Network.lanesOf(link())) })],
      [held.size && weights.release, () => ({ move: 'release', lane: chance.pick([...held]) })],
      [busy.length && weights.pass, () => ({ move: 'pass', lane: chance.pick(busy) })],
      [trouble('waits'), () => ({ move: 'wait', milliseconds: chance.pick([100, 1200, 1200, 3000, 6500]) })],
      [trouble('cuts'), () => ({ move: 'cut', link: link() })],
      [trouble('evictions') * 2, evict],
      [trouble('kills') / 2, () => ({ move: 'kill', app: app() })],
    ]);
  };

  private makeSetting(seed: number): Setting {
    const { chance, families } = this;
    const some = <T>(family: Family, option: T): T[] => (families.has(family) ? [option] : []);
    const caches = ['rows', 'parts', 'pages'].slice(0, chance.pick([1, 2, 3, 3])).map((name, index): CachePlan => {
      const sourceKinds = [...some('hashes', 'hash' as const), ...some('sets', 'set' as const)];
      const kind = index === 0 && sourceKinds.length > 0 ? chance.pick(sourceKinds) : 'value';
      const policy = {
        provider: chance.pick([
          'multilayer',
          'multilayer',
          'redis',
          ...some('memory', 'memory' as const),
          ...some('memory', 'memory' as const),
        ] as const),
        ...(families.has('topics') && chance.happens(0.5) && { topic: 'other' }),
        ...(families.has('lifetimes') && kind !== 'set' && chance.pick(LIFETIMES)),
      };
      return { name, kind, policy, isLate: families.has('lateCaches') && chance.happens(0.6) };
    });
    const keys = caches.flatMap(({ name: cache, kind }): Key[] => {
      const tags = families.has('tags') && kind !== 'set' ? chance.pick([[], ['t'], ['t'], ['u'], ['t', 'u']]) : [];
      const hasResultTags = tags.length > 0 && families.has('resultTags') && chance.happens(0.5);
      const first = chance.below(6);
      const count = caches.length === 1 ? 3 : chance.pick([1, 1, 2]);
      return Array.from({ length: count }, (_, index) => ({ cache, id: String(first + index), tags, hasResultTags }));
    });
    const masters = families.has('cluster') ? chance.pick([2, 3]) : 1;
    return { seed, apps: chance.pick([1, 2, 2, 2, 3]), masters, usesRunners: families.has('runners'), caches, keys };
  }
}

const LIFETIMES = [{}, { ttl: 2000 }, { ttl: 1500, rehydrate: true }, { ttl: 1000, staleIfError: 60_000 }];
