import { type Action, type Change, FIELDS, type Key, type Outcome } from './plan.js';
import { Programs } from './programs.js';

/** Adds the programs that aim at one kind of race, which calls at random would seldom meet. */
export class AimedPrograms extends Programs {
  /** A transaction writes a key, and somebody else changes it before the commit. */
  contest(): Action[][] {
    const { chance } = this;
    const key = chance.pick(this.keys);
    const isWhole = this.kindOf(key) === 'value' || (this.kindOf(key) === 'hash' && chance.happens(0.5));
    const write: Action = isWhole ? { do: 'set', key } : this.changeOf(key);
    const body: Action[] = [...(chance.happens(0.3) ? [this.changeOf(key)] : []), write];
    body.splice(chance.below(body.length + 1), 0, { do: 'pause', gate: ++this.gates });
    const style = chance.weigh<'transaction' | 'runner'>([
      [this.if('transactions', 1), () => 'transaction'],
      [this.if('runners', 1), () => 'runner'],
    ]);
    return [[{ do: style, body, commits: true }], [this.changeOf(key)]];
  }

  /** A call that takes several round trips, on any key of the first cache. Later changes to that cache may wait for it. */
  slowChange(): Action {
    const { chance } = this;
    const key = chance.pick(this.setting.keys.filter(({ cache }) => cache === this.keys[0]!.cache));
    if (this.kindOf(key) === 'hash' && chance.happens(0.7)) return { do: 'put', key, item: chance.pick(FIELDS) };
    return { do: 'refresh', key };
  }

  /** A load of the last key, which reads the one before it and then takes its time. */
  pausedLoad(): Action {
    const [source, key] = [this.keys.at(-2)!, this.keys.at(-1)!];
    if (this.kindOf(key) === 'set' || !this.families.has('derived')) return this.get(key);
    return {
      do: 'getOrAdd',
      keys: [key],
      body: [this.get(source), { do: 'pause', gate: ++this.gates }],
      outcome: 'value',
    };
  }

  /** Loads of the last keys inside each other, with pauses before and after their reads. */
  chain(depth: number, place: number = this.keys.length - 1): Action {
    const { chance } = this;
    const key = this.keys[place]!;
    if (depth === 0 || this.kindOf(key) === 'set') return this.get(key);
    const pause = (): Action => ({ do: 'pause', gate: ++this.gates });
    const body = place > 0 && this.families.has('derived') ? [this.chain(depth - 1, place - 1)] : [];
    if (chance.happens(0.1)) body.unshift(pause());
    if (depth === 1 || chance.happens(0.3)) body.push(pause());
    if (chance.happens(this.if('loaderWrites', 0.6))) body.push(this.idleChange(key));
    const outcome = chance.weigh<Outcome>([
      [5, () => 'value'],
      [this.if('failures', 0.5), () => 'failure'],
      [this.if('uncached', this.families.has('batches') && key.tags.length === 0 ? 8 : 0.5), () => 'nothing'],
    ]);
    return { do: 'getOrAdd', keys: [key], body, outcome };
  }

  /** A `chain` from the last key or the one before it, so that one may join another at any depth. */
  anyChain(): Action {
    const { chance, keys } = this;
    return this.chain(chance.pick([1, 2, 2, 3]), Math.max(0, keys.length - chance.pick([1, 1, 2])));
  }

  /** A slow load that leaves no value, and callers that wait for it with loaders that each end in another way. */
  partingCalls(): [slow: Action, ...waiting: Action[]] {
    const { chance, keys } = this;
    const [key, top] = [keys.at(-2)!, keys.at(-1)!];
    if ([key, top].some((each) => this.kindOf(each) === 'set')) return [this.get(key)];
    const load = (body: Action[], ...outcomes: Outcome[]): Action => ({
      do: 'getOrAdd',
      keys: [key],
      body,
      outcome: chance.pick(outcomes),
    });
    const reading = (): Action => load(keys.length > 2 ? [this.get(keys[0]!)] : [], 'failure', 'failure', 'refused');
    return [
      load([{ do: 'pause', gate: ++this.gates }], 'failure', 'nothing'),
      reading(),
      { do: 'getOrAdd', keys: [top], body: [reading()], outcome: 'value' },
      this.idleChange(key),
      load([], 'refused', 'expired', 'value'),
    ];
  }

