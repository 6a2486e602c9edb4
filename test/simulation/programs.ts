import type { Chance } from './chance.js';
import { type Action, type Change, type Family, FIELDS, type Key, type Outcome, type Setting } from './plan.js';

/** Makes up the code that apps run. Loaders read the keys that come before their own, so the first keys are the sources. */
export class Programs {
  protected gates = 0;
  private members = 0;
  private weights!: Record<
    'get' | 'load' | 'change' | 'set' | 'remove' | 'item' | 'tag' | 'appTag' | 'clear' | 'odd',
    number
  >;
  private pausing!: number;
  private sourceBias!: number;
  private leaving!: number;
  /** Those that this round uses. */
  protected keys!: readonly Key[];

  constructor(
    protected readonly chance: Chance,
    protected readonly families: ReadonlySet<Family>,
    protected readonly setting: Setting,
  ) {}

  remix(): void {
    const { chance } = this;
    const { keys } = this.setting;
    const weight = (): number => chance.pick([0.1, 1, 4]);
    this.weights = {
      get: chance.pick([0, 0.5, 2]),
      load: 6,
      change: chance.pick([1, 3, 6]),
      set: weight(),
      remove: weight(),
      item: 3 * weight(),
      tag: 2 * weight(),
      // Nothing else reaches a cache that the app has yet to define.
      appTag: weight() + this.if('lateCaches', 12),
      clear: weight() + this.if('sets', 2),
      odd: chance.pick([0, 0, 0.3, 2]),
    };
    this.pausing = chance.pick([0, 0.3, 0.7]);
    this.sourceBias = chance.pick([0, 0.7, 1, 1]);
    this.leaving = this.if('leftBehind', chance.pick([0, 0.3, 1]));
    // Keys with one ID are on one master.
    const alike = keys.filter(({ id }) => id === keys.at(-1)!.id);
    this.keys = alike.length > 2 && chance.happens(0.7) ? alike : keys;
    const spare = this.keys.length - chance.pick([2, 3, 3, 3, 3, 3, 3, keys.length]);
    for (let count = 0; count < spare; count++) this.keys = this.keys.toSpliced(chance.below(this.keys.length), 1);
  }

  /** Leaves the last few keys missing, and fills each of the others from the one before it. */
  prepare(missing: number): Action[] {
    const { keys } = this;
    const filled = keys.slice(0, Math.max(1, keys.length - missing));
    const removals = keys.slice(1).map((key): Action => ({ do: 'remove', key }));
    const fills = filled.map((key, index): Action => {
      if (this.kindOf(key) === 'set') return { do: 'put', key, item: `m${++this.members}` };
      const body = index > 0 && this.families.has('derived') ? [this.get(keys[index - 1]!)] : [];
      return { do: 'getOrAdd', keys: [key], body, outcome: 'value' };
    });
    return [{ do: 'together', body: removals }, ...fills];
  }

  /** It stays open for loaders to borrow. */
  openRunner(): Action {
    return { do: 'runner', body: [{ do: 'pause', gate: ++this.gates }], commits: this.chance.happens(0.3) };
  }

  changeOfSource(): Action {
    return this.chance.happens(0.8) ? { do: 'remove', key: this.keys[0]! } : this.change();
  }

  slowLoad(): Action {
    // Callers part ways only when a load leaves no value.
    this.weights.odd = this.chance.pick([0, 2, 8, 8]);
    this.leaving = Math.min(this.leaving, 0.1);
    const load = this.load(this.hotKey, 0, false);
    if ('body' in load) load.body.unshift({ do: 'pause', gate: ++this.gates });
    return load;
  }