  /** A call that may join this chain, or wait for its lock. */
  latecomer(chain: Action): Action[] {
    const { chance, keys } = this;
    const findsNothing = 'outcome' in chain && chain.outcome === 'nothing';
    const key = findsNothing || chance.happens(0.8) ? keys.at(-1)! : chance.pick(keys);
    if (this.kindOf(key) !== 'value' || !chance.happens(this.if('batches', findsNothing ? 1 : 0.3)))
      return [chance.happens(0.15) ? this.get(key) : this.load(key, 0, false)];
    // A batch whose loader has run for other keys may take another process's word that there is nothing.
    const batch = this.setting.keys.filter(({ cache }) => cache === key.cache);
    const removals = batch.filter((other) => other !== key).map((key): Action => ({ do: 'remove', key }));
    return [...removals, { do: 'getOrAddMany', keys: batch, body: [], outcome: 'value' }];
  }

  /** Of any link of a `chain`, and often by a tag, which may not be known until its load has ended. */
  changeOfLink(depth: number): Change {
    const { chance, keys } = this;
    const innermost = keys.slice(-depth)[0]!;
    const source = keys.slice(-depth - 1)[0]!;
    const key = chance.happens(innermost.hasResultTags ? 0.7 : 0.15)
      ? innermost
      : chance.pick([source, source, ...keys]);
    if (key.tags.length === 0 || chance.happens(key.hasResultTags ? 0.2 : 0.7)) return this.changeOf(key);
    const tag = chance.pick(key.tags);
    return { do: 'invalidateTag', tag, ...(!chance.happens(this.if('appTags', 0.3)) && { cache: key.cache }) };
  }

  /**
   * A change whose invalidation is slow, or never comes, and a call whose hit the audit checks meanwhile. The first of the
   * gates lets the change commit, and the second lets the cache know.
   */
  slowInvalidation(): { change: Action; hit: Action; gates: [commit: number, tell: number] } {
    const { chance } = this;
    const key = chance.pick(this.keys);
    const gates: [number, number] = [++this.gates, ++this.gates];
    const [pause, gate] = [{ do: 'pause', gate: gates[0] } as const, gates[1]];
    const after = (action: Action): Action => ({ do: 'leaveBehind', gate: gates[0], body: [action] });
    const isByTag = key.tags.length > 0 && chance.happens(this.if('appTags', 0.5));
    const invalidation: Change = isByTag ? { do: 'invalidateTag', tag: chance.pick(key.tags) } : { do: 'remove', key };
    const write = chance.happens(0.5) ? invalidation : this.changeOf(key);
    const change = chance.weigh<Action>([
      [1, () => after({ do: 'update', change: invalidation })],
      [3, () => after({ do: 'update', change: invalidation, gate })],
      [3, () => after(write)],
      [3, () => ({ do: 'transaction', body: [write, pause], commits: true, lingers: gate })],
    ]);
    const body = chance.happens(0.3) && key !== this.keys[0] ? [this.load(this.keys[0]!, 2, false)] : [];
    const hit: Action =
      this.kindOf(key) === 'set' ? this.get(key) : { do: 'getOrAdd', keys: [key], body, outcome: 'value' };
    return { change, hit, gates };
  }

  /** It moves the log and the streams on, and invalidates nothing. */
  idleChange(key: Key = this.keys.at(-1)!): Change {
    return { do: 'invalidateTag', tag: 'unused', ...(this.kindOf(key) !== 'set' && { cache: key.cache }) };
  }
}