  /** A call for the key of `slowLoad` or for what is built on it, or a change that may be none of their business. */
  rush(): Action[] {
    const [hotKey, top] = [this.hotKey, this.keys.at(-1)!];
    return this.chance.weigh<Action[]>([
      [4, () => [this.load(hotKey, 0, false)]],
      [0.5, () => [this.load(top, 0, false)]],
      [
        top === hotKey || this.kindOf(top) === 'set' ? 0 : this.if('derived', 2),
        () => [{ do: 'getOrAdd', keys: [top], body: [this.load(hotKey, 1, false)], outcome: 'value' }],
      ],
      [
        this.kindOf(hotKey) === 'set' ? 0 : this.if('tags', 2),
        () => [{ do: 'invalidateTag', cache: hotKey.cache, tag: 'unused' }],
      ],
      [0.3, () => this.any()],
    ]);
  }

  /** A load of the last key, and changes that come before or after it. */
  rivals(): Action[][] {
    const { chance } = this;
    const load = [this.load(this.keys.at(-1)!, 0, false)];
    if (this.leaving === 1) return [load];
    const changes: Action[] = Array.from({ length: chance.pick([1, 1, 2, 2, 3]) }, () => this.change());
    if (chance.happens(0.4)) changes.push(this.get(this.keys[0]!));
    if (chance.happens(this.if('sameTick', 0.25))) {
      // A lease vouches only for a value without sources.
      const first = chance.happens(0.6) ? [this.chain(1, 0)] : load;
      const key = first === load ? this.keys.at(-1)! : this.keys[0]!;
      return [
        [
          { do: 'remove', key },
          { do: 'together', body: [...first, this.changeOf(key)] },
        ],
      ];
    }
    const others: Action[][] = chance.weigh<Action[][]>([
      [2, () => changes.map((change) => [change])],
      [this.if('sameTick', 2), () => [[{ do: 'together', body: changes }]]],
      [
        this.if('transactions', 2),
        () => [[{ do: 'transaction', body: [...changes, ...this.pause()], commits: chance.happens(0.7) }]],
      ],
      [
        this.if('runners', 2),
        () => [[{ do: 'runner', body: [...changes, ...this.pause()], commits: chance.happens(0.5) }]],
      ],
    ]);
    return chance.happens(0.6) ? [...others, load] : [load, ...others];
  }

  private get hotKey(): Key {
    return this.keys[Math.max(1, this.keys.length - 2)] ?? this.keys[0]!;
  }

  any(): Action[] {
    const { chance } = this;
    const commits = chance.happens(0.6);
    return chance.weigh<Action[]>([
      [8, () => [this.call(false)]],
      [1, () => [this.call(false), this.call(false)]],
      [this.if('sameTick', 3), () => [{ do: 'together', body: this.several(() => this.call(false), 2) }]],
      [this.if('transactions', 2), () => [{ do: 'transaction', body: this.transactionBody(), commits }]],
      [this.if('runners', 2), () => [{ do: 'runner', body: this.transactionBody(), commits }]],
    ]);
  }

  protected if(family: Family, weight: number): number {
    return this.families.has(family) ? weight : 0;
  }

  private several<T>(make: () => T, least: number): T[] {
    return Array.from({ length: least + this.chance.below(2) }, make);
  }

  private pause(): Action[] {
    return this.chance.happens(this.pausing) ? [{ do: 'pause', gate: ++this.gates }] : [];
  }

  protected kindOf(key: Key): string {
    return this.setting.caches.find(({ name }) => name === key.cache)!.kind;
  }

  private transactionBody(): Action[] {
    const { chance } = this;
    const call = (): Action => (chance.happens(0.5) ? this.change() : this.call(true));
    const step = (): Action =>
      chance.happens(0.15) ? { do: 'savepoint', body: this.several(call, 1), commits: chance.happens(0.4) } : call();
    return [...this.several(() => [step(), ...this.pause()], 1).flat(), ...this.pause()];
  }

  private call(inTransaction: boolean): Action {
    const { chance, weights } = this;
    const key = chance.pick(this.keys);
    return chance.weigh<Action>([
      [weights.get, () => this.get(key)],
      [weights.load, () => this.load(key, 0, inTransaction)],
      [weights.change, () => this.change()],
      [0.3, () => ({ do: 'refresh', key })],
    ]);
  }

  protected get(key: Key): Action {
    const kind = this.kindOf(key);
    if (kind === 'hash' && this.chance.happens(0.5)) return { do: 'get', key, item: this.chance.pick(FIELDS) };
    return { do: kind === 'value' && this.chance.happens(0.1) ? 'peek' : 'get', key };
  }

  protected load(key: Key, depth: number, inTransaction: boolean): Action {
    const { chance, weights, families } = this;
    const all = this.keys;
    const kind = this.kindOf(key);
    if (kind === 'set' || depth > 2) return this.get(key);
    const isBatch = kind === 'value' && families.has('batches') && chance.happens(0.4);
    const keys = isBatch
      ? all.filter((other) => other === key || (other.cache === key.cache && chance.happens(0.7)))
      : [key];
    const sources = families.has('cycles') ? all : all.slice(0, all.indexOf(keys[0]!));
    const read = (): Action => {
      const source = chance.happens(0.7) ? sources.at(-1)! : chance.pick(sources);
      return chance.happens(0.65) ? this.load(source, depth + 1, inTransaction) : this.get(source);
    };
    const body: Action[] = chance.happens(0.3) ? this.pause() : [];
    if (families.has('derived') && sources.length > 0 && chance.happens(0.9)) {
      const reads = chance.happens(0.8) ? [read()] : [read(), read()];
      body.push(...(reads.length > 1 && chance.happens(0.5) ? [{ do: 'together' as const, body: reads }] : reads));
    }
    if (!inTransaction) {
      if (chance.happens(this.if('loaderWrites', 0.2))) body.push(...this.pause(), this.change());
      if (chance.happens(this.leaving)) body.push({ do: 'leaveBehind', gate: ++this.gates, body: [this.change()] });
    }
    body.push(...this.pause());
    // Whatever came after it would be inside the transaction too.
    if (!inTransaction && chance.happens(this.if('runners', this.if('borrowing', 0.4))))
      body.push({ do: 'borrowRunner' });
    const outcome = chance.weigh<Outcome>([
      [depth === 0 && key === all.at(-1) ? 4 : 1, () => 'value'],
      [this.if('failures', weights.odd), () => 'failure'],
      [
        this.if('uncached', weights.odd),
        () => chance.pick(['nothing', 'refused', 'refused', 'refused', 'expired', 'expired']),
      ],
    ]);
    return { do: isBatch ? 'getOrAddMany' : 'getOrAdd', keys, body, outcome };
  }

  change(): Change {
    const { chance, keys } = this;
    return this.changeOf(
      chance.pick(chance.happens(this.sourceBias) ? keys.filter(({ cache }) => cache === keys[0]!.cache) : keys),
    );
  }

  protected changeOf(key: Key): Change {
    const { chance, weights } = this;
    const { cache } = key;
    const kind = this.kindOf(key);
    const tag = chance.pick([...key.tags, ...key.tags, 't']);
    const changeItem = (): Change => {
      // The audit's source of truth has every field.
      const puts = chance.happens(0.75) || (kind === 'hash' && this.setting.audit !== undefined);
      const member = puts ? ++this.members : this.members - chance.below(2);
      return { do: puts ? 'put' : 'drop', key, item: kind === 'hash' ? chance.pick(FIELDS) : `m${member}` };
    };
    return chance.weigh<Change>([
      [kind === 'set' ? 0 : weights.set, () => ({ do: 'set', key })],
      [weights.remove, () => ({ do: 'remove', key })],
      [kind === 'value' ? 0 : weights.item, changeItem],
      [kind === 'set' ? 0 : this.if('tags', weights.tag), () => ({ do: 'invalidateTag', cache, tag })],
      [kind === 'set' ? 0 : this.if('tags', this.if('appTags', weights.appTag)), () => ({ do: 'invalidateTag', tag })],
      [this.if('clear', weights.clear), () => ({ do: 'clear', cache })],
    ]);
  }
}
